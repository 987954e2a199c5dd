"""RETURNN's ogg-zip: ``name.zip`` with ``name.txt``, a Python literal, and the audio under ``name/``."""

import ast
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from speechpack.audio.source import Member
from speechpack.core.errors import CorpusError, Fault
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import ListedUtterance, extra, malformed
from speechpack.storage.textfiles import open_binary
from speechpack.storage.tree import basename, without_audio_suffix

_MAX_LIST_BYTES = 1 << 28
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError, struct.error)
_KEYS = ("file", "seq_name", "text", "speaker_name", "duration")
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


def find(corpus: Corpus) -> list[str]:
    return [path for path in corpus.named(r"[^/]+\.zip") if corpus.given or _holds_list(path)]


def _holds_list(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return os.path.isfile(path) and _read_list(archive, path, 64)[1].lstrip().startswith(b"[")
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
        "or --encoding). Unpack other archives first"
    )


def _rows(path: str, text: str) -> Iterator[Any]:
    try:
        yield from _entries(text)
    except (SyntaxError, TypeError, ValueError, MemoryError, RecursionError) as error:
        raise _not_an_oggzip(path) from error


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    try:
        with zipfile.ZipFile(path) as archive, open(path, "rb") as file:
            inner, data = _read_list(archive, path, _MAX_LIST_BYTES)
            members = {info.filename: _member(path, file.fileno(), info) for info in archive.infolist()}
        rows = _rows(path, data.decode(corpus.options.encoding or "utf-8-sig").strip())
    except _ZIP_ERRORS as error:
        raise _not_an_oggzip(path) from error
    del archive, data  # both are large
    unused = {name for name in members if without_audio_suffix(name) != name and not basename(name).startswith("._")}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict) or not isinstance(row.get("file"), str):
            yield malformed(number, "expected a mapping with a `file`; fix the entry")
            continue
        name = f"{inner}/{row['file']}"
        unused.discard(name)
        audio = members.get(name) or Fault("missing_audio", f"the zip has no {name!r}; add it, or remove the entry")
        id = _text(row, "seq_name") or without_audio_suffix(row["file"])
        facts = extra({str(key): value for key, value in row.items() if key not in _KEYS})
        split = split_named(basename(path))
        yield ListedUtterance(
            id, audio, _text(row, "text"), None, _text(row, "speaker_name"), split, extra=facts, line=number
        )
    corpus.unlisted += [f"{corpus.name(path)}:{name}" for name in unused]


def _text(row: dict[str, Any], key: str) -> str | None:
    return None if row.get(key) is None else str(row[key]).strip()


def _member(path: str, descriptor: int, info: zipfile.ZipInfo) -> Member | Fault:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
        return Fault("unsupported_source", "the zip's member is encrypted or has an unsupported compression; unpack it")
    name_bytes, extra_bytes = struct.unpack("<HH", os.pread(descriptor, 4, info.header_offset + 26))
    offset = info.header_offset + 30 + name_bytes + extra_bytes
    return Member(path, info.filename, offset, info.compress_size, info.compress_type == zipfile.ZIP_DEFLATED)
