"""Linux and macOS."""

import errno
import fcntl
import os
import resource
import shlex
import sys
from contextlib import suppress

assert sys.platform != "win32"

MAX_WORKERS = sys.maxsize
HAS_CHANGE_TIME = True
"""Whether a file has a time that every write moves, and that no program can set back."""
CAN_REPLACE_OPEN_FILES = True
CLOSED_PIPE = errno.EPIPE
_READ_AHEAD_BYTES = 1 << 17
_LABEL = "user.speechpack"

quote = shlex.quote
"""One word of a command that we suggest."""


def open_for_reading(path: str | os.PathLike[str]) -> int:
    """It does not block on a pipe. The file can be renamed or removed while it is open."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def open_for_update(path: str | os.PathLike[str]) -> int:
    """For reading and writing. The file is made if it is missing."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def open_for_appending(path: str | os.PathLike[str]) -> int:
    """Each write goes whole to the end, whatever other processes write."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


def open_for_syncing(path: str | os.PathLike[str]) -> int:
    return os.open(path, os.O_RDONLY)


def descriptor_for_library(descriptor: int) -> int | None:
    """A second descriptor at the start of the file, which a C library can read and close. It shares the position."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    return os.dup(descriptor)


def descriptor_of_bytes(data: bytes) -> int | None:
    """The same for a file that exists only in memory, where the system has those."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        return None
    descriptor = os.memfd_create("speechpack")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
        file.seek(0)
    return descriptor


def sync(descriptor: int) -> None:
    """Wait until a file is on disk. On macOS, ``fsync`` leaves it in the drive's own cache."""
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # network and other file systems lack it
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


def pread(descriptor: int, count: int, offset: int) -> bytes:
    """Like the next two, it leaves the file's position alone, and threads may share the descriptor."""
    return os.pread(descriptor, count, offset)


def pread_into(descriptor: int, view: memoryview, offset: int) -> int:
    return os.preadv(descriptor, [view], offset)


def pwrite(descriptor: int, view: memoryview, offset: int) -> int:
    return os.pwrite(descriptor, view, offset)


def lock(descriptor: int) -> None:
    """Lock a file until it is closed, or raise ``BlockingIOError``."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def unlock(descriptor: int) -> None:
    """Closing is not enough if a process was forked meanwhile, since that has the file open too."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def read_ahead(descriptor: int, start: int, stop: int) -> None:
    """Have the system begin to read a stretch of a file. Linux takes only so much in one call."""
    if sys.platform == "linux":
        for offset in range(start, stop, _READ_AHEAD_BYTES):
            os.posix_fadvise(descriptor, offset, min(_READ_AHEAD_BYTES, stop - offset), os.POSIX_FADV_WILLNEED)


def write_label(path: str | os.PathLike[str], label: bytes) -> None:
    """Attach a few bytes to a file, outside its contents. Raises ``OSError`` where that cannot be done."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "Python has no extended attributes here")
    os.setxattr(path, _LABEL, label)


def read_label(path: str | os.PathLike[str]) -> bytes:
    """Raises ``OSError`` if the file has none."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "Python has no extended attributes here")
    return os.getxattr(path, _LABEL)


def is_safe_to_fork() -> bool:
    """Forking is quick. But with any other thread, even a library's idle one, it can wait for ever."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def most_open_files() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if allowed < 0 else allowed


def with_slashes(path: str) -> str:
    """A path of this system, in the one form that speechpack compares and stores."""
    return path


def is_rooted(path: str) -> bool:
    """Whether a path with slashes is absolute on this system."""
    return path.startswith("/")


def as_on_disk(path: str) -> str:
    """An existing absolute path, in the case in which the system has it."""
    return path


def expanded(arguments: list[str]) -> list[str]:
    """A command's arguments, with the patterns that the shell has not expanded."""
    return arguments
