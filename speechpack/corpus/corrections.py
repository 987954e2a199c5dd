"""A reviewer's decisions about utterances: a headed table of ``id``, ``action`` and ``text``."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from speechpack.core.errors import CorpusError, Fault, hint, some
from speechpack.core.ledger import CORRECTED, DROPPED, KEPT, REVIEWED, WHOLE_CORPUS, Ledger
from speechpack.corpus.checks import SPREADSHEET_ERROR
from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.lists.cells import CELLS, CellRow, best_separator, is_workbook, read_rows
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tree import Tree
from speechpack.storage.archives import Archives
from speechpack.storage.paths import absolute, basename, nfc
from speechpack.text.lost_letters import is_garbled

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
NEEDS_APOSTROPHE = (
    rf"^'*([-=+@#;]|[($€£]?[0-9.][-0-9.,:/e%+) ]*([ap]m?)?$|(true|false)$|{_MONTH}[-/ ]?[0-9]+$|[0-9]+[-/ ]?{_MONTH}$)"
)
"""Cells that a spreadsheet would take for a formula, a number or a date. In any case; the page uses it too."""

_COLUMNS = ("id", "action", "text")
_REMARKS = re.compile(r"note|comment|reason|why|old|orig|before")
_LIKE_TEXT = re.compile(r"text|transcri|sentence|correct")
_SWALLOWED_ROW = re.compile(r"[,;\t|](keep|drop)[,;\t|]", re.IGNORECASE)
_NEW_TEXT = re.compile(r' with ("(?:[^"\\]|\\.)*")$')
_ACTIONS = ("keep", "drop")
_HEADER_ROWS = 12


class Correction(NamedTuple):
    is_dropped: bool
    text: str
    origin: str


def read_corrections(paths: Iterable[Path], encoding: str | None) -> dict[str, Correction]:
    """By id. A later file overrules an earlier one, but leaves its text if it has none."""
    found: dict[str, Correction] = {}
    for path in paths:
        own: dict[str, Correction] = {}
        for id, correction in _read_file(absolute(path), encoding):
            if encoding and is_garbled(correction.text):
                advice = "save it with a BOM, as a spreadsheet's 'CSV UTF-8' has"
                raise CorpusError(f"{correction.origin}: it seems to be UTF-8, but is read as {encoding}; {advice}")
            if own.setdefault(id, correction)[:2] != correction[:2]:
                raise CorpusError(f"{correction.origin}: {own[id].origin} says otherwise of {id!r}; remove one of them")
        found |= {
            id: new if new.text or id not in found else new._replace(text=found[id].text) for id, new in own.items()
        }
    return found


def _rows(path: str, encoding: str | None) -> list[CellRow]:
    corpus = Corpus(path, Tree(os.path.dirname(path), paths=()), ListOptions(encoding, quoting="csv"), Archives())
    if is_workbook(path):
        return list(read_rows(corpus, path, CELLS))

    def fit(rows: list[list[str]], sign: str) -> int:
        return len(rows) * any(_is_header([cell.strip(",;").lower() for cell in row]) for row in rows)

    return list(read_rows(corpus, path, best_separator(corpus.sample(path), "\t|;,", fit).sign))


def _is_header(names: list[str]) -> bool:
    return "id" in names and ("action" in names or "text" in names)


def _read_file(path: str, encoding: str | None) -> Iterator[tuple[str, Correction]]:
    rows = _rows(path, encoding)
    heads = ([cell.strip().lower() for cell in row.cells] for row in rows[:_HEADER_ROWS])
    first, names = next(((number, own) for number, own in enumerate(heads, start=1) if _is_header(own)), (0, []))
    if not first:
        raise CorpusError(f"{path} has no header; write `id,action,text`, and then rows such as `a7,drop,`")
    for number, name in enumerate(names):
        is_filled = any("".join(row.cells[number : number + 1]).strip() for row in rows[first:])
        if is_filled and _may_hold_decisions(name, names):
            advice = "name it `action` or `text`, or `notes` if it is not to be read"
            raise CorpusError(f"{path}: the column {name or number + 1!r} would not be read; {advice}")
    for row in rows[first:]:
        if [cell.strip().lower() for cell in row.cells] != names:  # files that were joined repeat it
            yield from _parse(f"{basename(path)}:{row.line}", names, row.cells)


def _may_hold_decisions(name: str, names: list[str]) -> bool:
    """Whether a column that is not read looks like one that should be."""
    if name in _COLUMNS:
        return names.count(name) > 1
    return not _REMARKS.search(name) and (not set(_COLUMNS) <= set(names) or bool(_LIKE_TEXT.search(name)))


def _parse(origin: str, names: list[str], cells: list[str]) -> Iterator[tuple[str, Correction]]:
    after_text = "".join(cells[names.index("text") + 1 :][:1]) if "text" in names else ""
    is_cut = after_text.startswith(" ") and after_text.strip() and not cells[names.index("text")].startswith(" ")
    if is_cut or "".join(cells[len(names) :]).strip() or (len(cells) == 1 and cells[0].strip()):
        problem = f"expected the {len(names)} columns {', '.join(names)}"
        raise CorpusError(f"{origin}: {problem}; put a text with commas in quotes, and double the quotes inside it")
    values = dict(zip(names, map(str.strip, cells), strict=False))
    id, action, text = (values.get(name, "") for name in _COLUMNS)
    if _SWALLOWED_ROW.search(text):
        raise CorpusError(f"{origin}: the text runs on into the rows below it; close its quotes")
    if action and action.lower() not in _ACTIONS:
        raise CorpusError(f"{origin}: the action {action[:50]!r} is unknown; {hint(action.lower(), _ACTIONS)}")
    if SPREADSHEET_ERROR.fullmatch(text) or not id:
        raise CorpusError(f"{origin}: {'the text is a spreadsheet error' if id else 'the id is empty'}; type it again")
    if action or text:
        yield nfc(_unescaped(id)), Correction(action.lower() == "drop", _unescaped(text), origin)


def _unescaped(cell: str) -> str:
    """
    >>> _unescaped("'=1+1"), _unescaped("'007"), _unescaped("''-"), _unescaped("'Tis the '80s")
    ('=1+1', '007', "'-", "'Tis the '80s")
    """
    return cell[1:] if cell.startswith("'") and re.match(NEEDS_APOSTROPHE, cell, re.IGNORECASE) else cell


def apply_corrections(
    corrections: Mapping[str, Correction], utterances: Sequence[ListedUtterance], ledger: Ledger
) -> None:
    by_id = _by_listed_id(corrections, {utterance.id for utterance in utterances}, ledger)
    for utterance in utterances:
        if not (correction := by_id.get(utterance.id)):
            continue
        if correction.is_dropped:
            utterance.audio = Fault(DROPPED, f"{correction.origin} drops it")
        elif correction.text:
            old, new = (utterance.transcript or "")[:500], json.dumps(correction.text, ensure_ascii=False)
            ledger.warn(utterance.id, CORRECTED, f"{correction.origin} replaces {old!r} with {new}")
            utterance.transcript, utterance.raw_transcript = correction.text, None
        else:
            ledger.warn(utterance.id, KEPT, f"{correction.origin} keeps it as it is")


def decisions_in(ledger: Ledger) -> list[tuple[str, str, str]]:
    """The corrections that were applied, as rows of id, action and text."""
    decisions = [(entry.id, "drop", "") for entry in ledger.skipped if entry.reason == DROPPED]
    for id, reason, detail in ledger.warnings:
        if reason in REVIEWED:
            new_text = _NEW_TEXT.search(detail)
            decisions.append((id, "keep", json.loads(new_text[1]) if new_text else ""))
    return decisions


def _by_listed_id(corrections: Mapping[str, Correction], ids: set[str], ledger: Ledger) -> dict[str, Correction]:
    """An id may have lost its spaces, or in a spreadsheet its leading zeros. It counts if just one id was like it."""
    alike: dict[str, list[str]] = defaultdict(list)
    for id in ids - corrections.keys() if corrections.keys() - ids else ():
        alike[str(int(id)) if id.isascii() and id.isdecimal() else id.strip()].append(id)
    found, unknown = {}, []
    for id, correction in corrections.items():
        if id in ids or len(alike[id]) == 1:
            found[id if id in ids else alike[id][0]] = correction
        else:
            unknown.append(f"{id!r} ({correction.origin})")
    if unknown:
        ledger.warn(
            WHOLE_CORPUS, "unknown_ids", f"--corrections names {len(unknown)} ids that are not listed: {some(unknown)}"
        )
    return found
