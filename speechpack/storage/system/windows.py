"""Windows. ``posix`` describes each function."""

import ctypes
import errno
import glob
import io
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID  # noqa: E402

MAX_WORKERS = 61  # one process cannot wait for more
CAN_REPLACE_OPEN_FILES = False
HAS_CHANGE_TIME = False
CLOSED_PIPE = errno.EINVAL

_READ, _WRITE, _APPEND = 0x8000_0000, 0x4000_0000, 0x0010_0084
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_SHARE_ALL = 7  # reading, writing and renaming; Python's own `open` forbids the last
_NORMAL = 0x80
_MOST_AT_ONCE = 1 << 30
_LOCKED_BYTE = 1 << 30  # a lock forbids reading too, so it lies where nobody reads

_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.argtypes, _create_file.restype = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE), HANDLE
_positioning = threading.RLock()


def quote(word: str) -> str:
    """Double quotes suit both cmd and PowerShell. Single ones keep PowerShell from reading variables."""
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    if re.search(r"[$`%]", word):
        return "'{}'".format(word.replace("'", "''"))
    quoted = subprocess.list2cmdline([f" {word}"])  # the space makes it add the quotes
    return quoted[0] + quoted[2:]


def _open(path: str | os.PathLike[str], access: int, creation: int) -> int:
    if "\0" in os.fspath(path):
        raise ValueError("embedded null character")
    handle = _create_file(os.fspath(path), access, _SHARE_ALL, None, creation, _NORMAL, None)
    if handle == HANDLE(-1).value:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = os.fspath(path)
        raise error
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)  # without O_TEXT, it is binary


def open_for_reading(path: str | os.PathLike[str]) -> int:
    return _open(path, _READ, _OPEN_EXISTING)


def open_for_update(path: str | os.PathLike[str]) -> int:
    return _open(path, _READ | _WRITE, _OPEN_ALWAYS)


def open_for_appending(path: str | os.PathLike[str]) -> int:
    return _open(path, _APPEND, _OPEN_ALWAYS)


def open_for_syncing(path: str | os.PathLike[str]) -> int:
    return _open(path, _WRITE, _OPEN_EXISTING)


@contextmanager
def _at(descriptor: int, offset: int) -> Iterator[None]:
    """No process is forked here, so only threads share a file's position."""
    with _positioning:
        before = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, offset, os.SEEK_SET)
        try:
            yield
        finally:
            os.lseek(descriptor, before, os.SEEK_SET)


def descriptor_for_library(descriptor: int) -> int | None:
    return None  # a library may have a C runtime of its own, to which our descriptors mean nothing


def descriptor_of_bytes(data: bytes) -> int | None:
    return None


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def pread(descriptor: int, count: int, offset: int) -> bytes:
    with _at(descriptor, offset):
        return os.read(descriptor, count)


def pread_into(descriptor: int, view: memoryview, offset: int) -> int:
    with _at(descriptor, offset):
        return io.FileIO(descriptor, closefd=False).readinto(view[:_MOST_AT_ONCE]) or 0


def pwrite(descriptor: int, view: memoryview, offset: int) -> int:
    with _at(descriptor, offset):
        return os.write(descriptor, view[:_MOST_AT_ONCE])


def lock(descriptor: int) -> None:
    try:
        with _at(descriptor, _LOCKED_BYTE):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError as error:
        raise BlockingIOError(errno.EAGAIN, "it is locked") from error


def unlock(descriptor: int) -> None:
    with _at(descriptor, _LOCKED_BYTE):
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)


def read_ahead(descriptor: int, start: int, stop: int) -> None:
    pass


def write_label(path: str | os.PathLike[str], label: bytes) -> None:
    with open(f"{os.path.abspath(path)}:speechpack", "wb") as stream:  # an alternate data stream of NTFS
        stream.write(label)


def read_label(path: str | os.PathLike[str]) -> bytes:
    with open(f"{os.path.abspath(path)}:speechpack", "rb") as stream:
        return stream.read()


def is_safe_to_fork() -> bool:
    return False


def most_open_files() -> int:
    return 8192  # of the C runtime


def with_slashes(path: str) -> str:
    path = path.replace("\\", "/")
    return path[0].upper() + path[1:] if path[1:2] == ":" else path


def is_rooted(path: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:/", path))


def as_on_disk(path: str) -> str:
    real = with_slashes(os.path.realpath(path))
    return real if real.lower() == path.lower() else path


def expanded(arguments: list[str]) -> list[str]:
    """Only `*` and `?` count, since no name can hold those. click would also expand brackets and variables."""
    matches = (sorted(glob.glob(word.replace("[", "[[]"))) if re.search(r"[*?]", word) else [] for word in arguments)
    return [word for given, found in zip(arguments, matches, strict=True) for word in found or [given]]
