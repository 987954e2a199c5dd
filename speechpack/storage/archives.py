"""The archives that one run has entered, so that their members can be read as if they were files in folders."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import xxhash
from msgspec.structs import replace

from speechpack.core.errors import CorpusError, SpeechpackError
from speechpack.core.sizes import format_bytes
from speechpack.core.terminal import Advance, show_progress
from speechpack.storage.archive_index import ZIP_SIGNATURES, ArchiveIndex, TarBytes, index_all, index_tar, is_tar_header
from speechpack.storage.files import Damaged, PathLike, sync, write_at
from speechpack.storage.locations import DiskFile, Location
from speechpack.storage.members import Member, whole_file
from speechpack.storage.paths import normal, parents

ARCHIVE_NAME = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))\Z", re.IGNORECASE)

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\0": lzma.LZMAFile,
}
_DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_MAX_INFLATED_BYTES = 1 << 26
_CORRUPT = "its compressed data is damaged, so none of it can be trusted; fetch it again"
_CHUNK_BYTES = 1 << 20
_SPARE_BYTES = 1 << 24
_BOMB_RATIO = 100


_BatchMap: TypeAlias = Callable[[Any, Iterable[Sequence[Member]]], Iterable[tuple[Member, Any]]]
"""Runs a function on batches, and yields each item with its result."""


def _map_here(work: Any, batches: Iterable[Sequence[Member]]) -> Iterable[tuple[Member, Any]]:
    return (pair for batch in batches for pair in zip(batch, work(batch), strict=True))


class Archives:
    """Knows the members of archives by their paths. What cannot be read in place is unpacked into ``folder``.

    Without a folder, a temporary one is made when it is needed.
    """

    def __init__(self, folder: Path | None = None, *, progress: bool = False, run: _BatchMap = _map_here) -> None:
        self._folder, self._progress, self._run = folder, progress, run
        self.members: dict[str, Member] = {}
        self.indexes: dict[str, ArchiveIndex] = {}
        """By the path of each archive that was entered."""

    def file(self, path: PathLike) -> Location:
        """The member with this path, in an archive that was entered, or else the file on disk."""
        return self._member(path) or DiskFile(os.fspath(path))

    def is_file(self, path: PathLike) -> bool:
        return self._member(path) is not None or os.path.isfile(path)

    def is_archive(self, path: str) -> bool:
        """Whether a file is a zip or a tar by its first bytes, or else by its name."""
        with suppress(*_DECOMPRESSION_ERRORS), self._stored(path).open() as file:
            head = file.read(512)
            if opener := _decompressor_for(head):
                file.seek(0)
                head = opener(file).read(512)
            if head.startswith(ZIP_SIGNATURES) or is_tar_header(head):
                return True
        return bool(ARCHIVE_NAME.search(path))

    def enter(self, paths: Iterable[str]) -> None:
        """Index archives. One that cannot be read has no members, and its index says why."""
        plain, wanted = [], [path for path in dict.fromkeys(paths) if path not in self.indexes]
        for path in wanted:
            try:
                stored = self._stored(path)
                with stored.open() as file:
                    is_compressed = _decompressor_for(file.read(8))
                if is_compressed and not self._unpacked_path(stored).exists():
                    self.indexes[path] = self._unpack(stored, index=True)
                else:
                    plain.append(self._unpacked(stored) if is_compressed else self.in_place(path))
            except Damaged as error:
                self.indexes[path] = ArchiveIndex([], [f"{error}; fetch it again"])
            except (FileNotFoundError, PermissionError):
                self.indexes[path] = ArchiveIndex([], ["it cannot be opened; check it and its permissions"])
        with show_progress("reading archives", len(plain), shown=self._progress, unit=" archives") as advance:
            for archive, index in self._run(index_all, ([archive] for archive in plain)):
                is_read = isinstance(index, ArchiveIndex)
                self.indexes[archive.path] = index if is_read else ArchiveIndex([], [f"it cannot be read: {index}"])
                advance(1)
        for path in wanted:
            self.members.update((member.path, member) for member in self.indexes[path].members)

    def enter_along(self, path: str) -> None:
        """Enter the archives that a path passes through."""
        if os.path.lexists(path) or path in self.members:
            return
        for parent in reversed(parents(path)):
            if self.is_file(parent) and parent not in self.indexes and self.is_archive(parent):
                self.enter([parent])
                self.refuse_if_unreadable(parent)

    def refuse_if_unreadable(self, path: str) -> None:
        index = self.indexes[path]
        if not index.members:
            raise CorpusError(f"{path}: {'; '.join(index.problems) or 'the archive holds no files'}")

    def in_place(self, path: str) -> Member:
        """A file or member as plain bytes on disk, for readers that seek. A compressed member is unpacked."""
        stored = self._stored(path)
        if stored.is_compressed:
            if not self._unpacked_path(stored).exists() and self._unpack(stored, index=False).problems:
                raise Damaged("it is damaged inside its archive")
            return self._unpacked(stored)
        with open(stored.container, "rb", buffering=0) as file:
            start, size = stored.start(file.fileno()), os.fstat(file.fileno()).st_size
        return Member(path, stored.container, start, max(0, min(stored.size, size - start)))

    def locate(self, path: str) -> Member | None:
        """The member with this path, if any. One that is too large to inflate in memory is unpacked."""
        member = self.members.get(path)
        if member and member.is_compressed and member.size > _MAX_INFLATED_BYTES:
            with suppress(Damaged):  # reading it reports that
                member = self.members[path] = self.in_place(path)
        return member

    def remove_unpacked(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def forget(self) -> None:
        """Free the lists of members, which are large."""
        self.members.clear()
        self.indexes.clear()

    def _member(self, path: PathLike) -> Member | None:
        return self.members.get(normal(path)) if self.members else None

    def work_folder(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="speechpack-"))
            weakref.finalize(self, _remove_if_owner, self._folder, os.getpid())
        self._folder.mkdir(exist_ok=True)
        return self._folder

    def _stored(self, path: str) -> Member:
        return self.members.get(path) or whole_file(path)

    def _unpacked_path(self, stored: Member) -> Path:
        """The same for as long as the archive is unchanged, so that a run that was stopped finds its work again."""
        key = repr((stored.path, stored.size, os.stat(stored.container).st_mtime_ns))
        return self.work_folder() / xxhash.xxh3_64_hexdigest(key.encode(errors="backslashreplace"))

    def _unpacked(self, stored: Member) -> Member:
        return replace(whole_file(str(self._unpacked_path(stored))), path=stored.path)

    def _unpack(self, stored: Member, *, index: bool) -> ArchiveIndex:
        target = self._unpacked_path(stored)
        unfinished, what = target.with_suffix(".part"), f"unpacking {os.path.basename(stored.path)}"
        with (
            stored.open() as source,
            unfinished.open("w+b", buffering=0) as file,
            show_progress(what, stored.size, shown=self._progress, unit="B") as advance,
        ):
            unpacking = _Unpacking(stored, source, file, advance)
            found = index_tar(Member(stored.path, str(unfinished), 0, 0), unpacking) if index else ArchiveIndex([], [])
            unpacking.finish()
        if unpacking.is_corrupt or (unpacking.is_unchecked and not index):
            unfinished.unlink()
            return ArchiveIndex([], [_CORRUPT])
        if not unpacking.is_unchecked:  # else the next run must find that out again
            sync(unfinished)
            unfinished.rename(target)
            container = str(target)
            found.members[:] = [replace(member, container=container) for member in found.members]
        return found


def _remove_if_owner(folder: Path, owner: int) -> None:
    """A forked process must leave its parent's files."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _decompressor_for(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((opener for signature, opener in _DECOMPRESSORS.items() if head.startswith(signature)), None)


