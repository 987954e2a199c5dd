"""The files that ``inspect`` writes, each with the way in which an earlier one is recognised."""

from pathlib import Path

from speechpack.api.sound import WAV_SIGNATURE, wav_bytes
from speechpack.bundle.outputs import SmallFile
from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect.findings import Finding
from speechpack.core.arrays import Array
from speechpack.core.errors import some
from speechpack.corpus.corrections import REVIEWED
from speechpack.storage.files import PathLike, local_path

_PAGE_MARK = "· speechpack</title>".encode()
_HEAD_BYTES = 1 << 16


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def page_file(path: PathLike, page: bytes) -> SmallFile:
    return SmallFile(local_path(path), page, "a page", lambda old: _PAGE_MARK in _head(old))


def picture_file(path: PathLike, picture: bytes) -> SmallFile:
    def is_plot(old: Path) -> bool:
        if b"matplotlib" in picture.lower():
            return b"matplotlib" in old.read_bytes().lower()
        return _head(old)[:4] == picture[:4]  # this format has no place for its maker's name

    return SmallFile(local_path(path), picture, "a plot", is_plot)


def sound_file(path: PathLike, samples: Array, rate: int) -> SmallFile:
    """A WAV file that ends with the name of its software, to tell it from a recording."""
    wav = wav_bytes(samples, rate, is_signed=True)
    return SmallFile(local_path(path), wav, "a sound file", lambda old: old.read_bytes().endswith(WAV_SIGNATURE))


def flagged_file(path: PathLike, bundle: BundleReader, findings: list[Finding], notes: list[str]) -> SmallFile:
    """Ids for ``--exclude``, with those that it left out of this bundle.

    A clip that a reviewer has kept is not listed, nor is the first of those with the same audio for that alone.
    """
    ledger = bundle.ledger()
    indices = (finding.position for finding in findings if finding.position is not None and not finding.is_original)
    reviewed = {entry.id for entry in ledger.warnings if entry.reason in REVIEWED}
    flagged = [id for index in dict.fromkeys(indices) if (id := bundle[index].id) not in reviewed]
    excluded = [entry.id for entry in ledger.skipped if entry.reason == "excluded"]

    def is_flagged_list(old: Path) -> bool:
        """It names a few of the bundle's clips, beside the excluded ones. A corpus's list names most."""
        lines = set(old.read_text(encoding="utf-8", errors="replace").splitlines()) - {*excluded}
        if gone := sorted(lines.intersection(bundle.ids) - set(flagged)):
            notes.append(f"{old} listed {len(gone)} ids that are not flagged now, and no longer does: {some(gone, 20)}")
        if lines <= set(flagged) and len(lines) < len(bundle):
            return True
        packed = lines.intersection(bundle.ids)
        return len(lines) <= 2 * len(packed) <= len(bundle)

    text = "".join(f"{id}\n" for id in [*flagged, *excluded])
    return SmallFile(local_path(path), text.encode(), "a list of ids", is_flagged_list)
