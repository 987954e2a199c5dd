"""The cells of a workbook, as they are shown."""

import io
import re
import zipfile

from speechpack.core.errors import CorpusError, require
from speechpack.storage.locations import Location
from speechpack.storage.paths import basename

WORKBOOK = r"[^/~][^/]*\.(xlsx|xlsm|xlsb|xls|ods)"  # Excel's lock files begin with ~
_MAX_UNPACKED_BYTES = 1 << 30


def is_workbook(path: str) -> bool:
    return bool(re.fullmatch(WORKBOOK, basename(path), re.IGNORECASE))


def _shown(value: object) -> str:
    """A cell as it is shown. A workbook keeps every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return re.sub(r" *[\r\n]\s*", " ", str(value))


def _check_size(path: str, data: io.BytesIO) -> None:
    if zipfile.is_zipfile(data):
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise CorpusError(f"{path} is over the limit of 1 GB for an unpacked workbook; save it as CSV (UTF-8)")
    data.seek(0)


def read_sheets(location: Location) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet."""
    path = location.path
    calamine = require(
        "python_calamine", "workbook", f"{path} is a workbook. Save it as CSV (UTF-8); reading it as it is"
    )
    try:
        with location.open() as file:
            data = io.BytesIO(file.read(_MAX_UNPACKED_BYTES))
        _check_size(path, data)
        with calamine.CalamineWorkbook.from_filelike(data) as workbook:
            shown = [s.name for s in workbook.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            sheets = ((name, workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in shown)
            return {name: [list(map(_shown, row)) for row in rows] for name, rows in sheets}
    except (calamine.CalamineError, OSError, zipfile.BadZipFile) as error:
        raise CorpusError(f"{path} is not a readable workbook ({error}); save it again, or as CSV (UTF-8)") from error
