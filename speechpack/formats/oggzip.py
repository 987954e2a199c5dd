"""RETURNN's ogg-zip: ``name.zip`` with ``name.txt``, a Python literal, and the audio under ``name/``."""

import ast
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import CorpusError
from speechpack.storage.archive_index import ZIP_ERRORS, zip_storage
from speechpack.storage.members import Member
from speechpack.storage.textfiles import decode, open_binary

_MAX_LIST_BYTES = 1 << 28
_ZIP_ERRORS = (*ZIP_ERRORS, zlib.error)
_LIST_START = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff|[\s\0]|#[^\n]*\n)*+\[")
_PUNCTUATION = re.compile(  # strings and comments are matched too, so that the punctuation inside them is passed over
    "|".join(
        [
            *(rf"{quote}(?:[^\\]|\\.)*?{quote}" for quote in ("'''", '"""')),
            *(rf"{quote}(?:[^{quote}\\]++|\\.)*+{quote}?" for quote in ("'", '"')),
            r"#[^\n]*",
            r"(?P<opening>[\[({])|(?P<closing>[\])}])|(?P<comma>,)",
        ]
    ),
    re.DOTALL,
)


def is_oggzip(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return os.path.isfile(path) and bool(_LIST_START.match(_read_list(archive, path, 4096)[1]))
    except _ZIP_ERRORS:
        return False


def _read_list(archive: zipfile.ZipFile, path: str, limit: int) -> tuple[str, bytes]:
    """The inner name, which a renamed zip keeps, and the list's first bytes."""
    names = archive.namelist()
    folders = {name.partition("/")[0] for name in names if "/" in name} - {"__MACOSX"}
    inner = next(
        (name[:-4] for name in names if name.endswith(".txt") and name[:-4] in folders),
        min(folders, default=""),
    )
    if os.path.isfile(beside := f"{path[:-4]}.txt.gz"):
        with open_binary(beside) as file:
            return inner, file.read(limit)
    if f"{inner}.txt" not in names:
        return inner, b""
    with archive.open(f"{inner}.txt") as file:
        return inner, file.read(limit)


def _entries(text: str) -> Iterator[Any]:
    """The items of a Python list. Each is evaluated alone, as a syntax tree takes 50 times the memory of its text."""
    depth = start = 0
    before, is_list = "", False
    for match in _PUNCTUATION.finditer(text):
        if match.lastgroup == "opening":
            depth += 1
            if depth == 1:
                before, start = text[: match.end()], match.end()
        elif depth == 1 and match.lastgroup in ("comma", "closing"):
            yield from ast.literal_eval(f"[{text[start : match.start()]}]")
            start = match.end()
        if match.lastgroup == "closing":
            depth -= 1
            if depth == 0:
                is_list = ast.literal_eval(before + text[match.start() :]) in ([], ())
                break
    if not is_list:
        raise ValueError("expected one whole list")


def _not_an_oggzip(path: str) -> CorpusError:
    return CorpusError(
        f"{path} is not an ogg-zip: it is damaged, or holds no plain list of utterances (under 256 MB, in UTF-8 "
        "or --encoding). Other archives need no --layout"
    )


def _rows(path: str, text: str) -> Iterator[Any]:
    try:
        yield from _entries(text)
    except (SyntaxError, TypeError, ValueError, MemoryError, RecursionError) as error:
        raise _not_an_oggzip(path) from error


def _member(path: str, info: zipfile.ZipInfo) -> Member:
    return Member(f"{path}:{info.filename}", path, info.header_offset, info.file_size, info.CRC, zip_storage(info))


def open_oggzip(path: str, encoding: str | None) -> tuple[str, dict[str, Member], Iterator[Any]]:
    """The folder of the audio, the members by name, and the list's entries."""
    try:
        with zipfile.ZipFile(path) as archive:
            inner, data = _read_list(archive, path, _MAX_LIST_BYTES)
            members = {info.filename: _member(path, info) for info in archive.infolist()}
        return inner, members, _rows(path, decode(data, encoding).strip())
    except _ZIP_ERRORS as error:
        raise _not_an_oggzip(path) from error
