"""Rows that come with their audio, as in Parquet files and tar shards. Their columns mean what a list's do."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any

from msgspec import Struct

from speechpack.audio.source import Location
from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.json_rows import flat_rows, read_flat_rows
from speechpack.corpus.record import AudioName, ListedUtterance, extra

_OWN_AUDIO = "(audio)"


class Sample(Struct, gc=False):
    """One recording and its columns."""

    audio: Location | AudioName | Fault
    columns: dict[str, Any] | None
    """None if they cannot be read."""
    name: str
    """What the audio was called, without its suffix. It may be empty, and need not be unique."""
    file: str
    line: int
    split: str | None = None
    speaker: str | None = None


def read_samples(corpus: Corpus, what: str, samples: Iterable[Sample]) -> list[ListedUtterance]:
    """Read all of a corpus's samples as one list, which messages call ``what``. Each gets an id of its own."""
    ours, theirs = tee(row for sample in samples for row in _rows(sample))
    utterances, names = [], []
    found = read_flat_rows(corpus, f"{corpus.root}/{what}", ((0, row) for _, _, row in theirs), audio=_OWN_AUDIO)
    for (sample, name, _), utterance in zip(ours, found, strict=True):
        if not isinstance(utterance.audio, Fault):
            utterance.audio = sample.audio
        utterance.file, utterance.line = sample.file, sample.line
        utterance.split, utterance.speaker = utterance.split or sample.split, utterance.speaker or sample.speaker
        utterances.append(utterance)
        names.append(name)
    _choose_ids(corpus, utterances, names)
    return utterances


def _rows(sample: Sample) -> Iterator[tuple[Sample, str, dict[str, Any] | ListedUtterance]]:
    """A sample's row, or one for each of its segments, with a name for each."""
    if sample.columns is None:
        yield sample, sample.name, ListedUtterance("", sample.audio)
        return
    rows = flat_rows(sample.columns)
    for number, row in enumerate(rows):
        name = f"{sample.name or sample.line}-{number}" if len(rows) > 1 else sample.name
        yield sample, name, row | {_OWN_AUDIO: sample.name or _OWN_AUDIO}


def _choose_ids(corpus: Corpus, utterances: list[ListedUtterance], names: list[str]) -> None:
    """Use the first way of naming that tells all usable rows apart. An id may be a sentence's, or a shard's own."""

    def in_file(utterance: ListedUtterance, name: object) -> str:
        return f"{os.path.splitext(utterance.file)[0]}/{name}"

    namings: dict[str, Callable[[ListedUtterance, str], str]] = {
        "": lambda utterance, name: utterance.id,
        "the names of their audio": lambda utterance, name: name,
        "their files and names": lambda utterance, name: name and in_file(utterance, name),
        "their files and rows": lambda utterance, name: in_file(utterance, f"{utterance.line:06}"),
    }
    usable = [pair for pair in zip(utterances, names, strict=True) if not isinstance(pair[0].audio, Fault)]
    for description, naming in namings.items():  # noqa: B007
        if len({naming(*pair) for pair in usable} - {""}) == len(usable):
            break
    if description:
        _doubt_repeats(corpus, usable)
    has_ids = any(utterance.id for utterance, _ in usable)
    if description and (has_ids or naming is not namings["the names of their audio"]):
        corpus.note(f"the rows have no ids that tell them apart, so they are known by {description}")
    for utterance, name in zip(utterances, names, strict=True):
        if description and utterance.id:
            utterance.extra = extra({"id": utterance.id} | utterance.extras())
        utterance.id = naming(utterance, name) or name


def _doubt_repeats(corpus: Corpus, rows: list[tuple[ListedUtterance, str]]) -> None:
    """A data set may list the same utterances again, in a configuration that joins the others."""
    files: dict[object, str] = {}
    pairs = (
        (files.setdefault((u.id, name, u.transcript), u.file), u.file)
        for u, name in rows
        if u.transcript and (u.id or name)
    )
    if repeats := [pair for pair in pairs if pair[0] != pair[1]]:
        what = (
            f"{len(repeats)} rows repeat the name and text of a row in another file, as {' and '.join(repeats[0])} do"
        )
        corpus.doubts.append(("repeated_rows", f"{what}; all are packed, so name one configuration's folder instead"))
