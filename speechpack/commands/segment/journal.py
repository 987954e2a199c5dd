"""The results of the sources that a run has finished, kept for the next run if this one is stopped."""

from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from speechpack.commands.segment.results import Result
from speechpack.core.version import __version__

_DECODER = msgspec.json.Decoder(tuple[str, Result])


def key_of(*inputs: object) -> str:
    """Stands for all that decides a result."""
    return xxhash.xxh3_128_hexdigest(repr((__version__, inputs)).encode())


class Journal:
    """A file with a line of JSON for each result."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.results: dict[str, Result] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(msgspec.DecodeError):  # the run was stopped while it wrote this line
                key, result = _DECODER.decode(line)
                self.results[key] = result

    def add(self, key: str, result: Result) -> None:
        with self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode((key, result)))
