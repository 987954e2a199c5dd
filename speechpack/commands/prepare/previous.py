"""The bundle that a run replaces: what it remembers, and the guards against losing any of it."""

import mmap
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from speechpack.api.made_with import made_with
from speechpack.audio.names import audio_stem
from speechpack.bundle import schema, shards
from speechpack.bundle.checksums import added_objects, changed_objects, is_unmodified
from speechpack.bundle.decisions import Decisions, SymbolTable, decisions_in
from speechpack.bundle.differences import describe_changes
from speechpack.bundle.files import BundleFile
from speechpack.bundle.index import listed_id_ranges
from speechpack.bundle.outputs import check_output, doubt_about, recorded_shards
from speechpack.bundle.places import CORPUS, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.commands.prepare.reuse import open_donor
from speechpack.commands.prepare.sources import SOURCE_FACTS, read_facts
from speechpack.commands.prepare.stamps import Stamps
from speechpack.core.arrays import Array
from speechpack.core.columns import are_among
from speechpack.core.errors import BundleError, SpeechpackError, option, some, with_remedies
from speechpack.core.ledger import Entry, Ledger
from speechpack.corpus.manifest import Manifest
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.hdf import OpenFiles, decoded
from speechpack.storage.ownership import refuse_existing
from speechpack.storage.paths import quoted
from speechpack.streams.fingerprints import with_defaults
from speechpack.streams.recipe import Recipe, as_document
from speechpack.text.settings import COLUMN

