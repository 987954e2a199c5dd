"""All that is decided before decoding: headers, vocabularies, partners and shard boundaries."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from msgspec.structs import replace as replace_settings

from speechpack.audio.clip import resampled_length
from speechpack.bundle.decisions import SymbolTable
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.shards import BYTES_PER_UTTERANCE
from speechpack.bundle.stores import usual_bytes_per_second
from speechpack.commands.prepare.batch import Batch
from speechpack.commands.prepare.pool import Pool
from speechpack.commands.prepare.sources import Headers, count_seconds, identify_all, identity_dtype, read_headers
from speechpack.commands.prepare.stamps import Stamps
from speechpack.core.arrays import Array, spans
from speechpack.core.columns import Texts
from speechpack.core.errors import Fault, UsageError, attempt_each, hint
from speechpack.core.ledger import WHOLE_CORPUS, Entry
from speechpack.core.terminal import Advance, show_progress
from speechpack.core.where import Condition
from speechpack.corpus.endings import Partners
from speechpack.corpus.listing import Listing, as_row
from speechpack.corpus.manifest import Manifest, Sounds
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.times import contradicts
from speechpack.corpus.tree import Tree
from speechpack.storage.files import Damaged, PathLike
from speechpack.storage.locations import Location
from speechpack.storage.members import Member
from speechpack.streams.extractor import Extractor
from speechpack.streams.kind import LabelInputs, Labeller, StoredStream
from speechpack.streams.kinds import kind_of
from speechpack.streams.kinds.text import fit_language, source_texts
from speechpack.streams.recipe import Recipe
from speechpack.text.lost_letters import has_lost_letters, is_garbled, with_lost_endings
from speechpack.text.settings import Text

_BATCH_SECONDS = 300
_BATCH_UTTERANCES, _STAMPED_AT_ONCE = 256, 1024

AUDIO_INFO = np.dtype([("rate", "i4"), ("samples", "i8"), ("exact", "?"), ("source_s", "f8")])
"""From the headers: the source's rate, the samples at the recipe's rate, and whether decoding will give just that."""


@dataclass(frozen=True)
class ShardPlan:
    """The utterances of a corpus or of one shard, with a value for each in every sequence."""

    recipe: Recipe
    raw_rate: int | None
    manifest: Manifest
    audio_info: Array
    made_streams: Mapping[str, StreamInfo]
    partners: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each paired folder, each utterance's file there and whether that spans its whole recording."""
    labellers: Mapping[str, Labeller[Any]] = field(default_factory=dict)
    labels: Mapping[str, Texts] = field(default_factory=dict)
    """What the labellers have encoded."""
    reused_labels: Mapping[str, Array] = field(default_factory=dict)
    """For each stream of labels, whether an utterance's came from an earlier bundle."""
    known: Array = field(default_factory=lambda: np.zeros(0))
    """The records of ``Stamps.look_up``. Several plans share them."""
    rows: Array | None = None
    """Each utterance's place among those, once they were looked up."""
    most_samples: int | None = None
    """Above this, ``audio.length`` would cut off speech whose words stay in the labels."""

    @classmethod
    def of(cls, manifest: Manifest, recipe: Recipe, raw_rate: int | None) -> "ShardPlan":
        """A plan of which nothing is known yet."""
        return cls(recipe, raw_rate, manifest, np.zeros(len(manifest), AUDIO_INFO), {})

    def __len__(self) -> int:
        return len(self.manifest)

    @property
    def streams(self) -> dict[str, StreamInfo]:
        return {name: self.made_streams[name] for name in self.recipe.streams}

    def check_length(self, extractor: Extractor, samples: int) -> None:
        extractor.check_length(samples)
        if self.most_samples and samples > self.most_samples:
            rate = self.recipe.audio.sample_rate
            what = (
                f"audio.length would keep {self.most_samples / rate:g} s of {samples / rate:.2f} s, and all of its text"
            )
            raise Fault("cut_to_length", f"{what}; cut it with `segment`, or set filters.max_duration_s")

    def faults_of_lengths(self, extractor: Extractor, positions: Array, samples: Array) -> dict[int, Fault]:
        """What ``check_length`` finds in some utterances, whose lengths are given."""
        lengths = np.unique(samples).tolist()
        faults = dict(zip(lengths, attempt_each(partial(self.check_length, extractor), lengths), strict=True))
        is_faulty = np.isin(samples, [length for length, fault in faults.items() if fault])
        pairs = zip(positions[is_faulty].tolist(), samples[is_faulty].tolist(), strict=True)
        return {position: cast(Fault, faults[length]) for position, length in pairs}

    def take(self, positions: Array) -> "ShardPlan":
        if len(positions) == len(self):
            return self
        return replace(
            self,
            manifest=self.manifest.take(positions),
            audio_info=self.audio_info[positions],
            rows=None if self.rows is None else self.rows[positions],
            reused_labels={name: values[positions] for name, values in self.reused_labels.items()},
            partners=_taken(self.partners, positions),
            labels={name: own.take(positions) for name, own in self.labels.items()},
        )

    def alone(self) -> "ShardPlan":
        """With only its own records, to be sent to a worker."""
        return replace(self, known=self.known[self.rows], rows=np.arange(len(self)))

    def identities(self, positions: Array | slice = slice(None)) -> Array:
        """Those that are not known are zeros."""
        assert self.rows is not None
        dtype = identity_dtype(self.recipe)
        return np.asarray(self.known[self.rows[positions]][list(dtype.names or ())].astype(dtype))

    def note_identities(self, positions: Array, facts: Array) -> None:
        assert self.rows is not None
        for name in identity_dtype(self.recipe).names or ():
            self.known[name][self.rows[positions]] = facts[name]

    def identify(self, pool: Pool, advance: Advance = lambda count: None) -> None:
        """Take the digest of every source that lacks one. The workers report any fault later."""
        unknown = np.flatnonzero(self.known["source_rate"][self.rows] == 0)
        advance(len(self) - len(unknown))
        work = partial(identify_all, identity_dtype(self.recipe))
        for batch, found in pool.map_batches(work, self.batches(unknown, pool.jobs)):
            advance(len(batch))
            if not isinstance(found, Fault):
                self.note_identities(batch.positions, found)

    def looked_up(self, stamps: Stamps, pool: Pool) -> "ShardPlan":
        """With what earlier runs have found in those of its files that are unchanged."""
        everyone = np.arange(len(self), dtype=np.int32)
        unknown = replace(self, rows=None)
        batches = (unknown._batch(everyone[start:stop]) for start, stop in spans(len(self), _STAMPED_AT_ONCE))
        return replace(self, known=stamps.look_up(batches, len(self), pool), rows=everyone)

    def _batch(self, positions: Array) -> Batch:
        ids, sounds = self.manifest.ids.take(positions), self.manifest.sounds.take(positions)
        has_any = self.rows is not None and self.known["source_rate"][self.rows[positions]].any()
        identities = self.identities(positions) if has_any else None
        channel = self.recipe.audio.picked_channel
        return Batch(positions, ids, sounds, self.raw_rate, channel, _taken(self.partners, positions), identities)

    def batches(self, positions: Array, jobs: int) -> Iterator[Batch]:
        """Batches for workers, in the order of their containers. A recording's segments stay together."""
        sounds = self.manifest.sounds
        order = _in_reading_order(sounds, positions)
        ends_s = np.cumsum(self.audio_info["samples"][order] / self.recipe.audio.sample_rate)
        start = 0
        while start < len(order):
            start_s = ends_s[start - 1] if start else 0.0
            # Batches shrink towards the end, so that the workers finish together.
            share_s = (ends_s[-1] - start_s) / (2 * max(jobs, 1))
            if sounds.location(
                order[start]
            ).is_sequential:  # its row group is read from the start, so it gets most of one
                most_s, stop = share_s, _end_of_group(sounds, order, start)
            else:
                most_s, stop = min(_BATCH_SECONDS, share_s), start + _BATCH_UTTERANCES
            stop = min(int(np.searchsorted(ends_s, start_s + most_s, "right")) + 1, stop)
            while stop < len(order) and sounds.location(order[stop]) == sounds.location(order[stop - 1]):
                stop += 1
            yield self._batch(order[start:stop])
            start = stop


