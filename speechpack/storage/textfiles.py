"""Users' text files, gzipped or not, with any line ending.

The encoding is that of a BOM of UTF-8 or UTF-16, else the one that is given, else UTF-8. It is never guessed.
"""

import codecs
import gzip
import io
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias, cast

import webencodings

from speechpack.core.errors import CorpusError, DamagedFile, UsageError
from speechpack.storage.files import Damaged, PathLike, local_path, open_buffered

if TYPE_CHECKING:  # reading a bundle needs no locations, which are slow to import
    from speechpack.storage.locations import Location

File: TypeAlias = "PathLike | Location"
"""A path is always one on disk."""

MAX_LINE_CHARACTERS = 1 << 24
SAMPLE_LINES = 200
_CHUNK_BYTES = 8192
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")
_NO_OPTION = ""  # the encoding of a file to which --encoding does not apply; None means that it was not given


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
        b" ".decode(encoding or "utf-8", "ignore")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"--encoding: {encoding!r} is unknown; try cp1252, latin-1 or shift_jis") from error


def iter_decode(chunks: Iterable[bytes], encoding: str | None = None, errors: str = "strict") -> Iterator[str]:
    """Raises ``UnicodeError``."""
    codec = codecs.lookup(encoding or "utf-8")  # the library's own labels lack some, such as cp949
    yield from webencodings.iter_decode(chunks, webencodings.Encoding(codec.name, codec), errors)[0]


def decode(data: bytes, encoding: str | None = None) -> str:
    """
    >>> decode("grün".encode("utf-16"), "cp949"), decode("말".encode("cp949"), "cp949")
    ('grün', '말')
    """
    return "".join(iter_decode([data], encoding))


def _path_of(file: File) -> str:
    return os.fspath(file) if isinstance(file, str | os.PathLike) else file.path


@contextmanager
def open_binary(file: File) -> Iterator[IO[bytes]]:
    """Open a file, and decompress it if it starts with the gzip signature."""
    path = _path_of(file)
    try:
        try:
            stored = open_buffered(file) if isinstance(file, str | os.PathLike) else file.open()
        except Damaged:
            raise
        except OSError as error:
            raise CorpusError(f"{path}: {error.strerror}; check the path") from error
        with stored:
            is_gzipped = cast(io.BufferedReader, stored).peek(2).startswith(b"\x1f\x8b")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stored)) if is_gzipped else stored
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DamagedFile(f"{path}: the gzip data is damaged or cut short; fetch the file again") from error
    except Damaged as error:
        raise DamagedFile(f"{path}: {error}; fetch the archive again") from error


def numbered_lines(
    file: File, encoding: str | None = _NO_OPTION, *, strict: bool = True
) -> Generator[tuple[int, str], None, None]:
    """Yield each line with its number. Only LF, CRLF and CR end a line.

    A file that is not plain text in its encoding is an error, and so is a line that is too long. ``strict`` is turned
    off only to look at what kind of file it is. Reading then ends with the start of a line that is too long.
    """
    path, number, is_first = _path_of(file), 0, strict
    with open_binary(file) as binary:
        chunks = iter(partial(cast(io.BufferedReader, binary).read1, _CHUNK_BYTES), b"")
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            pieces = iter_decode(chunks, encoding, "strict" if strict else "replace")
            for number, line in enumerate(_lines(pieces, newlines), 1):
                if is_first and line.strip():
                    if not is_plain_text(line):
                        raise _not_text(path, number, encoding)
                    if line.startswith("version https://git-lfs"):
                        raise CorpusError(f"{path} is a Git LFS pointer, and not the file; run `git lfs pull`")
                    is_first = False
                if strict and len(line) >= MAX_LINE_CHARACTERS:
                    raise CorpusError(
                        f"{path}:{number}: the line has over {MAX_LINE_CHARACTERS:,} characters, and a "
                        "transcript's limit is 100,000; check that this is the right file"
                    )
                yield number, line.lstrip("\ufeff")  # files that were joined have a BOM each
        except UnicodeError as error:
            before = b"\r" if newlines.decode("", final=True) else b""  # one that ended the last chunk is held back
            before += error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise _not_text(path, number + 1 + max(map(before.count, b"\r\n")), encoding) from error


def is_plain_text(line: str) -> bool:
    r"""UTF-32, UTF-16 without a BOM, many binary files and rich text decode without an error, and are none.

    >>> is_plain_text("a7\ta stray \0"), is_plain_text("ноль".encode("utf-16-le").decode())
    (True, False)
    """
    line = line.rstrip("\0")
    return line.count("\0") < 2 and 4 * len(_CONTROL.findall(line)) <= len(line) and not line.startswith("{\\rtf1")


def _lines(pieces: Iterable[str], newlines: io.IncrementalNewlineDecoder) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        first, *others = newlines.decode(piece).split("\n")
        rest += first
        if len(rest) >= MAX_LINE_CHARACTERS:  # its end may be gigabytes away
            break
        if others:
            yield rest
            rest = others.pop()
            yield from others
    if newlines.decode("", final=True) or rest:
        yield rest


def _not_text(path: str, line: int, encoding: str | None) -> CorpusError:
    advice = "" if encoding == _NO_OPTION else ", or name its encoding with --encoding, such as cp1252 or utf-16-le"
    what = f"this is not plain text in {encoding or 'UTF-8'}"
    return CorpusError(f"{path}:{line}: {what}; save it as plain text in UTF-8{advice}")


def filled_lines(file: File, encoding: str | None = _NO_OPTION) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, stripped, with their numbers."""
    return ((number, text) for number, line in numbered_lines(file, encoding) if (text := line.strip()))


class TextFile:
    """One of a user's files, with its encoding. Messages call it ``name``, and ``note`` takes what is said of it."""

    def __init__(self, location: "Location", encoding: str | None, name: str, note: Callable[[str], None]) -> None:
        self.location, self.encoding, self.name, self.note = location, encoding, name, note
        self.path = location.path

    def numbered_lines(self, *, strict: bool = True) -> Iterator[tuple[int, str]]:
        return numbered_lines(self.location, self.encoding, strict=strict)

    def lines(self) -> Iterator[tuple[int, str]]:
        return filled_lines(self.location, self.encoding)

    def raw_first_lines(self) -> list[str]:
        """The start of each of its first lines that are not blank."""
        lines = islice(self.numbered_lines(strict=False), 50 * SAMPLE_LINES)
        return list(islice((line[:2000] for _, line in lines if line.strip()), SAMPLE_LINES))

    @cached_property
    def sample(self) -> list[str]:
        """Its first lines, or none if it cannot be read."""
        with suppress(CorpusError):
            return without_nuls(self.raw_first_lines())
        return []

    def ends_within_a_line(self) -> bool:
        with open_binary(self.location) as file:
            return not b"".join(deque(file, maxlen=2)).removesuffix(b"\0").endswith((b"\n", b"\r"))


def without_nuls(lines: list[str]) -> list[str]:
    """A list in UTF-16 without a BOM is then recognised, and reading it names its encoding."""
    return [own for line in lines if (own := line.replace("\0", "")).strip()]


def mostly_match(lines: list[str], pattern: re.Pattern[str]) -> bool:
    """Whether at least half do."""
    return bool(lines) and 2 * sum(bool(pattern.match(line.strip())) for line in lines) >= len(lines)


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