_LEAST_SHARE_KEPT = 0.9
_UNREADABLE = frozenset(
    {"missing_audio", "ambiguous_audio", "unreadable", "lfs_pointer", "not_audio", "empty", "missing_partner"}
    | {"bad_header", "truncated", "corrupt", "damaged_container", "worker_died", "bad_segment", "bad_channel"}
    | {"unsupported_command", "unsupported_source", "unsupported_format"}
)
_SPOILED = frozenset({"silent", "too_short", "not_finite"})
"""Other settings can cause these too."""
_RECORD_START = b'{"clips":[{"id":'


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
    vouched: Collection[Path] = ()
    """Its files that are as the run that wrote them left them."""

    @classmethod
    def open(
        cls, output: Path, stamps: Stamps, *, sharded: bool, force: bool, is_named: bool
    ) -> "PreviousOutput | None":
        """Open what is at ``output``. Without ``force`` or ``is_named``, it must be ``prepare``'s own, unmodified."""
        has_bundle = (output / shards.INDEX).is_file() or bool(recorded_shards(output)) if sharded else output.is_file()
        check_output(output, sharded=sharded, force=force or has_bundle)
        if not has_bundle:
            return None
        vouched = stamps.vouched(path.absolute() for path in (shards.indexed_files(output) if sharded else [output]))
        if sharded and (output / shards.INDEX).absolute() not in vouched:  # it may list other shards than these
            vouched.clear()
        try:
            bundle = open_donor(output, OpenFiles()) if is_named or force else _open_own(output, vouched)
        except BundleError as error:
            if force:
                return cls._damaged(output)
            with suppress(BundleError), open_donor(output, OpenFiles()):
                raise WouldReplace(output, "has missing or damaged files", lost=0) from error
            raise refuse_existing(output, "exists, and is not a readable bundle") from error
        made = (bundle.recipe or {}).get("streams", ())
        if not force and (added := [name for name in bundle.streams if name not in made]):
            raise refuse_existing(output, f"has streams that no recipe made, and they would be lost ({some(added)})")
        if is_named and not force and (added := [name for file in bundle.files for name in added_objects(file)]):
            raise refuse_existing(output, f"holds what another program added, and that would be lost ({some(added)})")
        return cls(bundle, output, is_named, force, vouched=vouched)

    @classmethod
    def _damaged(cls, output: Path) -> "PreviousOutput | None":
        """What it remembers may still be whole."""
        with suppress(BundleError), ExitStack() as stack:
            bundle = stack.enter_context(BundleReader.open([output]))
            first, *_ = (file.opened() for file in bundle.files)
            previous = cls(bundle, output, False, True, changed_objects(first) or [schema.UTTERANCES])
            stack.pop_all()
            return previous
        return None

    @property
    def gives_rows(self) -> bool:
        return self.is_named or not self.is_forced

    @property
    def is_whole(self) -> bool:
        """Whether it opened with all its files, and with any index."""
        return self.bundle.paths == [self.path.absolute()]

    @property
    def has_history(self) -> bool:
        """Whether it is an earlier state of some corpus. A part of a split, or another tool's file, is not."""
        return bool(self.bundle.header and not self.bundle.header.part)

    def decisions(self) -> Decisions:
        if schema.RECORD in self.damaged:
            raise _damaged_decisions(self.path)
        first, *_, last = self.bundle.files * 2  # of a folder of shards, either may be lost
        file = last if last.record() and not first.record() else first
        if self.path.is_dir() and not file.record():
            ends = {shards.shard_name(0), *(path.name for path in shards.indexed_files(self.path)[-1:])}
            if ends.isdisjoint(own.hdf.absolute_path.name for own in (first, last)):
                raise _damaged_decisions(self.path)
        if self.path.is_dir() and not self.is_whole:
            _refuse_shards_of_other_runs(self.path, file)
        return Decisions() if schema.LEDGER in self.damaged and not file.record() else decisions_in(file)

    def refuse_losing_text(self, lost_streams: Collection[str], corpus: list[str]) -> None:
        """``lost_streams`` are those that the recipe has, and that the corpus at this place has no transcripts for."""
        is_meant = self.is_forced and places_of(self.bundle.leading_files[0]).get(CORPUS) != corpus
        if not is_meant and (lost := [name for name in lost_streams if name in self.bundle.streams]):
            raise SpeechpackError(
                f"{self.path} was not changed: it has transcripts, and none are found in the corpus now. Restore "
                f"them. To go on without, give {option('overrides', [f'streams.{name}=null' for name in lost])}"
            )

    def check_recipe(self, recipe: Recipe, asked: Recipe) -> None:
        """``recipe`` is what has become of the one that was ``asked`` for, to suit the corpus."""
        if self.is_named or self.is_forced:
            return
        made = made_with(self.bundle.leading_files[0])
        if made and made.options["recipe"] == recipe.document():  # as when a corpus has gained its transcripts
            return
        has_languages = any(getattr(stream, "language", None) == COLUMN for stream in recipe.streams.values())
        if made and has_languages and made.options["recipe"] == asked.document():  # or a second language
            return
        if changed := describe_changes(with_defaults(self.bundle.recipe or {}), recipe.document()):
            raise WouldReplace(self.path, f"was made with another recipe ({changed})")

    def check_share_kept(self, ids: Array, found_again: Callable[[], list[int]]) -> None:
        """``ids`` are packed or left out on purpose. ``found_again`` gives the utterances that have other ids now."""
        if self.is_named or self.is_forced:
            return
        is_kept = are_among(self.bundle.tags, ids)
        if is_kept.mean() < _LEAST_SHARE_KEPT:
            is_kept[found_again()] = True
        if is_kept.mean() < _LEAST_SHARE_KEPT:
            count, kept = len(is_kept), int(is_kept.sum())
            unless = "unless they have new ids and lie in changed files"
            why = f"holds {count} utterances, of which this run would lose {count - kept}, {unless}"
            raise WouldReplace(self.path, why, count - kept, kept)

    def positions_of(self, identities: Array) -> list[int]:
        """Its utterances that were made from these sources. Of copies, it is all or none."""
        facts = read_facts(self.bundle.files, np.dtype(list(SOURCE_FACTS.items())))
        if facts is None:
            return []
        left, held = Counter(identities[list(SOURCE_FACTS)].tolist()), facts.tolist()
        enough = {source for source, count in Counter(held).items() if left[source] >= count}
        return [position for position, source in enumerate(held) if source in enough]

    def out_of_reach(
        self, ledger: Ledger, listed: Iterable[ListedUtterance], packed: Manifest, recipe: Recipe
    ) -> dict[int, Entry]:
        """Its utterances that are still listed but whose audio cannot be read, each with the entry that says why."""
        bundle, stored = self.bundle, with_defaults(self.bundle.recipe or {})
        reasons = _UNREADABLE | _SPOILED if stored["audio"] == as_document(recipe.audio) else _UNREADABLE
        faults = {entry.id: entry for entry in ledger.skipped if entry.reason in reasons}
        if not faults:
            return {}
        # A row whose audio is gone may have another id than it had, and one entry may stand for a whole container.
        old_faults = {entry.id for entry in bundle.ledger().skipped}
        new = {id: entry for id, entry in faults.items() if id not in old_faults}
        by_name = {_name_of_lost(entry): entry for id, entry in new.items() if bundle.find(id) is None}
        by_text = {own.transcript: new[own.id] for own in listed if own.id in new and own.transcript}
        present, skipped = (
            dict(zip(packed.ids, packed.transcripts, strict=True)),
            {entry.id for entry in ledger.skipped},
        )
        sources, texts = bundle.texts("source"), bundle.texts("transcript") if by_text else None
        found: dict[int, Entry] = {}
        for index, id in enumerate(bundle.ids):
            if id in skipped and id not in present:
                found |= {index: faults[id]} if id in faults else {}
            elif texts and (text := texts[index]) in by_text and present.get(id) != text:
                found[index] = by_text[text]
            elif id not in present and sources:
                for name in by_name.keys() & map(audio_stem, sources[index].split("/")):
                    found[index] = by_name[name]
        return found

    def held_from(self, shards: Collection[str]) -> dict[int, Entry]:
        """Its utterances that came from shards which are missing now."""
        found = {}
        for index, source in enumerate(self.bundle.texts("source") or () if shards else ()):
            if shard := next(filter(shards.__contains__, accumulate(source.split("/"), "{}/{}".format)), None):
                found[index] = Entry(shard, "missing_shards", f"{shard} is gone; --allow missing_shards lets it go")
        return found

    def refusal_to_lose(self, lost: Mapping[int, Entry]) -> str:
        shown = (f"{self.bundle.ids[index]!r} ({entry.reason}: {entry.detail})" for index, entry in lost.items())
        return (
            f"{self.path} was not changed: it holds {len(lost)} utterances whose audio is now missing or unreadable, "
            f"and may be their only copy: {some(shown, 3)}. Restore the audio. To let them go, take them off the "
            f"corpus's list, or give their ids to {option('exclude')}"
        )

    def symbol_tables(self) -> list[SymbolTable]:
        """Those of the streams that its recipe made."""
        if any(name == schema.HEADER or "labels" in name or name.endswith("/model") for name in self.damaged):
            return []
        made = with_defaults(self.bundle.recipe or {})["streams"]
        return [
            SymbolTable(name, made[name], stream.labels, stream.model)
            for name, stream in self.bundle.streams.items()
            if name in made and name not in self.bundle.replaced and stream.labels and "symbolic" in stream.traits
        ]

    def is_intact(self, file: BundleFile) -> bool:
        """One that is not named was checked when it was opened."""
        return not self.is_named or file.hdf.absolute_path in self.vouched or is_unmodified(file)

    def id_ranges(self) -> list[tuple[str, str]]:
        """The first and the last id of each of its files."""
        return [(decoded(file.tags[:1])[0], decoded(file.tags[-1:])[0]) for file in self.bundle.files]

    def boundaries(self) -> tuple[list[tuple[str, str]], bool]:
        """The same with any lost shards that its index still knows, and whether that is all of them."""
        if not self.is_whole:
            with suppress(BundleError):
                return listed_id_ranges(self.path), True
        return self.id_ranges(), self.is_whole