def _taken(columns: Mapping[str, Sequence[Any]], positions: Array) -> dict[str, list[Any]]:
    return {name: [values[n] for n in positions.tolist()] for name, values in columns.items()}


def _in_reading_order(sounds: Sounds, positions: Array) -> Array:
    if not sounds.starts[positions].any() and not any(sounds.inside[positions]):
        return positions
    chosen = sounds.take(positions)
    keys = [
        (*location.order, start) for location, start in zip(chosen.locations(), chosen.starts.tolist(), strict=True)
    ]
    return np.asarray(positions[sorted(range(len(keys)), key=keys.__getitem__)])


def _end_of_group(sounds: Sounds, order: Array, start: int) -> int:
    """Where the run of utterances ends that are in one row group."""
    group, most = sounds.location(order[start]).order[:-1], min(len(order), start + 8 * _BATCH_UTTERANCES)
    return next((n for n in range(start, most) if sounds.location(order[n]).order[:-1] != group), most)


def _faults_among(results: Iterable[object]) -> dict[int, Fault]:
    return {position: result for position, result in enumerate(results) if isinstance(result, Fault)}


def _without_faults(labels: Iterable[bytes | Fault], faults: dict[int, Fault]) -> Iterator[bytes]:
    """``faults`` gets those of utterances that have none yet."""
    for position, own in enumerate(labels):
        if isinstance(own, Fault):
            faults.setdefault(position, own)
        yield b"" if isinstance(own, Fault) else own


