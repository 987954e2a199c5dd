"""The archives that one run has entered, so that their members can be read as if they were files in folders."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from speechpack.core.errors import CorpusError
from speechpack.core.progress import show_progress
from speechpack.storage.files import sync
from speechpack.storage.indexing import ZIP_SIGNATURES, ArchiveIndex, index_all, index_tar, is_tar_header
from speechpack.storage.members import MEMBERS, DamagedMember, Member, whole_file
from speechpack.storage.paths import parents
from speechpack.storage.unpacking import DECOMPRESSION_ERRORS, Unpacking, decompressor_for, unpacked_name

ARCHIVE_NAME = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))\Z", re.IGNORECASE)
_MAX_INFLATED_BYTES = 1 << 26
_CORRUPT = "its compressed data is damaged, so none of it can be trusted; fetch it again"

BatchMap: TypeAlias = Callable[[Any, Iterable[Sequence[Member]]], Iterable[tuple[Member, Any]]]
"""Runs a function on batches, and yields each item with its result."""


def _map_here(work: Any, batches: Iterable[Sequence[Member]]) -> Iterable[tuple[Member, Any]]:
    return (pair for batch in batches for pair in zip(batch, work(batch), strict=True))


class Archives:
    """Knows the members of archives by their paths. What cannot be read in place is unpacked into ``folder``.

    Without a folder, a temporary one is made when it is needed.
    """

    def __init__(self, folder: Path | None = None, *, progress: bool = False, run: BatchMap = _map_here) -> None:
        self._folder, self._progress, self._run = folder, progress, run
        self.members: dict[str, Member] = {}
        self.indexes: dict[str, ArchiveIndex] = {}
        """By the path of each archive that was entered."""

    @contextmanager
    def in_use(self) -> Iterator["Archives"]:
        """Within the block, the functions that read files by their path find members too."""
        token = MEMBERS.set(self.members)
        try:
            yield self
        finally:
            MEMBERS.reset(token)

    def work_folder(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="speechpack-"))
            weakref.finalize(self, _remove_if_owner, self._folder, os.getpid())
        self._folder.mkdir(exist_ok=True)
        return self._folder

    def remove_unpacked(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def forget(self) -> None:
        """Free the lists of members, which are large."""
        self.members.clear()
        self.indexes.clear()

    def _stored(self, path: str) -> Member:
        return self.members.get(path) or whole_file(path)

    def is_archive(self, path: str) -> bool:
        """Whether a file is a zip or a tar by its first bytes, or else by its name."""
        with suppress(*DECOMPRESSION_ERRORS), self._stored(path).open() as file:
            head = file.read(512)
            if opener := decompressor_for(head):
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
                    is_compressed = decompressor_for(file.read(8))
                if is_compressed and not self._unpacked_path(stored).exists():
                    self.indexes[path] = self._unpack(stored, index=True)
                else:
                    plain.append(self._unpacked(stored) if is_compressed else self.in_place(path))
            except DamagedMember as error:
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

    def in_place(self, path: str) -> Member:
        """A file or member as plain bytes on disk, for readers that seek. A compressed member is unpacked."""
        stored = self._stored(path)
        if stored.is_compressed:
            if not self._unpacked_path(stored).exists() and self._unpack(stored, index=False).problems:
                raise DamagedMember("it is damaged inside its archive")
            return self._unpacked(stored)
        with open(stored.container, "rb", buffering=0) as file:
            start, size = stored.start(file.fileno()), os.fstat(file.fileno()).st_size
        return Member(path, stored.container, start, max(0, min(stored.size, size - start)))

    def locate(self, path: str) -> str | Member:
        """Where a recording's bytes are. One that is too large to inflate in memory is unpacked."""
        member = self.members.get(path)
        if member and member.is_compressed and member.size > _MAX_INFLATED_BYTES:
            with suppress(DamagedMember):  # reading it reports that
                member = self.members[path] = self.in_place(path)
        return member or path

    def _unpacked_path(self, stored: Member) -> Path:
        return self.work_folder() / unpacked_name(stored)

    def _unpacked(self, stored: Member) -> Member:
        return whole_file(str(self._unpacked_path(stored)))._replace(path=stored.path)

    def _unpack(self, stored: Member, *, index: bool) -> ArchiveIndex:
        target = self._unpacked_path(stored)
        unfinished, what = target.with_suffix(".part"), f"unpacking {os.path.basename(stored.path)}"
        with (
            stored.open() as source,
            unfinished.open("w+b", buffering=0) as file,
            show_progress(what, stored.size, shown=self._progress, unit="B") as advance,
        ):
            unpacking = Unpacking(stored, source, file, advance)
            found = index_tar(Member(stored.path, str(unfinished), 0, 0), unpacking) if index else ArchiveIndex([], [])
            unpacking.finish()
        if unpacking.is_corrupt or (unpacking.is_unchecked and not index):
            unfinished.unlink()
            return ArchiveIndex([], [_CORRUPT])
        if not unpacking.is_unchecked:  # else the next run must find that out again
            sync(unfinished)
            unfinished.rename(target)
            container = str(target)
            found.members[:] = [member._replace(container=container) for member in found.members]
        return found

    def enter_along(self, path: str) -> None:
        """Enter the archives that a path passes through."""
        if os.path.lexists(path) or path in self.members:
            return
        for parent in reversed(parents(path)):
            is_file = parent in self.members or os.path.isfile(parent)
            if is_file and parent not in self.indexes and self.is_archive(parent):
                self.enter([parent])
                self.refuse_if_unreadable(parent)

    def refuse_if_unreadable(self, path: str) -> None:
        index = self.indexes[path]
        if not index.members:
            raise CorpusError(f"{path}: {'; '.join(index.problems) or 'the archive holds no files'}")


def _remove_if_owner(folder: Path, owner: int) -> None:
    """A forked process must leave its parent's files."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
