"""Outputs appear whole or not at all: they are made in a locked work folder, synced and renamed."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from speechpack.core.errors import SpeechpackError
from speechpack.storage.files import PathLike, sync

_LOCK_WAIT_S = 1.0  # the workers of a run that was just killed hold its lock for a moment more


class Workspace:
    """A hidden folder for one output's unfinished files, used by one run at a time.

    It is removed at the end, unless the run is ``resumable`` and was stopped from outside.
    """

    def __init__(self, output: Path, *, is_folder: bool = False, resumable: bool = False) -> None:
        self.output = output
        self.folder = output / ".partial" if is_folder else output.with_name(f".{output.name[:200]}.partial")
        self.resumable = resumable

    def __enter__(self) -> "Workspace":
        self._new_parents = [parent for parent in self.folder.parents if not parent.exists()]
        deadline = time.monotonic() + _LOCK_WAIT_S
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise SpeechpackError(
                    f"{self.output} is in use by another speechpack run; wait for it or choose another output"
                )
            time.sleep(0.05)
        if not self.resumable:
            self._empty()
        return self

    def _try_lock(self) -> bool:
        lock = self.folder / "lock"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise SpeechpackError(
                f"cannot write {self.output}: {error.strerror}; choose an output in a writable folder"
            ) from error
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(self._lock), lock.stat()):  # else its last owner has removed it
                return True
        os.close(self._lock)
        return False

    def _empty(self) -> None:
        for path in self._contents():
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _contents(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if path.name != "lock"]

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with suppress(OSError):  # a folder that holds something stays, and the next run clears what is left
            if error is None or not self.resumable:
                self._empty()
            if not self._contents():
                (self.folder / "lock").unlink()
                for folder in (self.folder, *self._new_parents):
                    folder.rmdir()
        os.close(self._lock)
        if isinstance(error, OSError):
            advice = "the same command carries on" if self.resumable else "run it again"
            raise SpeechpackError(
                f"could not finish {self.output}: {error.strerror or error}"
                f"{f' ({error.filename})' if error.filename else ''}; once that is mended, {advice}"
            ) from error


def publish(finished: Mapping[Path, Path], stale: Iterable[Path] = ()) -> None:
    """Give finished files (the values) their names (the keys), in order, and remove ``stale`` ones.

    One file replaces its predecessor in one step. With several, all old files go before the first new
    one appears: a crash may leave some missing, but never old beside new.
    """
    for path in finished.values():
        sync(path)
    doomed = list(dict.fromkeys([*stale, *finished]))
    folders = {path.parent for path in doomed}
    if len(doomed) > 1:
        for path in doomed:
            path.unlink(missing_ok=True)
        for folder in folders:
            sync(folder)
    for name, path in finished.items():
        os.replace(path, name)
    for folder in folders:
        sync(folder)


def refuse_existing(path: Path, why: str = "already exists") -> SpeechpackError:
    return SpeechpackError(f"{path} {why}; choose another output, or replace it with --force")


def real_output(output: PathLike) -> Path:
    """Where an output really goes: a link is followed, not replaced."""
    path = Path(output)
    return Path(os.path.realpath(path)) if path.is_symlink() or path.name in ("", "..") else path


def check_free(output: Path, force: bool) -> None:
    """Refuse to replace a file without ``force``, and anything but a file at all."""
    if output.exists() and not output.is_file():
        raise SpeechpackError(f"{output} is not a regular file; name a file to write")
    if output.exists() and not force:
        raise refuse_existing(output)