_TRANSCRIPTS = ("transcript", "raw_transcript")


def fit_to_corpus(recipe: Recipe, listing: Listing) -> Recipe:
    """Drop the text streams of a corpus with no transcripts, clean no text twice, and settle the language."""
    streams = dict(recipe.streams)
    for name, stream in recipe.streams.items():
        if not isinstance(stream, Text) or not listing.manifest:
            continue
        # Where only corrections give transcripts, the stream waits until all utterances have one.
        enough = all if not listing.has_transcripts and stream.source in _TRANSCRIPTS else any
        if enough(source_texts(listing.manifest, stream)):
            if listing.corpus.is_cleaned and (stream.steps != ("nfc",) or stream.units == "phonemes"):
                units = "characters" if stream.units == "phonemes" else stream.units
                streams[name] = replace_settings(stream, steps=(), units=units, language=stream.fixed_language)
                listing.corpus.note(f"the list is cleaned already, so stream {name!r} takes its text as it is")
            else:
                streams[name] = fit_language(name, stream, listing)
        elif stream.source in _TRANSCRIPTS:
            del streams[name]
            detail = f"the corpus has no transcripts, so it is packed without the stream {name!r}"
            listing.ledger.warn(WHOLE_CORPUS, "no_transcripts", detail)
        else:
            columns = ["transcript", "raw_transcript", *listing.manifest[0].extras()]
            raise UsageError(f"streams.{name}.source: no column {stream.source!r}; {hint(stream.source, columns)}")
    inputs = recipe.inputs if recipe.inputs in streams else recipe.main_stream()
    return replace_settings(recipe, streams=streams, inputs=inputs)


def open_folders(recipe: Recipe, given: Mapping[str, PathLike], root: str) -> dict[str, Tree]:
    """The folders that streams name: as given, or else of that name beside the corpus or at that path."""
    names = sorted({name for stream in recipe.streams.values() if (name := getattr(stream, "folder", None))})
    if unused := min(given.keys() - names, default=None):
        raise UsageError(f"--folder {unused}: no stream has `folder: {unused}`; {hint(unused, names)}")
    folders = {}
    for name in names:
        if os.path.isabs(name):
            raise UsageError(f"a bundle stores no absolute path: write `folder: NAME`, and give --folder NAME={name}")
        places = [given[name]] if name in given else [f"{root}/{name}", f"{root}/../{name}", name]
        if (place := next(filter(os.path.isdir, places), None)) is None:
            raise UsageError(f"the recipe's folder {name!r} is not at {places[0]}; give --folder {name}=DIR")
        folders[name] = Tree(os.fspath(place))
    return folders


