"""The hidden file in which a cached ``Writer`` keeps the results that its present base has no use for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from speechpack.core.errors import BundleError
from speechpack.storage.log import Log
from speechpack.storage.ownership import UNPROVEN, check_replaceable


class SpareResult(Struct, array_like=True, gc=False):
    key: str
    """Of the cache's name and the declared streams."""
    id: str
    digest: bytes
    sound: bytes
    why_skipped: str | None
    rows: dict[str, bytes]


class SpareFile:
    def __init__(self, output: Path, *, sharded: bool) -> None:
        self.path = output / ".spare" if sharded else output.with_name(f".{output.name[:200]}.spare")
        self._log = Log(self.path, SpareResult)

    def check_is_ours(self) -> None:
        is_ours = self.path.is_file() and next(iter(self._log), None) is not None
        check_replaceable(self.path, "a cache", is_alike=False, doubt=None if is_ours else UNPROVEN, force=True)

    def results(self, key: str) -> Iterator[tuple[int, SpareResult]]:
        """Those that are undamaged, each after its offset."""
        return ((offset, result) for offset, result in self._log.with_offsets() if result.key == key)

    def rows(self, offset: int, name: str) -> bytes:
        if (result := self._log.read(offset)) is None:
            raise BundleError(f"{self.path} was changed during the run; run it again")
        return result.rows[name]


def write_spare(path: Path, results: Iterable[SpareResult]) -> None:
    """Without any results, there is no file."""
    with Log(path, SpareResult, hold_s=0.01) as log:
        for result in results:
            log.add(result)
