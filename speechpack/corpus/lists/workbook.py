"""Reads the sheets of a workbook as lists (the ``workbook`` extra)."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from speechpack.core.errors import CorpusError, require
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.delimited import Row
from speechpack.corpus.lists.tables import CELLS, read_cells
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.members import open_file
from speechpack.storage.tree import basename

WORKBOOK = r"[^/~][^/]*\.(xlsx|xlsm|xlsb|xls|ods)"  # Excel's lock files begin with ~
_MAX_UNPACKED_BYTES = 1 << 30


def is_workbook(path: str) -> bool:
    return bool(re.fullmatch(WORKBOOK, basename(path), re.IGNORECASE))


def _text(value: object) -> str:
    """A cell as it is shown. A workbook keeps every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return re.sub(r" *[\r\n]\s*", " ", str(value))


def sheets(corpus: Corpus, path: str) -> dict[str, list[Row]]:
    """The rows of each visible sheet that names audio. If none does, those of the first that has any."""
    calamine = require(
        "python_calamine", "workbook", f"{path} is a workbook. Save it as CSV (UTF-8); reading it as it is"
    )
    try:
        with open_file(path) as file:
            data = io.BytesIO(file.read(_MAX_UNPACKED_BYTES))
        _check_size(path, data)
        with calamine.CalamineWorkbook.from_filelike(data) as workbook:
            shown = [s.name for s in workbook.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            found = {name: _rows(workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in shown}
    except (calamine.CalamineError, OSError, zipfile.BadZipFile) as error:
        raise CorpusError(f"{path} is not a readable workbook ({error}); save it again, or as CSV (UTF-8)") from error
    found = {name: rows for name, rows in found.items() if rows}
    return {name: rows for name, rows in found.items() if names_audio(corpus, rows)} or dict(islice(found.items(), 1))


def _check_size(path: str, data: io.BytesIO) -> None:
    if zipfile.is_zipfile(data):
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise CorpusError(f"{path} is over the limit of 1 GB for an unpacked workbook; save it as CSV (UTF-8)")
    data.seek(0)


def _rows(cells: list[list[object]]) -> list[Row]:
    """The rows that are not blank, without the blank columns at the left."""
    rows = [Row(number, list(map(_text, row))) for number, row in enumerate(cells, start=1)]
    rows = [row for row in rows if any(cell.strip() for cell in row.cells)]
    margin = min((next(n for n, cell in enumerate(row.cells) if cell.strip()) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows]


def names_audio(corpus: Corpus, rows: list[Row]) -> bool:
    """Whether some column has the names of audio files in a good share of its first rows."""
    first = rows[:200]
    hits = Counter(n for row in first for n, cell in enumerate(row.cells[:12]) if corpus.tree.knows(cell))
    return 4 * max(hits.values(), default=0) >= len(first)


def read_workbook(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    found = corpus.once(sheets, path)
    if not found:
        raise CorpusError(f"{path} is empty; write a row with a file and its text for each utterance")
    for name, rows in found.items():
        # With several, each sheet is named like a file beside the workbook, so that `train` gives a split.
        sheet = path if len(found) == 1 else f"{path}[{name}]"
        for utterance in read_cells(corpus, sheet, iter(rows), CELLS):
            utterance.file = corpus.name(sheet)
            yield utterance