class Planner:
    """Makes the plan for a corpus. Each step moves the utterances that cannot be packed to the ledger."""

    def __init__(self, listing: Listing, extractor: Extractor, raw_rate: int | None) -> None:
        self.listing, self.extractor = listing, extractor
        recipe = extractor.recipe
        has_words = any(isinstance(stream, Text) for stream in recipe.streams.values())
        most = recipe.audio.length if has_words and "cut_to_length" not in listing.doubts.allowed else None
        plan = ShardPlan.of(listing.manifest, recipe, raw_rate)
        self.plan = replace(plan, made_streams=extractor.streams, most_samples=most)
        self.header_warnings: list[Entry] = []
        """For a dry run. A real run gets them from its workers."""

    def _drop(self, faults: Mapping[int, Fault]) -> None:
        if faults:
            plan, positions = self.plan, np.array(sorted(faults))
            for position, utterance in zip(positions.tolist(), plan.manifest.rows(positions), strict=True):
                self.listing.ledger.skipped.append(self.listing.skip_entry(utterance, faults[position]))
            self.plan = plan.take(np.delete(np.arange(len(plan)), positions))

    def _drop_by(self, check: Callable[..., object], positions: Sequence[int], *columns: Iterable[object]) -> None:
        """Check some utterances, each with its values in any ``columns``."""
        results = attempt_each(check, self.plan.manifest.rows(np.array(positions, np.intp)), *columns)
        self._drop({positions[number]: fault for number, fault in _faults_among(results).items()})

    def check_letters(self) -> None:
        """Leave out the transcripts whose letters are spoiled, if a stream would turn them into labels."""
        if any(isinstance(stream, Text) and stream.units != "tokens" for stream in self.plan.recipe.streams.values()):
            texts = self.plan.manifest.transcripts
            spoiled = with_lost_endings(texts)
            spoiled.update(filter(has_lost_letters, texts))
            suspects = [position for position, text in enumerate(texts) if text in spoiled or is_garbled(text)]
            self._drop_by(partial(self._doubt_letters, spoiled), suspects)

    def _doubt_letters(self, spoiled: Collection[str], utterance: ListedUtterance) -> None:
        if utterance.transcript in spoiled:
            detail = (
                "letters of the transcript seem to have become '?'; save the list again from its original, as UTF-8"
            )
            self.listing.doubts.settle(utterance, "lost_letters", detail)
        else:
            detail = "the transcript looks like UTF-8 that was read in another encoding; restore it from its original"
            self.listing.doubts.settle(utterance, "garbled_text", detail)

    def read_headers(self, stamps: Stamps, pool: Pool, progress: bool) -> None:
        plan = self.plan = self.plan.looked_up(stamps, pool)
        unknown, faults = np.flatnonzero(plan.known["rate"] == 0), dict[int, Fault]()
        with show_progress("reading headers", len(unknown), shown=progress) as advance:
            for batch, headers in pool.map_batches(read_headers, plan.batches(unknown, pool.jobs)):
                advance(len(batch))
                if isinstance(headers, Fault):
                    faults[batch.positions.item()] = headers
                else:
                    faults |= headers.faults
                    self._note_headers(batch.positions, headers)
        for start, stop in spans(len(plan), 1 << 16):
            plan.audio_info[start:stop] = self._audio_info(
                plan.known[start:stop], plan.manifest.sounds.ends[start:stop]
            )
        final = np.flatnonzero(plan.audio_info["exact"])
        of_lengths = plan.faults_of_lengths(self.extractor, final, plan.audio_info["samples"][final])
        self._drop(of_lengths | self._faults_of_texts() | faults)

    def _note_headers(self, positions: Array, headers: Headers) -> None:
        for name, values in {"samples": headers.samples, "rate": headers.rates, "exact": headers.exact}.items():
            self.plan.known[name][positions] = values
        for position, notes in headers.notes.items():
            self.header_warnings += [Entry(self.plan.manifest.ids[position], *note) for note in notes]

    def _audio_info(self, headers: Array, segment_ends: Array) -> Array:
        info, rates = np.zeros(len(headers), AUDIO_INFO), np.maximum(headers["rate"], 1).astype(np.int64)
        info["rate"], info["exact"] = headers["rate"], headers["exact"] & self.extractor.chain.keeps_length
        info["samples"] = resampled_length(headers["samples"], rates, self.plan.recipe.audio.sample_rate)
        info["source_s"] = np.where(headers["exact"] | (segment_ends > 0), headers["samples"] / rates, np.nan)
        return info

    def _faults_of_texts(self) -> dict[int, Fault]:
        def check(text: str) -> None:
            if text:
                self.plan.recipe.filters.check(characters=len(text))

        return _faults_among(attempt_each(check, self.plan.manifest.transcripts if self.extractor.has_filters else ()))

    def check_durations(self, pool: Pool) -> None:
        """Compare those that the lists give with the files'. Where a header only estimates one, that is not enough."""
        plan = self.plan
        listed = np.flatnonzero(plan.manifest.listed_s)
        estimates = plan.audio_info["samples"][listed] / plan.recipe.audio.sample_rate
        differs = np.fromiter(map(contradicts, plan.manifest.listed_s[listed].tolist(), estimates.tolist()), bool)
        seconds = self._source_seconds(listed[differs], pool)

        def check(utterance: ListedUtterance, real: float | Fault) -> None:
            if utterance.listed_s and not isinstance(real, Fault) and contradicts(utterance.listed_s, real):
                what = f"its list says {utterance.listed_s:.2f} s, and the file lasts {real:.2f} s"
                detail = f"{what}; check that the text belongs to it, and correct the duration"
                self.listing.doubts.settle(utterance, "duration_mismatch", detail)

        self._drop_by(check, list(seconds), seconds.values())

    def _source_seconds(self, positions: Array, pool: Pool) -> dict[int, float | Fault]:
        """Files whose headers give only an estimate are decoded."""
        known = self.plan.audio_info["source_s"][positions]
        seconds: dict[int, float | Fault] = dict(zip(positions.tolist(), known.tolist(), strict=True))
        batches = self.plan.batches(positions[np.isnan(known)], pool.jobs)
        return seconds | {task.position: counted for task, counted in pool.map(count_seconds, batches)}

    def keep_where(self, condition: Condition, pool: Pool) -> None:
        """Apply a condition that asks for durations. Those of the sources count, since nothing is trimmed yet."""
        seconds = self._source_seconds(np.arange(len(self.plan)), pool)
        left_out = Fault("filtered_where", condition.why_left_out)

        def check(utterance: ListedUtterance, own: float | Fault) -> Fault | None:
            return own if isinstance(own, Fault) else None if condition(as_row(utterance, own)) else left_out

        self._drop_by(check, list(seconds), seconds.values())

    def find_partners(self, folders: Mapping[str, Tree], stamps: Stamps, pool: Pool) -> None:
        for name in self.plan.recipe.paired_folders():
            tree = folders[name]
            files = {key: tree.absolute(path) for key, path in tree.audio.items()}
            partners = Partners(files, self.listing.corpus.tree, self.listing.corpus.listed)
            missing = Fault("missing_partner", f"the folder {name!r} has no audio with this id; add it")
            found = [partners.find(utterance) or missing for utterance in self.plan.manifest]
            self.plan = replace(self.plan, partners={**self.plan.partners, name: found})
            self._drop(_faults_among(found))
        if self.plan.partners:  # an identity holds only while they are unchanged too
            self.plan = self.plan.looked_up(stamps, pool)

    def encode_labels(
        self,
        folders: Mapping[str, Tree],
        earlier: Mapping[str, Sequence[StoredStream]],
        known: Mapping[str, SymbolTable],
        pool: Pool,
    ) -> None:
        plan, corpus, recipe = self.plan, self.listing.corpus, self.plan.recipe
        durations = plan.audio_info["samples"] / recipe.audio.sample_rate
        inputs = LabelInputs(
            plan.manifest, durations, corpus, folders, self.listing.doubts, earlier, known, pool.map_batches
        )
        labellers, labels, reused, streams = {}, {}, {}, dict(plan.made_streams)
        faults: dict[int, Fault] = {}
        for name, settings in recipe.streams.items():
            if name not in self.extractor.streams:
                kind = kind_of(settings)
                labeller = cast(type[Labeller[Any]], kind.maker)(name, settings, recipe, self.extractor.streams)
                labellers[name] = labeller
                labels[name] = Texts.of_encoded(_without_faults(labeller.encode(inputs), faults))
                streams[name] = replace(labeller.stream, traits=kind.traits | labeller.stream.traits)
                reused[name] = inputs.reused.get(name, np.zeros(len(plan), bool))
        self.plan = replace(plan, labellers=labellers, labels=labels, reused_labels=reused, made_streams=streams)
        self._drop(faults)

    def identify_sources(self, pool: Pool, progress: bool) -> None:
        with show_progress("looking for changes", len(self.plan), shown=progress) as advance:
            self.plan.identify(pool, advance)

    def estimate_bytes(self) -> Array:
        """What each utterance will add to a bundle, if nothing is trimmed."""
        plan, audio = self.plan, self.plan.recipe.audio
        samples = plan.audio_info["samples"] if audio.length is None else np.full(len(plan.audio_info), audio.length)
        per_second = sum(map(usual_bytes_per_second, plan.streams.values()))
        texts = plan.manifest.transcripts.sizes + plan.manifest.raw_transcripts.sizes + 3 * plan.manifest.ids.sizes
        sizes: Array = samples / audio.sample_rate * per_second + texts + BYTES_PER_UTTERANCE
        for name, labeller in plan.labellers.items():
            if labeller.stream.frame_rate is None:
                sizes += plan.labels[name].sizes * 4
        return sizes


