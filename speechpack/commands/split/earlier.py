"""The parts that an earlier split left in the output folder."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from speechpack.bundle.guarding import check_output
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import INDEX, indexed_files
from speechpack.bundle.verifying import is_unmodified
from speechpack.core.errors import BundleError
from speechpack.core.ledger import WHOLE_CORPUS, Entry
from speechpack.storage.publishing import refuse_existing


class EarlierParts:
    """A part is one whose header has its name. One that the user renamed or changed belongs to the user."""

    def __init__(self, folder: Path, source: BundleReader) -> None:
        self._source = source
        self.unmodified: list[Path] = []
        self.modified: list[Path] = []
        self.files: list[Path] = []
        """The files of the unmodified parts, which the new split removes."""
        for path in sorted(folder.iterdir()):
            name = path.name if path.is_dir() else path.name.removesuffix(".h5")
            if path.is_symlink() or not (path.is_dir() or path.suffix == ".h5"):
                continue
            with suppress(BundleError), BundleReader([path]) as found:
                if found.header and found.header.part == name:
                    self._add(path, found)
        for path in self.files:
            source.refuse_as_output(path)

    def _add(self, path: Path, part: BundleReader) -> None:
        if is_unmodified(part):
            self.unmodified.append(path)
            self.files += indexed_files(path) if path.is_dir() else [path]
        else:
            self.modified.append(path)

    def check_outputs(self, paths: Iterable[Path], *, sharded: bool, force: bool) -> None:
        for path in paths:
            self._source.refuse_as_output(path)
            if path in self.modified and not force:
                raise refuse_existing(path, "was changed after `split` wrote it")
            check_output(path, sharded=sharded, force=force or path in self.unmodified)

    def removed(self, replaced: Collection[Path]) -> list[Path]:
        """The parts that are gone. A folder that stays because it holds other files is named by its index."""
        return [path / INDEX if path.is_dir() else path for path in self.unmodified if path not in replaced]

    def warnings(self, replaced: Collection[Path]) -> list[Entry]:
        detail = "is a changed part of an earlier split, so it was kept; it may share utterances with the new parts"
        return [
            Entry(WHOLE_CORPUS, "earlier_part", f"{path} {detail}") for path in self.modified if path not in replaced
        ]
