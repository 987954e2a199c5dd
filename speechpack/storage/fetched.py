"""Fetched files in a folder of bounded size, which all of a user's processes on one machine share.

A file appears under its name only when it is whole and checked. Those that were used longest ago make room. A reader
that has such a file open goes on reading it.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage import system
from speechpack.storage.cache import CACHE_VARIABLE, cache_folder
from speechpack.storage.hdf import Descriptor

_PARTIAL = ".partial"
_LOCK_DIGITS = 3  # files share a fixed set of locks, since removing a lock's file is never safe
_LOOK_AGAIN_S = 0.02
_ARRIVALS = 3


class Wanted(NamedTuple):
    name: str
    """A digest that changes with the contents."""
    url: str
    """As messages show it."""
    size: int
    pieces: Callable[[], Iterable[bytes]]
    is_whole: Callable[[Path], bool]


class FetchedFiles:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self._folder = most_bytes, cache_folder("fetched")
        cache_folder("fetched/locks")

    def open(self, wanted: Wanted) -> Descriptor:
        """Of the processes that lack a file, one fetches it and the others wait."""
        try:
            if descriptor := self._held(wanted):
                return descriptor
            with self._locked(wanted.name[:_LOCK_DIGITS]):
                return self._held(wanted) or self._fetch(wanted)
        except OSError as error:
            advice = f"lower cache_size, or name a folder with room in {CACHE_VARIABLE}"
            raise SpeechpackError(f"cannot keep {wanted.url} in {self._folder}: {error.strerror}; {advice}") from None

    def touch(self, name: str) -> bool:
        """Count a file as just used, and return whether it is there."""
        with suppress(OSError):
            os.utime(self._folder / name, ns=(now := time.time_ns(), now))
            return True
        return False

    def _held(self, wanted: Wanted) -> Descriptor | None:
        with suppress(FileNotFoundError):
            if (descriptor := Descriptor(self._folder / wanted.name)).status.st_size == wanted.size:
                self.touch(wanted.name)
                return descriptor
        return None

    def _fetch(self, wanted: Wanted) -> Descriptor:
        if wanted.size > self.most_bytes:
            what = f"{wanted.url} has {wanted.size:,} bytes, and cache_size is {self.most_bytes:,}"
            raise BundleError(f"{what}; raise that to several shards for each rank, or write smaller shards")
        partial = self._folder / (wanted.name + _PARTIAL)
        try:
            while not self._reserve(partial, wanted.size):
                time.sleep(_LOOK_AGAIN_S)
            if not any(_arrives(wanted, partial) for _ in range(_ARRIVALS)):
                what = f"{wanted.url} came {_ARRIVALS} times, and is damaged, no bundle, or not what its index lists"
                raise BundleError(f"{what}; if it was replaced, open the URL again, and else upload it again")
            descriptor = Descriptor(partial)
            partial.replace(self._folder / wanted.name)
            self.touch(wanted.name)
            return descriptor
        finally:
            partial.unlink(missing_ok=True)

    def _reserve(self, partial: Path, size: int) -> bool:
        """Make an empty file of this size, unless the room is taken by others that are on their way."""
        with self._locked("room"):
            partial.unlink(missing_ok=True)
            files = sorted(self._files())
            excess = sum(size for _, size, _ in files) + size - self.most_bytes
            for _, own_size, path in files:
                if excess > 0 and not self._is_on_its_way(path, partial):
                    path.unlink(missing_ok=True)
                    excess -= own_size
            if excess <= 0:
                with partial.open("wb") as file:
                    file.truncate(size)
            return excess <= 0

    def _files(self) -> Iterator[tuple[int, int, Path]]:
        """Each one's last use, size and path. One that gets its name just now is seen under one of the two."""
        for path in self._folder.iterdir():
            for own in dict.fromkeys([path, path.with_suffix("")]) if path.name != "locks" else ():
                with suppress(FileNotFoundError):
                    status = own.stat()
                    yield status.st_mtime_ns, status.st_size, own
                    break

    def _is_on_its_way(self, path: Path, own: Path) -> bool:
        """A partial file whose lock is free, or is ours, was left by a process that died."""
        if path.suffix != _PARTIAL or path.name[:_LOCK_DIGITS] == own.name[:_LOCK_DIGITS]:
            return False
        with suppress(BlockingIOError), self._locked(path.name[:_LOCK_DIGITS], wait=False):
            return False
        return True

    @contextmanager
    def _locked(self, name: str, *, wait: bool = True) -> Iterator[None]:
        descriptor = system.open_for_update(self._folder / "locks" / name)
        try:
            while not _try_lock(descriptor):
                if not wait:
                    raise BlockingIOError
                time.sleep(_LOOK_AGAIN_S)
            try:
                yield
            finally:
                system.unlock(descriptor)
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        system.lock(descriptor)
    except BlockingIOError:
        return False
    return True


def _arrives(wanted: Wanted, partial: Path) -> bool:
    with partial.open("r+b") as file:
        for piece in wanted.pieces():
            if file.tell() + len(piece) > wanted.size:
                return False
            file.write(piece)
        if file.tell() != wanted.size:
            return False
        file.flush()
        system.sync(file.fileno())
    with _checking:
        return wanted.is_whole(partial)


_checking = threading.Lock()
"""A thread that fetches ahead must not be inside HDF5 when the process forks or ends."""
atexit.register(_checking.acquire)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_checking.acquire, after_in_parent=_checking.release, after_in_child=_checking.release)


class Ahead:
    """Fetches files in a thread, in their order. A failure is left for the reader that needs the file."""

    def __init__(self, files: FetchedFiles) -> None:
        self._files, self._owner = files, 0

    def want(self, wanted: Sequence[Wanted]) -> None:
        """These replace what was wanted before. Those that are there already count as just used."""
        if self._owner != os.getpid():  # a fork leaves the thread behind
            self._owner, self._lock, self._is_running = os.getpid(), threading.Lock(), False
            self._tried: set[str] = set()
        lacking = [own for own in wanted if not self._files.touch(own.name)]
        with self._lock:
            self._tried &= {own.name for own in wanted}
            self._waiting = [own for own in lacking if own.name not in self._tried]
            self._tried |= {own.name for own in wanted} - {own.name for own in lacking}
            if self._waiting and not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="speechpack-fetch", daemon=True).start()

    def _run(self) -> None:
        while True:
            with self._lock:
                self._is_running = bool(self._waiting)
                if not self._waiting:
                    return
                self._tried.add((wanted := self._waiting.pop(0)).name)
            with suppress(SpeechpackError):
                self._files.open(wanted)