# Shards hold runs of ids. If ids are in another order than the rows, each shard needs a few rows of every row group.

_MAX_READS_OF_A_GROUP = 3


def is_scattered(sounds: Sounds, shards: Sequence[range]) -> bool:
    if len(shards) <= 1:
        return False
    insides = (filter(None, sounds.inside[shard.start : shard.stop]) for shard in shards)
    needed = [{own.order[:-1] for own in inside if own.is_sequential} for inside in insides]
    groups = len(set().union(*needed))
    return sum(map(len, needed)) > _MAX_READS_OF_A_GROUP * groups


def gathered(plan: ShardPlan, folder: Path, pool: Pool, progress: bool) -> ShardPlan:
    """Copy the cells into files in ``folder``, in one pass, and make those the utterances' audio."""
    sounds, copies = plan.manifest.sounds, dict[int, Location]()
    positions = np.flatnonzero([own is not None and own.is_sequential for own in sounds.inside])
    with show_progress("copying audio", len(positions), shown=progress) as advance:
        for task, member in pool.map(partial(_copy_cells, folder), plan.batches(positions, pool.jobs)):
            advance(1)
            if isinstance(member, Member):  # else reading the cell reports its fault
                copies[task.position] = member
    return replace(plan, manifest=replace(plan.manifest, sounds=sounds.with_locations(copies)))


def _copy_cells(folder: Path, tasks: Batch) -> list[Member | None]:
    path, copies = folder / f"cells-{tasks.positions[0]}", dict[Location, Member]()
    with path.open("wb") as file:
        for cell in (task.location for task in tasks):
            if cell not in copies:
                try:
                    data = cell.open().read()
                except Damaged:
                    continue
                copies[cell] = Member(cell.path, os.fspath(path), file.tell(), len(data))
                file.write(data)
    return [copies.get(task.location) for task in tasks]
