"""The bundle that a run replaces: what it remembers, and the guards against losing any of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speechpack.bundle import schema, shards
from speechpack.bundle.checksums import added_objects, changed_objects, is_unmodified
from speechpack.bundle.columns import fixed_width
from speechpack.bundle.decisions import Decisions, decisions_in
from speechpack.bundle.differences import describe_changes
from speechpack.bundle.outputs import check_output, doubt_about
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.commands.prepare.reuse import open_donor
from speechpack.commands.prepare.sources import SOURCE_FACTS, read_facts
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError, SpeechpackError, option, some, with_remedies
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger
from speechpack.corpus.tree import audio_stem
from speechpack.storage.hdf import OpenFiles
from speechpack.storage.ownership import refuse_existing
from speechpack.storage.paths import quoted
from speechpack.streams.fingerprints import with_defaults
from speechpack.streams.recipe import Recipe, as_document

_LEAST_SHARE_KEPT = 0.9
_UNREADABLE = frozenset(
    {"missing_audio", "ambiguous_audio", "unreadable", "lfs_pointer", "not_audio", "empty", "missing_partner"}
    | {"bad_header", "truncated", "corrupt", "damaged_container", "worker_died"}
    | {"unsupported_command", "unsupported_source", "unsupported_format"}
)
_SPOILED = frozenset({"silent", "too_short", "not_finite"})
"""Other settings can cause these too."""
_KINDS_OF_SYMBOL = ("kind", "units", "tier")


class WouldReplace(SpeechpackError):
    """A run would replace a bundle by a much different one, and has no permission to."""

    def __init__(self, path: Path, why: str, lost: int | None = None, kept: int = 0) -> None:
        super().__init__(
            f"{path} {why}. To replace it and compute only what changed, add --reuse {quoted(str(path))}; "
            "--force computes everything again. Or choose another output"
        )
        self.why, self.lost, self.kept = why, lost, kept
        with_remedies(self, ["--reuse", str(path)])


@dataclass(frozen=True)
class PreviousOutput:
    bundle: BundleReader
    path: Path
    is_named: bool
    """Whether ``--reuse`` names it, which permits replacing it."""
    is_forced: bool
    damaged: Collection[str] = ()
    """Its datasets that are not as they were written, rows aside. Only ``force`` replaces a bundle that has any."""

    @classmethod
    def open(cls, output: Path, *, sharded: bool, force: bool, is_named: bool) -> "PreviousOutput | None":
        """Open what is at ``output``. Without ``force`` or ``is_named``, it must be ``prepare``'s own, unmodified."""
        has_bundle = (output / shards.INDEX if sharded else output).is_file()
        check_output(output, sharded=sharded, force=force or has_bundle)
        if not has_bundle:
            return None
        try:
            bundle = open_donor(output, OpenFiles()) if is_named or force else _open_own(output)
        except BundleError as error:
            if not force:
                raise refuse_existing(output, "exists, and is not a readable bundle") from error
            return cls._damaged(output)
        made = (bundle.recipe or {}).get("streams", ())
        if not force and (added := [name for name in bundle.streams if name not in made]):
            raise refuse_existing(output, f"has streams that no recipe made, and they would be lost ({some(added)})")
        if is_named and not force and (added := [name for file in bundle.files for name in added_objects(file)]):
            raise refuse_existing(output, f"holds what another program added, and that would be lost ({some(added)})")
        return cls(bundle, output, is_named, force)

    @classmethod
    def _damaged(cls, output: Path) -> "PreviousOutput | None":
        """What it remembers may still be whole."""
        with suppress(BundleError), ExitStack() as stack:
            bundle = stack.enter_context(BundleReader.open([output]))
            previous = cls(bundle, output, False, True, changed_objects(bundle.files[0]) or [schema.UTTERANCES])
            stack.pop_all()
            return previous
        return None

    @property
    def gives_rows(self) -> bool:
        return self.is_named or not self.is_forced

    @property
    def has_history(self) -> bool:
        """Whether it is an earlier state of some corpus. A part of a split, or another tool's file, is not."""
        return bool(self.bundle.header and not self.bundle.header.part)

    def decisions(self) -> Decisions:
        if schema.RECORD in self.damaged:
            raise SpeechpackError(
                f"the decisions that {self.path} keeps are damaged; restore it from a copy, or add "
                f"{option('forget', True)} and give them again"
            )
        first, *_, last = self.bundle.files * 2  # of a folder of shards, either may be lost
        file = last if last.record() and not first.record() else first
        return Decisions() if schema.LEDGER in self.damaged and not file.record() else decisions_in(file)

    def check_recipe(self, recipe: Recipe) -> None:
        if self.is_named or self.is_forced:
            return
        if changed := describe_changes(with_defaults(self.bundle.recipe or {}), recipe.document()):
            raise WouldReplace(self.path, f"was made with another recipe ({changed})")

    def check_share_kept(self, ids: Collection[str], found_again: Callable[[], list[int]]) -> None:
        """``ids`` are packed or left out on purpose. ``found_again`` gives the utterances that have other ids now."""
        if self.is_named or self.is_forced:
            return
        is_kept = np.isin(self.bundle.tags, fixed_width(ids))
        if is_kept.mean() < _LEAST_SHARE_KEPT:
            is_kept[found_again()] = True
        if is_kept.mean() < _LEAST_SHARE_KEPT:
            count, kept = len(is_kept), int(is_kept.sum())
            why = f"holds {count} utterances, of which this run would lose {count - kept}"
            raise WouldReplace(self.path, why, count - kept, kept)

    def positions_of(self, identities: Array) -> list[int]:
        """Its utterances that were made from these sources. Of copies, it is all or none."""
        facts = read_facts(self.bundle, np.dtype(list(SOURCE_FACTS.items())))
        if facts is None:
            return []
        left, held = Counter(identities[list(SOURCE_FACTS)].tolist()), facts.tolist()
        enough = {source for source, count in Counter(held).items() if left[source] >= count}
        return [position for position, source in enumerate(held) if source in enough]

    def out_of_reach(self, ledger: Ledger, packed: Collection[str], recipe: Recipe) -> dict[int, Entry]:
        """Its utterances that are still listed but whose audio cannot be read, each with the entry that says why."""
        bundle, stored = self.bundle, with_defaults(self.bundle.recipe or {})
        reasons = _UNREADABLE | _SPOILED if stored["audio"] == as_document(recipe.audio) else _UNREADABLE
        faults = {entry.id: entry for entry in ledger.skipped if entry.reason in reasons}
        if not faults:
            return {}
        # A row whose audio is gone may get another id than it had, and one entry may stand for a whole archive.
        old_faults = {entry.id for entry in bundle.ledger().skipped}
        new = (entry for id, entry in faults.items() if id not in old_faults and bundle.find(id) is None)
        by_name = {audio_stem(entry.id.partition(":")[0]): entry for entry in new}
        present, skipped, sources = set(packed), {entry.id for entry in ledger.skipped}, bundle.texts("source")
        found = {}
        for index, id in enumerate(bundle.ids):
            if id in faults and id not in present:
                found[index] = faults[id]
            elif id not in present and id not in skipped and sources:
                for name in by_name.keys() & map(audio_stem, sources[index].split("/")):
                    found[index] = by_name[name]
        return found

    def refusal_to_lose(self, lost: Mapping[int, Entry]) -> str:
        shown = (f"{self.bundle.ids[index]!r} ({entry.reason}: {entry.detail})" for index, entry in lost.items())
        return (
            f"{self.path} was not changed: it holds {len(lost)} utterances whose audio is now missing or unreadable, "
            f"and may be their only copy: {some(shown, 3)}. Restore the audio. To let them go, take them off the "
            f"corpus's list, or give their ids to {option('exclude')}"
        )

    def known_symbols(self, recipe: Recipe) -> dict[str, StreamInfo]:
        """Its streams whose tables the new ones continue."""
        if any(name == schema.HEADER or "labels" in name or name.endswith("/model") for name in self.damaged):
            return {}
        stored, known = with_defaults(self.bundle.recipe or {})["streams"], {}
        for name, new in recipe.document()["streams"].items():
            if name not in self.bundle.streams or name in self.bundle.replaced or not (old := stored.get(name)):
                continue
            if new.get("symbols") or new.get("model") or not self.bundle.streams[name].labels:
                continue
            if old.get("symbols") or old.get("model"):  # such a table belongs to the settings that it came with
                keys = [key for key in new if key not in ("symbols", "model")]
            else:
                keys = [*_KINDS_OF_SYMBOL, *(["vocab_size"] if new.get("units") == "subwords" else [])]
            if all(old.get(key) == new.get(key) for key in keys):
                known[name] = self.bundle.streams[name]
        return known

    def is_intact(self) -> bool:
        if not self.is_named:
            return True  # it was checked when it was opened
        return self.bundle.paths == [self.path.absolute()] and is_unmodified(self.bundle)

    def renumbered(self, streams: Mapping[str, StreamInfo]) -> Iterator[Entry]:
        """Warn of symbols to which a new table gives other ids, since a model trained on the old would misread them."""
        for name in filter(self.bundle.streams.__contains__, streams):
            ids = {label: number for number, label in enumerate(streams[name].labels or ())}
            old = self.bundle.streams[name].labels or ()
            if moved := [label for number, label in enumerate(old) if ids.get(label, number) != number]:
                detail = f"{len(moved)} symbols of stream {name!r} have new ids, such as {moved[0]!r}"
                yield Entry(WHOLE_CORPUS, "vocabulary_changed", f"{detail}, so a model of the old ones misreads them")


def _open_own(output: Path) -> BundleReader:
    bundle = BundleReader.open([output])
    if doubt := doubt_about(bundle, "prepare"):
        bundle.close()
        raise refuse_existing(output, doubt)
    return bundle
