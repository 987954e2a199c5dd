"""The parts that an earlier split left in the folder: which may be replaced, and what they remember."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechpack.bundle.clips import clips_of
from speechpack.bundle.decisions import decisions_shown_by, read_record
from speechpack.bundle.outputs import check_output, doubt_about
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.shards import INDEX, indexed_files
from speechpack.commands.split.grouping import Grouping
from speechpack.commands.split.memory import SplitRecord, with_words
from speechpack.core.errors import BundleError, SpeechpackError, some
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger


def parts_in(folder: Path) -> Iterator[tuple[Path, BundleReader]]:
    """Each is open until the next comes. A part is one whose header has its name, so not one that was renamed."""
    for path in sorted(folder.iterdir()):
        name = path.name if path.is_dir() else path.name.removesuffix(".h5")
        if path.is_dir() or path.suffix == ".h5":
            try:
                found = BundleReader.open([path])
            except BundleError:
                continue
            with found:
                if found.header and found.header.part == name:
                    yield path, found


_NO_WHOLE_PART = "already exists, and is no whole part of a split (a file of it may be missing or damaged)"


class EarlierParts:
    """One that the user changed or linked to belongs to the user, and still remembers its utterances."""

    def __init__(self, folder: Path, source: BundleReader, *, forget: bool) -> None:
        self._source = source
        self.unmodified: list[Path] = []
        self.modified: dict[Path, str] = {}
        """With the reason why each is not ours."""
        self.files: list[Path] = []
        """The files of the unmodified parts, which the new split removes."""
        for path, part in parts_in(folder):
            with suppress(BundleError):
                if not path.is_symlink():
                    self._add(path, part)
        for path in self.files:
            source.refuse_as_output(path)
        self.options: dict[str, Any] = {}
        self.record = SplitRecord()
        self.streams: Mapping[str, StreamInfo] = {}
        self.excluded: list[str] = []
        """The ids that a split without a record excluded."""
        self.lost: list[str] = []
        """The training parts that cannot be read. Only their own files list their members."""
        if not forget:
            self._recall(folder)

    def _add(self, path: Path, part: BundleReader) -> None:
        if doubt := doubt_about(part, "split"):
            self.modified[path] = doubt
        else:
            self.unmodified.append(path)
            self.files += indexed_files(path) if path.is_dir() else [path]

    def _recall(self, folder: Path) -> None:
        """Every part has the record. A changed one may be left from a split before the last, so it counts least."""
        self._refuse_parts_of_other_runs(folder)
        has_record = False
        for path, part in parts_in(folder):
            with suppress(BundleError):
                if part.header and part.header.made_with and (path in self.unmodified or not has_record):
                    self.record = read_record(part.files[0], SplitRecord) or SplitRecord()
                    self.options, self.streams, has_record = part.header.made_with["options"], part.streams, True
        if not has_record:
            self._recall_from_contents(folder)
        read = set()
        for _, part in parts_in(folder):
            name = str(part.header and part.header.part)
            with suppress(BundleError):
                if name in self.record.training or not has_record:
                    clips = with_words(clips_of(part), self.record.listed_words)
                    self.record.members[name] = [*clips, *self.record.members.get(name, ())]
                    read.add(name)
                for key in self.options.get("by", ()):
                    groups = dict.fromkeys(filter(None, Grouping(part).digests(key)), name)
                    self.record.groups[key] = self.record.groups.get(key, {}) | groups
        self.lost = [name for name in self.record.training if name not in read]

    def _refuse_parts_of_other_runs(self, folder: Path) -> None:
        names = {part.files[0].record(): path.name for path, part in parts_in(folder) if path in self.unmodified}
        if len(names) > 1:
            raise SpeechpackError(
                f"in {folder}, {some(names.values())} are from different runs of `split`, so utterances could change "
                "their part; remove what is out of date, or restore the whole folder from one copy"
            )

    def _recall_from_contents(self, folder: Path) -> None:
        """Parts of 0.2.0 have no record. Their ledger shows what was left out, and their speakers may be apart."""
        speakers: list[set[str]] = []
        for _, part in parts_in(folder):
            with suppress(BundleError):
                speakers.append(set(part.texts("speaker") or ()) - {""})
                own = [entry for entry in part.ledger().skipped if entry.detail.startswith("it ")]  # not prepare's
                shown = decisions_shown_by(Ledger(own))
                self.excluded, self.options = [decision.id for decision in shown.clips], {"where": shown.where}
        if len(speakers) > 1 and all(speakers) and sum(map(len, speakers)) == len(set().union(*speakers)):
            self.options["by"] = ["speaker"]

    def check_outputs(self, paths: Iterable[Path], *, sharded: bool, force: bool) -> None:
        for path in paths:
            self._source.refuse_as_output(path)
            doubt = None if path in self.unmodified else self.modified.get(path, _NO_WHOLE_PART)
            check_output(path, sharded=sharded, force=force, doubt=doubt)

    def removed(self, replaced: Collection[Path]) -> list[Path]:
        """The parts that are gone. A folder that stays because it holds other files is named by its index."""
        return [path / INDEX if path.is_dir() else path for path in self.unmodified if path not in replaced]

    def warnings(self, replaced: Collection[Path]) -> list[Entry]:
        detail = "is a changed part of an earlier split, so it was kept; it may share utterances with the new parts"
        found = [f"{path} {detail}" for path in self.modified if path not in replaced]
        if self.lost:
            found.append(f"{some(self.lost)} was missing or damaged, so all that may have been in it stays in training")
        warnings = [Entry(WHOLE_CORPUS, "earlier_part", own) for own in found]
        if self.excluded:
            by_id = f"the earlier release knew the {len(self.excluded)} clips that this split excluded only by id"
            advice = "if clips were renumbered since that split, check them"
            warnings.append(Entry(WHOLE_CORPUS, "decided_by_id", f"{by_id}: {some(self.excluded)}; {advice}"))
        return warnings
