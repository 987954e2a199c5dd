"""A bundle behind a URL. Each of its files is fetched whole when it is needed, and checked as it arrives."""

import json
import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import xxhash

from speechpack.bundle.checksums import changed_objects, has_whole_rows
from speechpack.bundle.files import open_file
from speechpack.bundle.index import open_shard
from speechpack.bundle.parts import Listed, listed_shards
from speechpack.bundle.shards import INDEX, IndexEntry, parse_index
from speechpack.core.errors import BundleError, UsageError
from speechpack.storage.fetched import Ahead, FetchedFiles, Wanted
from speechpack.storage.files import FileSlice, Version, shown_url
from speechpack.storage.hdf import Descriptor, HdfFile, OpenFiles
from speechpack.storage.remote import Access, Missing

_MOST_OPEN = 8  # a file that has left the cache takes room for as long as it is open
_FILE_SUFFIXES = (".h5", ".hdf5", ".hdf")


class RemoteBundle:
    def __init__(self, url: str, access: Access) -> None:
        if url != shown_url(url):
            raise UsageError(
                f"the URL of {shown_url(url)} has a login or a query, which may be a secret and would be kept with "
                "it; give that in storage_options"
            )
        self.url, self.access = url.rstrip("/"), access
        self.open_files, self.cache = OpenFiles(_MOST_OPEN), FetchedFiles(access.cache_bytes)
        self.ahead = Ahead(self.cache)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url, self.access)

    def __str__(self) -> str:
        return self.url

    def beside(self, path: str) -> "RemoteBundle":
        scheme, _, rest = self.url.partition("://")
        return RemoteBundle(f"{scheme}://{posixpath.normpath(f'{rest}/../{path}')}", self.access)

    def files(self) -> list[Listed]:
        if self.url.endswith(f"/{INDEX}"):
            ways = [self._as_folder]
        elif self.url.endswith(_FILE_SUFFIXES):
            ways = [self._as_file, self._as_folder]
        else:
            ways = [self._as_folder, self._as_file]
        for way in ways:
            with suppress(Missing):
                return way()
        raise BundleError(f"{self.url} is no bundle's file, and no folder with an {INDEX}; check the URL")

    def _as_file(self) -> list[Listed]:
        wanted = self._looked_up(self.url, _is_whole)
        return [Listed(_RemoteFile(self, self.url, (0, wanted.size, 0), lambda: wanted))]

    def _as_folder(self) -> list[Listed]:
        folder = self.url.removesuffix(f"/{INDEX}")
        wanted = self._looked_up(url := f"{folder}/{INDEX}", _is_json)
        descriptor = self.cache.open(wanted)
        index = parse_index(FileSlice(descriptor.number, wanted.size).read(wanted.size) or b"", url)

        def shard(entry: IndexEntry) -> HdfFile:
            url = f"{folder}/{entry.file}"
            return _RemoteFile(self, url, (entry.checksum, entry.bytes, 0), partial(self._listed, url, entry))

        return listed_shards(index, folder, shard)

    def _looked_up(self, url: str, is_whole: Callable[[Path], bool]) -> Wanted:
        """If the server gives no version, an earlier copy cannot be trusted."""
        size, version = self.access.look(url)
        return self._wanted(url, size, version or os.urandom(16), is_whole)

    def _listed(self, url: str, entry: IndexEntry) -> Wanted:
        size = entry.bytes or self.access.look(url).size
        return self._wanted(url, size, entry.checksum, partial(_is_whole, entry=entry))

    def _wanted(self, url: str, size: int, version: object, is_whole: Callable[[Path], bool]) -> Wanted:
        name = xxhash.xxh3_128_hexdigest(ascii((url, size, version)).encode())
        return Wanted(name, url, size, partial(self.access.pieces, url, size), is_whole)


def _is_json(path: Path) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(path.read_bytes()), dict)
    return False


def _is_whole(path: Path, entry: IndexEntry | None = None) -> bool:
    """Another tool's file has no checksums, and need only open."""
    hdf = HdfFile(path)
    try:
        file = open_shard(hdf, entry) if entry else open_file(hdf)
        return not file.header or (not changed_objects(file) and has_whole_rows(file))
    except BundleError:
        return False
    finally:
        hdf.close()


class _RemoteFile(HdfFile):
    can_map, is_remote = False, True

    def __init__(self, bundle: RemoteBundle, url: str, identity: Version, want: Callable[[], Wanted]) -> None:
        self._bundle, self._url, self._identity, self._want = bundle, url, identity, want
        self.room = bundle.cache.most_bytes
        super().__init__(Path(url), bundle.open_files)

    def _look(self) -> tuple[Version, int, tuple[int, int]]:
        return self._identity, self._identity[1], (0, 0)

    def __str__(self) -> str:
        return self._url

    @cached_property
    def _wanted(self) -> Wanted:
        return self._want()

    def _open(self) -> Descriptor:
        self.size = self._wanted.size
        return self._bundle.cache.open(self._wanted)

    def check(self) -> None:
        """A file in the cache is never written to."""
        self.descriptor()

    def fetch_ahead(self, files: Sequence[HdfFile]) -> list[HdfFile]:
        own = [file for file in files if isinstance(file, _RemoteFile) and file._bundle is self._bundle]
        self._bundle.ahead.want([file._wanted for file in own])
        return [file for file in files if file not in own]