class _Unpacking(TarBytes):
    """A file that grows as it is read. So a header that claims more than the disk holds is refused at once."""

    def __init__(self, source: Member, stored: IO[bytes], target: IO[bytes], advance: Advance) -> None:
        super().__init__(target.fileno(), 0)
        opener = _decompressor_for(stored.read(8))
        stored.seek(0)
        self._source, self._stored, self._advance = source, stored, advance
        self._stream: Any = opener(stored) if opener else stored
        self._folder = Path(target.name).parent
        self._room = shutil.disk_usage(self._folder).free - _SPARE_BYTES
        self._consumed = 0
        self._has_ended = False
        self.is_corrupt = False
        """Whether it failed a check, so that any of its bytes may be wrong. One that is only cut short has not."""
        self._require(source.size)
        self.reach(1)

    def _require(self, size: float) -> None:
        if size > self._room:
            raise SpeechpackError(
                f"{self._source.path} needs at least {format_bytes(int(size))} to be unpacked, and the disk of "
                f"{self._folder} has {format_bytes(max(self._room, 0))} free; make room, or put the output elsewhere"
            )

    def reach(self, position: int) -> None:
        if not self._has_ended:
            self._require(position)
        while self.size <= position and not self._has_ended:
            self._grow()

    def finish(self) -> None:
        """Read to the end, where the checksum is."""
        while not self._has_ended:
            self._grow()

    def _grow(self) -> None:
        chunk = bytearray()
        try:
            while len(chunk) < _CHUNK_BYTES and not self._has_ended:
                piece = self._stream.read1(_CHUNK_BYTES)
                chunk += piece
                self._has_ended = not piece
            consumed = self._stored.tell()
        except _DECOMPRESSION_ERRORS as error:
            self._has_ended = self.is_unchecked = True
            self.is_corrupt, consumed = not isinstance(error, EOFError), self._source.size
        self._require(self.size + len(chunk) + self._source.size - consumed)
        # The ratio so far is trusted once a good part is read, or if no real audio could have it.
        is_well_begun = consumed > self._source.size / 10 + _CHUNK_BYTES
        if is_well_begun or self.size > _BOMB_RATIO * max(consumed, _CHUNK_BYTES):
            self._require(0.8 * self.size / consumed * self._source.size)
        write_at(self.descriptor, chunk, self.size)
        self.size += len(chunk)
        self._advance(consumed - self._consumed)
        self._consumed = consumed
