"""Reads text files with any BOM or line ending, gzipped or not."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from speechpack.core.errors import CorpusError, UsageError
from speechpack.storage.files import PathLike, open_regular

MAX_LINE_CHARACTERS = 1 << 24
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = "\udcff"
_WIDE_ASCII = re.compile(rb"([^\0]\0){4}|(\0[^\0]){4}")
codecs.register_error("speechpack-mark", lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end))


@contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, and decompress it if it starts with the gzip signature."""
    try:
        file = open(open_regular(path)[0], "rb")  # noqa: SIM115
    except OSError as error:
        raise CorpusError(f"{path}: {error.strerror}; check the path") from error
    try:
        with file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CorpusError(f"{path}: the gzip data is damaged or cut short; fetch the file again") from error


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
        b" ".decode(encoding or "utf-8", "ignore")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding: {encoding!r} is unknown; try cp1252, latin-1 or shift_jis") from error


def numbered_lines(path: PathLike, encoding: str | None = None, *, strict: bool = True) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. Only LF, CRLF and CR end a line.

    The encoding is the BOM's, else ``encoding``, else UTF-8. It is never guessed: bytes that do not
    decode raise an error, unless ``strict`` is off (which is used to detect the kind of file).
    """
    with open_binary(path) as binary:
        head = binary.read(8)
        binary.seek(0)
        codec = next((name for bom, name in _BOMS.items() if head.startswith(bom)), encoding)
        if codec is None and _WIDE_ASCII.match(head):
            codec = "utf-16-le" if head[0] else "utf-16-be"
        text = io.TextIOWrapper(binary, codec or "utf-8", "speechpack-mark", newline=None)
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), start=1):
            if strict and _UNDECODED in line:
                raise CorpusError(
                    f"{path}:{number}: these bytes are not {codec or 'UTF-8'}; "
                    "save the file as UTF-8, or name a corpus's encoding with --encoding (such as cp1252)"
                )
            if strict and len(line) == MAX_LINE_CHARACTERS:
                raise CorpusError(
                    f"{path}:{number}: the line has over {MAX_LINE_CHARACTERS:,} characters, and a "
                    "transcript's limit is 100,000; check that this is the right file"
                )
            yield number, line.removesuffix("\n").lstrip("\ufeff")


def filled_lines(path: PathLike, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, stripped, with their numbers."""
    return ((number, text) for number, line in numbered_lines(path, encoding) if (text := line.strip()))


def split_key(line: str) -> tuple[str, str]:
    """Split a Kaldi-style line at its first run of whitespace.

    >>> split_key("a7  good morning"), split_key("a8")
    (('a7', 'good morning'), ('a8', ''))
    """
    key, *rest = line.split(maxsplit=1)
    return key, "".join(rest)


def find_listed(name: str, folder: PathLike) -> Path | None:
    """Find a listed file: from the working folder, like Kaldi, else from the list's folder or its parents."""
    home = Path(folder).absolute()
    places = (Path(name), *(base / name for base in (home, *home.parents)), home / os.path.basename(name))
    return next((place for place in places if os.path.isfile(place)), None)
