"""The files that ``inspect`` writes, each with the kind of file that ``force`` lets it replace."""

import os
from pathlib import Path

from speechpack.api.sound import wav_bytes
from speechpack.bundle.outputs import SmallFile
from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect.findings import Finding
from speechpack.core.arrays import Array
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.ownership import BLANK_MARK


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def page_file(path: PathLike, page: bytes) -> SmallFile:
    return SmallFile(local_path(path), page, "a page", lambda old: b"speechpack</title>" in _head(old, 1 << 16))


def picture_file(path: PathLike, picture: bytes) -> SmallFile:
    return SmallFile(local_path(path), picture, "a plot", lambda old: _head(old, 3) == picture[:3])


def sound_file(path: PathLike, samples: Array, rate: int) -> SmallFile:
    def names_us(old: Path) -> bool:
        """A recording cannot be made again, so being a WAV file is not enough."""
        with old.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 64))
            return b"speechpack" in file.read().partition(b"INFOISFT")[2]

    return SmallFile(local_path(path), wav_bytes(samples, rate, software=BLANK_MARK), "a sound file", names_us)


def flagged_file(path: PathLike, bundle: BundleReader, findings: list[Finding]) -> SmallFile:
    """Ids for ``--exclude``, with those that it left out of this bundle.

    A clip that a reviewer has kept is not listed, nor is the first of those with the same audio for that alone.
    """
    ledger = bundle.ledger()
    indices = (finding.position for finding in findings if finding.position is not None and not finding.is_original)
    reviewed = ledger.reviewed_ids()
    flagged = [id.encode() for index in dict.fromkeys(indices) if (id := bundle[index].id) not in reviewed]
    excluded = [entry.id.encode() for entry in ledger.skipped if entry.reason == "excluded"]

    def was_applied(old: bytes) -> bool:
        """The list has no room for a mark. The ledger is its index, once it was given to ``--exclude``."""
        return set(old.splitlines()) <= set(excluded)

    def names_a_few_clips(old: Path) -> bool:
        """A corpus's own list names most of them."""
        lines = set(_head(old, 1 << 28).splitlines()) - {*flagged, *excluded}
        return len(lines) <= 2 * len(lines.intersection(id.encode() for id in bundle.ids)) <= len(bundle)

    data = b"".join(id + b"\n" for id in [*flagged, *excluded])
    return SmallFile(local_path(path), data, "a list of ids", names_a_few_clips, was_applied)
