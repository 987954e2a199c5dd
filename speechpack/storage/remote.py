"""Requests for files behind URLs, through fsspec. They are tried again, and their credentials stay in memory."""

import os
import queue
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any, ClassVar, NamedTuple, TypeVar

from speechpack.core.arrays import spans
from speechpack.core.errors import BundleError, SpeechpackError, UsageError, require
from speechpack.core.sizes import parse_bytes
from speechpack.storage.files import shown_url

T = TypeVar("T")

USUAL_CACHE_SIZE, USUAL_TIMEOUT_S = "50GB", 60.0
_PIECE_BYTES = 1 << 23
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 4.0
_VERSION_KEYS = {"etag", "mtime", "lastmodified", "last-modified", "last_modified", "generation", "created"}
_FINAL_STATUSES = (401, 403, 404)


class Missing(BundleError):
    """There is no file at a URL."""


class Found(NamedTuple):
    size: int
    version: str | None
    """Changes with its contents, if the server tells."""


class Access:
    """How a user reaches some URLs. Only a pickle that ``multiprocessing`` sends to a worker has the options."""

    _alive: ClassVar["weakref.WeakValueDictionary[str, Access]"] = weakref.WeakValueDictionary()

    def __init__(
        self,
        options: Mapping[str, Any] | None = None,
        cache_size: str | int = USUAL_CACHE_SIZE,
        timeout_s: float = USUAL_TIMEOUT_S,
    ) -> None:
        if not timeout_s > 0:
            raise UsageError("timeout must be above 0")
        self._options, self._timeout_s = dict(options or {}), timeout_s
        self.cache_bytes = parse_bytes(cache_size, "cache_size")
        self._systems: dict[tuple[int, str], Any] = {}
        """By process, since one must not be used, or closed, after a fork."""
        self._token = os.urandom(16).hex()
        self._alive[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return (_find_again, (self._token,)) if self._options else self._for_worker()

    def _for_worker(self) -> tuple[Any, ...]:
        return Access, (self._options, self.cache_bytes, self._timeout_s)

    def look(self, url: str) -> Found:
        """Raises ``Missing`` at once, and any refusal."""
        info = self._request(url, lambda system, path: system.info(path), is_known=False)
        if info.get("type") == "directory":
            raise Missing(f"{url} is a folder")
        if info.get("size") is None:
            raise BundleError(f"{url}: the server does not tell its size; download it with another tool")
        versions = sorted((key, str(value)) for key, value in info.items() if key.lower() in _VERSION_KEYS)
        return Found(info["size"], repr(versions) if versions else None)

    def pieces(self, url: str, size: int) -> Iterator[bytes]:
        """The bytes of a file that is known to exist. A failure costs only the piece that was on its way."""
        for start, stop in spans(size, _PIECE_BYTES):
            bounds = (start, stop) if size > _PIECE_BYTES else (None, None)
            yield (piece := self._request(url, partial(_read, *bounds), is_known=True))
            if len(piece) != stop - start:  # the file has changed, or the server knows no ranges and sent all of it
                return

    def _request(self, url: str, ask: Callable[[Any, str], T], *, is_known: bool) -> T:
        """A server that is starting may deny that a file exists, so one that ``is_known`` is asked for again."""
        deadline, pause, tries = time.monotonic() + self._timeout_s, _FIRST_PAUSE_S, 0
        while True:
            system, path = self._system(url)
            try:
                return _within(self._timeout_s / 2, partial(ask, system, path))
            except TypeError as error:
                raise UsageError(f"{url}: {self._scrubbed(error)}; check the names in storage_options") from None
            except Exception as error:
                cause, tries = error.__cause__ or error, tries + 1
                status = getattr(cause, "status", None)
                is_absent = isinstance(error, FileNotFoundError) and (status == 404 or _is_answer(cause))
                is_refused = isinstance(error, PermissionError) or status in _FINAL_STATUSES
                what = f"{url}: {self._scrubbed(error if _is_answer(cause) else cause)}"
            if is_absent and not is_known:
                raise Missing(f"{url} does not exist; check the URL")
            if is_refused and not is_known:
                raise BundleError(f"{what}; check the credentials in storage_options or in the environment")
            if time.monotonic() + pause > deadline:
                advice = "check the server, the network and storage_options, or raise `timeout`"
                raise BundleError(f"{what}. It was tried {tries} times in {self._timeout_s:g} s; {advice}")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _system(self, url: str) -> tuple[Any, str]:
        fsspec, key = require("fsspec", "remote", "a URL"), (os.getpid(), url.rpartition("/")[0])
        if key not in self._systems:
            try:
                options = self._options | {"skip_instance_cache": True, "use_listings_cache": False}
                self._systems[key] = fsspec.core.url_to_fs(url, **options)[0]
            except Exception as error:  # such as for a missing s3fs, which it names
                raise SpeechpackError(f"{url}: {self._scrubbed(error)}") from None
        return self._systems[key], self._systems[key]._strip_protocol(url)

    def _scrubbed(self, error: BaseException) -> str:
        text = f"{type(error).__name__}: {' '.join(str(error).split())}".removesuffix(": ")
        text = re.sub(r"\w+://\S+", lambda found: shown_url(found[0]), text)
        for secret in filter(None, _secrets_in(self._options)):
            text = text.replace(secret, "***")
        return text[:300]


ForkingPickler.register(Access, Access._for_worker)


def _find_again(token: str) -> Access:
    if (access := Access._alive.get(token)) is None:
        raise UsageError("a pickle keeps no storage_options, since they may hold credentials; open the URL again here")
    return access


def _secrets_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (secret for name, own in value.items() for secret in _secrets_in(own, str(name)))
    elif isinstance(value, list | tuple):
        yield from (secret for own in value for secret in _secrets_in(own, key))
    elif isinstance(value, str) and not key.endswith(("url", "region_name")):
        yield value


def _is_answer(cause: BaseException) -> bool:
    """Whether the server answered. Over HTTP, fsspec calls a file missing whatever kept it from getting it."""
    return not type(cause).__module__.startswith(("aiohttp", "asyncio")) and not isinstance(cause, TimeoutError)


def _read(start: int | None, stop: int | None, system: Any, path: str) -> bytes:
    return bytes(system.cat_file(path, start=start, end=stop))


def _within(seconds: float, action: Callable[[], T]) -> T:
    """Not every file system has a time limit, so one that hangs is left behind in a thread."""
    answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def act() -> None:
        try:
            answers.put((action(), None))
        except Exception as error:
            answers.put((None, error))

    threading.Thread(target=act, name="speechpack-request", daemon=True).start()
    try:
        result, error = answers.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError(f"no answer came within {seconds:g} s") from None
    if error:
        raise error
    return result  # type: ignore[no-any-return]