def refuse_losing_decisions(path: Path) -> str:
    """For an output that does not open, whose bytes may still show a record. Returns a note if they do not."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.rfind(_RECORD_START) >= 0:
            raise _damaged_decisions(path)
    return f"{path} could not be read, so any decisions and symbols' ids that it kept are not in the new bundle"


def note_decisions_left_behind(donor: BundleReader) -> list[str]:
    """For a new bundle that reuses the rows of another."""
    with suppress(BundleError):
        if decisions_in(donor.leading_files[0]).clips:
            return [f"{donor.name} gives rows, and not its decisions; to keep those, write to a copy of it"]
    return []


def _refuse_shards_of_other_runs(folder: Path, recalled: BundleFile) -> None:
    """Such as after some files came back from a backup. Nothing shows which decisions are the later ones."""
    name, record, others = recalled.hdf.absolute_path.name, recalled.record(), []
    for path in recorded_shards(folder):
        with suppress(BundleError), open_donor(path, OpenFiles()) as shard:
            if shard.files[0].record() not in (None, record):
                others.append(path.name)
    entries = shards.read_index(folder).entries if shards.indexed_files(folder) else []
    if entries and (name, shards.checksum_of(recalled.hdf)) not in {(own.file, own.checksum) for own in entries}:
        others.append(shards.INDEX)
    if others:
        raise SpeechpackError(
            f"in {folder}, {name} is from another run than {some(others)}, so decisions could be lost; remove what is "
            "out of date, or restore the whole folder from one copy"
        )


def _damaged_decisions(path: Path) -> SpeechpackError:
    afresh = f"run its `prepare` command with {option('forget', True)} and {option('force', True)}"
    advice = f"restore it from a copy, or {afresh}, and give again any that it had"
    return SpeechpackError(f"{path} is damaged where it keeps its decisions, so they cannot be read; {advice}")


def _name_of_lost(entry: Entry) -> str:
    """That of the file which an entry is about."""
    name = entry.detail if entry.reason == "damaged_container" else entry.id
    return audio_stem(name.partition(":")[0])


def _open_own(output: Path, vouched: Collection[Path]) -> BundleReader:
    bundle = BundleReader.open([output])
    if doubt := doubt_about(bundle, "prepare", vouched=vouched):
        bundle.close()
        raise refuse_existing(output, doubt)
    return bundle
