"""All that can be settled before decoding: headers, vocabularies, partners and shard boundaries."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from msgspec.structs import replace as replace_settings

from speechpack.audio.checks import resampled_length
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, UsageError, attempt, hint
from speechpack.core.ledger import WHOLE_CORPUS, Entry
from speechpack.core.progress import show_progress
from speechpack.corpus.listing import Listing
from speechpack.corpus.partners import Partners
from speechpack.corpus.record import ListedUtterance
from speechpack.packing.pool import Pool
from speechpack.packing.shard_plan import AUDIO_INFO, ShardPlan
from speechpack.packing.worker import read_headers
from speechpack.storage.files import PathLike
from speechpack.storage.tree import Tree
from speechpack.streams.extractor import Extractor
from speechpack.streams.kinds import kind_of
from speechpack.streams.kinds.text import source_text
from speechpack.streams.labeller import LabelInputs, Labeller
from speechpack.streams.recipe import Recipe
from speechpack.text.settings import Text

_BYTES_PER_UTTERANCE = 220  # its facts, checksums and lengths
BYTES_PER_FILE = 40_000


def fit_to_corpus(recipe: Recipe, listing: Listing) -> Recipe:
    """Drop the text streams of a corpus with no transcripts, and clean no text twice."""
    streams = dict(recipe.streams)
    for name, stream in recipe.streams.items():
        if not isinstance(stream, Text) or not listing.utterances:
            continue
        if any(source_text(utterance, stream) for utterance in listing.utterances):
            if listing.corpus.is_cleaned and (stream.steps != ("nfc",) or stream.units == "phonemes"):
                units = "characters" if stream.units == "phonemes" else stream.units
                streams[name] = replace_settings(stream, steps=(), units=units)
                listing.corpus.note(f"the list is cleaned already, so stream {name!r} takes its text as it is")
        elif stream.source in ("transcript", "raw_transcript"):
            del streams[name]
            detail = f"the corpus has no transcripts, so it is packed without the stream {name!r}"
            listing.ledger.warn(WHOLE_CORPUS, "no_transcripts", detail)
        else:
            columns = ["transcript", "raw_transcript", *listing.utterances[0].extras()]
            raise UsageError(f"streams.{name}.source: no column {stream.source!r}; {hint(stream.source, columns)}")
    inputs = recipe.inputs if recipe.inputs in streams else recipe.main_stream()
    return replace_settings(recipe, streams=streams, inputs=inputs)


def open_folders(recipe: Recipe, given: Mapping[str, PathLike], root: str) -> dict[str, Tree]:
    """The folders that streams name: as given, or else of that name beside the corpus or at that path."""
    names = sorted({name for stream in recipe.streams.values() if (name := getattr(stream, "folder", None))})
    for name in given.keys() - names:
        raise UsageError(f"--folder {name}: no stream has `folder: {name}`; {hint(name, names)}")
    folders = {}
    for name in names:
        if os.path.isabs(name):
            raise UsageError(f"a bundle stores no absolute path: write `folder: NAME`, and give --folder NAME={name}")
        places = [given[name]] if name in given else [f"{root}/{name}", f"{root}/../{name}", name]
        if (place := next(filter(os.path.isdir, places), None)) is None:
            raise UsageError(f"the recipe's folder {name!r} is not at {places[0]}; give --folder {name}=DIR")
        folders[name] = Tree(os.fspath(place))
    return folders


def count_rows(extractor: Extractor, num_samples: int) -> dict[str, int]:
    """The rows of each audio stream, unless the utterance is too short or the recipe filters it out."""
    recipe, rows = extractor.recipe, extractor.count_rows(num_samples)
    if recipe.filters != type(recipe.filters)():
        recipe.filters.check(duration_s=num_samples / recipe.audio.sample_rate, frames=rows[recipe.main_stream()])
    return rows


class Planner:
    """Each step leaves the utterances that cannot go on in the ledger."""

    def __init__(self, listing: Listing, extractor: Extractor, raw_rate: int | None) -> None:
        self.listing, self.extractor = listing, extractor
        self.job = ShardPlan(
            extractor.recipe, raw_rate, listing.utterances, np.zeros(len(listing.utterances), AUDIO_INFO)
        )
        self.header_warnings: list[Entry] = []
        """For a dry run. A real one hears them again, with the rest, from its workers."""

    def _drop(self, results: Iterable[object]) -> None:
        kept = []
        for position, (utterance, result) in enumerate(zip(self.job.utterances, results, strict=True)):
            if isinstance(result, Fault):
                self.listing.skip(utterance, result)
            else:
                kept.append(position)
        self.job = self.job.take(kept)

    def read_headers(self, pool: Pool, progress: bool) -> None:
        job, recipe = self.job, self.job.recipe
        faults: list[object] = [None] * len(job.utterances)
        batches = ([job.item(n) for n in batch] for batch in job.batches(range(len(faults)), pool.jobs))
        with show_progress("reading headers", len(faults), shown=progress) as advance:
            for item, heard in pool.map(partial(read_headers, job.raw_rate), batches):
                advance(1)
                if isinstance(heard, Fault):
                    faults[item.position] = heard
                    continue
                samples = resampled_length(heard.samples, heard.rate, recipe.audio.sample_rate)
                is_final = heard.exact and self.extractor.chain.keeps_length
                job.heard[item.position] = heard.rate, samples, is_final
                self.header_warnings += [Entry(item.id, *note) for note in heard.notes]
                faults[item.position] = attempt(self._check, job.utterances[item.position], samples, is_final)
        self._drop(faults)

    def _check(self, utterance: ListedUtterance, samples: int, is_final: bool) -> None:
        if utterance.transcript:
            self.job.recipe.filters.check(characters=len(utterance.transcript))
        if is_final:
            count_rows(self.extractor, samples)

    def find_partners(self, folders: Mapping[str, Tree]) -> None:
        for name in self.job.recipe.paired_folders():
            tree, utterances = folders[name], self.job.utterances
            files = {key: tree.absolute(path) for key, path in tree.audio.items()}
            partners = Partners(files, utterances, self.listing.corpus.tree)
            missing = Fault("missing_partner", f"the folder {name!r} has no audio with this id; add it")
            found = [partners.find(utterance) or missing for utterance in utterances]
            self.job = replace(self.job, partners={**self.job.partners, name: found})
            self._drop(found)

    def encode_labels(self, folders: Mapping[str, Tree]) -> None:
        job, corpus, recipe = self.job, self.listing.corpus, self.job.recipe
        durations = job.heard["samples"] / recipe.audio.sample_rate
        survey = LabelInputs(
            job.utterances, durations, corpus.tree, folders, corpus.options.encoding, self.listing.ledger
        )
        labellers = {
            name: cast(type[Labeller[Any]], kind_of(settings).maker)(name, settings, recipe, self.extractor.streams)
            for name, settings in recipe.streams.items()
            if name not in self.extractor.streams
        }
        labels = {name: labeller.encode(survey) for name, labeller in labellers.items()}
        self.job = replace(job, labellers=labellers, labels=labels)
        if labels:
            each = zip(*labels.values(), strict=True)
            self._drop(next((label for label in row if isinstance(label, Fault)), None) for row in each)

    def estimate_bytes(self) -> Array:
        """What each utterance will add to a bundle, if nothing is trimmed."""
        job, audio = self.job, self.job.recipe.audio
        samples = job.heard["samples"] if audio.length is None else np.full(len(job.heard), audio.length)
        streams = [
            *self.extractor.streams.values(),
            *(labeller.stream for labeller in job.labellers.values()),
        ]
        per_second = sum(stream.row_bytes * (stream.frame_rate or 0) for stream in streams)
        texts = (len(u.transcript or "") + len(u.raw_transcript or "") + 3 * len(u.id) for u in job.utterances)
        sizes: Array = samples / audio.sample_rate * per_second + np.fromiter(texts, float) + _BYTES_PER_UTTERANCE
        for name, labeller in job.labellers.items():
            sizes += np.fromiter(map(len, job.labels[name]), float) * 4 * (labeller.stream.frame_rate is None)
        return sizes

    def shards(self, shard_bytes: int | None) -> list[ShardPlan]:
        if shard_bytes is None:
            return [self.job]
        firsts, held = [0], float(BYTES_PER_FILE)
        for position, size in enumerate(self.estimate_bytes().tolist()):
            if held + size > shard_bytes and position:
                firsts.append(position)
                held = BYTES_PER_FILE
            held += size
        ends = [*firsts[1:], len(self.job.utterances)]
        return [self.job.take(range(first, end)) for first, end in zip(firsts, ends, strict=True)]
