"""Reads text files with any BOM or line ending, gzipped or not."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeAlias, cast

from speechpack.core.errors import CorpusError, DamagedFile, UsageError
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.members import DamagedMember, open_file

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
_HEAD_BYTES = 8192
_SAVE_AS_TEXT = "save its table as CSV or TSV in UTF-8"
_UNPACK = "unpack it, and name the folder or the list inside"
_AS_CORPUS = "name it as the corpus, or name a list inside it, as in ARCHIVE/list.tsv"
_WORKBOOK = rb"PK\x03\x04.*(xl/(work|_rels|theme|styles|shared)|opendocument\.spreadsheet)"
_WORD_DOCUMENT = rb"PK\x03\x04.*word/(document|_rels)"
_NOT_TEXT = {  # each signature is more than a few letters, which could also begin a list's first id
    _WORKBOOK: ("a workbook", _SAVE_AS_TEXT),
    rb"\xd0\xcf\x11\xe0": ("an .xls workbook or another Office file", _SAVE_AS_TEXT),
    _WORD_DOCUMENT: ("a Word document", "save it as plain text"),
    rb"PK(\x03\x04|\x05\x06)": ("a zip archive", _AS_CORPUS),
    rb".{257}ustar *\x00": ("a tar archive", _AS_CORPUS),
    rb"BZh[1-9]1AY&SY": ("a bzip2 archive", _UNPACK),
    rb"\xfd7zXZ\x00": ("an xz archive", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": ("a 7z, RAR or Zstandard archive", _UNPACK),
    rb"PAR1\x15": ("a Parquet file", _SAVE_AS_TEXT),
    rb"\x89HDF\r\n": ("an HDF5 file, such as a bundle", "`speechpack inspect` and `speechpack import` read bundles"),
    rb"\{\\rtf1": ("a rich text document", "save it as plain text"),
    rb"%PDF-\d": ("a PDF document", "save it as plain text"),
    rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF|fLaC[\x00\x80]|OggS\x00|NIST_1A\n|caff\x00|\.snd\x00"
    rb"|ID3[\x02-\x04]|\xff[\xe3\xf1\xf3\xfb]|\x00...ftyp|\x1a\x45\xdf\xa3": ("audio", "name a text file here"),
}
_SIGNATURES = [(re.compile(signature, re.DOTALL), message) for signature, message in _NOT_TEXT.items()]
codecs.register_error("speechpack-mark", lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end))


@contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file, and decompress it if it starts with the gzip signature."""
    try:
        file = cast(io.BufferedReader, open_file(path))
    except DamagedMember as error:
        raise DamagedFile(f"{path}: {error}; fetch the archive again") from error
    except OSError as error:
        raise CorpusError(f"{path}: {error.strerror}; check the path") from error
    try:
        with file:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DamagedFile(f"{path}: the gzip data is damaged or cut short; fetch the file again") from error
    except DamagedMember as error:
        raise DamagedFile(f"{path}: {error}; fetch the archive again") from error


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
        b" ".decode(encoding or "utf-8", "ignore")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding: {encoding!r} is unknown; try cp1252, latin-1 or shift_jis") from error


def _refuse_other_formats(path: PathLike, head: bytes) -> None:
    for signature, (what, advice) in _SIGNATURES:
        if signature.match(head):
            raise CorpusError(f"{path} is {what}, not text; {advice}")


def is_document(path: PathLike) -> bool:
    """Whether a file is a workbook or a Word document, which are zips too."""
    with suppress(OSError), open_file(path) as file:
        return bool(re.match(b"|".join([_WORKBOOK, _WORD_DOCUMENT]), file.read(_HEAD_BYTES), re.DOTALL))
    return False


def numbered_lines(
    path: PathLike, encoding: str | None = None, *, strict: bool = True
) -> Generator[tuple[int, str], None, None]:
    """Yield each line with its number. Only LF, CRLF and CR end a line.

    The encoding is the BOM's, else ``encoding``, else UTF-8. It is never guessed: bytes that do not decode raise an
    error, and so do a line that is too long and a well-known format other than text. ``strict`` is turned off only to
    detect the kind of file. Reading then ends with the start of a line that is too long, whose rest may be gigabytes.
    """
    with open_binary(path) as binary:
        head = binary.read(_HEAD_BYTES)
        binary.seek(0)
        if strict:
            _refuse_other_formats(path, head)
        codec = next((name for bom, name in _BOMS.items() if head.startswith(bom)), encoding)
        if codec is None and _WIDE_ASCII.match(head):
            codec = "utf-16-le" if head[0] else "utf-16-be"
        text = io.TextIOWrapper(binary, codec or "utf-8", "speechpack-mark", newline=None)
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), start=1):
            if strict and _UNDECODED in line:
                raise CorpusError(
                    f"{path}:{number}: these bytes are not {codec or 'UTF-8'}; "
                    "save the file as UTF-8. `prepare` and `segment` also read it with --encoding, such as cp1252"
                )
            if strict and len(line) == MAX_LINE_CHARACTERS:
                raise CorpusError(
                    f"{path}:{number}: the line has over {MAX_LINE_CHARACTERS:,} characters, and a "
                    "transcript's limit is 100,000; check that this is the right file"
                )
            yield number, line.removesuffix("\n").lstrip("\ufeff")
            if len(line) == MAX_LINE_CHARACTERS:
                return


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


Ids: TypeAlias = PathLike | Iterable[PathLike]
"""A file with one id on each line. Or a list, in which a string is an id and a path object is such a file."""


def read_ids(ids: Ids) -> list[str]:
    if isinstance(ids, str | os.PathLike):
        return [line for _, line in filled_lines(local_path(ids))]
    return [id for item in ids for id in (read_ids(item) if isinstance(item, os.PathLike) else [str(item)])]


def files_among(ids: Ids) -> list[Path]:
    """The files that ``read_ids`` reads. An iterator is not looked into, since that would use it up."""
    if isinstance(ids, str | os.PathLike):
        return [Path(ids)]
    return [Path(item) for item in ids if isinstance(item, os.PathLike)] if isinstance(ids, Collection) else []
