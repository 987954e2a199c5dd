"""Which channel of its recording each utterance is, where a corpus says that or leaves it open."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise

from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.times import file_length
from speechpack.storage.paths import dirname

CHANNEL_COLUMN = re.compile(r"chan(nel)?[ _]?(id|index|label|selector|tag)?")
_BEFORE_NUMBER = re.compile(r"^ch(an(nel)?)?[ _-]?(?=\w$|\d+$)")
_SIDE_IN_NAME = re.compile(r"(.+)[-_]([ABLR])", re.IGNORECASE | re.ASCII)
_LETTERS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_NUMBERS = {str(number): number for number in range(17)}  # a larger one is that of a broadcaster or the like
_SAMPLE_ROWS = 100
_OVERLAP_S = 0.25


def choose_channels(corpus: Corpus, utterances: Sequence[ListedUtterance]) -> None:
    _free_placeholders(utterances)
    by_folder = defaultdict[str, list[tuple[ListedUtterance, str]]](list)
    for utterance in utterances:
        if not isinstance(utterance.audio, Fault) and (value := _listed_channel(utterance)):
            by_folder[dirname(utterance.file)].append((utterance, value))
    for rows in by_folder.values():
        values = {value for _, value in rows}
        if values <= _LETTERS.keys():
            _take(corpus, rows, _LETTERS)
        elif values <= _NUMBERS.keys():
            _take_numbers(corpus, rows)
        else:
            _doubt_names(corpus, rows)


def sides_in(names: Iterable[str]) -> dict[str, int]:
    """Among the names that go with one recording, those that are the two sides of a call.

    >>> sides_in(["call-A", "call-B", "ann-B"])
    {'call-A': 0, 'call-B': 1}
    """
    by_call = defaultdict[str, dict[str, int]](dict)
    for match in filter(None, map(_SIDE_IN_NAME.fullmatch, names)):
        by_call[match[1]][match[0]] = _LETTERS[match[2].lower()]
    return {name: side for sides in by_call.values() if len(set(sides.values())) > 1 for name, side in sides.items()}


def take_sides_of_speakers(corpus: Corpus, utterances: Sequence[ListedUtterance]) -> None:
    """Where a corpus names no channel, its speakers may. If they talk at once, each probably has one."""
    by_recording = defaultdict[object, list[ListedUtterance]](list)
    for own in utterances:
        is_open = not own.segment.names_channel and not isinstance(own.audio, Fault)
        if own.speaker and (own.is_cut or own.segment.expects_mono) and is_open:
            by_recording[own.audio].append(own)
    for rows in (rows for rows in by_recording.values() if len(rows) > 1):
        sides = sides_in(own.speaker or "" for own in rows if own.segment.expects_mono)
        for own in (own for own in rows if own.speaker in sides):
            own.segment = own.segment.replace(side=sides[own.speaker or ""])
        if not sides and (at_once := _speaking_at_once(rows)) and _channels_of(corpus, rows[0]) > 1:
            for own in rows if rows[0].segment.expects_mono else at_once:  # a mix is right where only one speaks
                what = "speakers of its recording talk at once, and nothing says which channel each is"
                own.doubt("uncertain_channel", f"{what}; give each row a channel")


def _speaking_at_once(rows: Sequence[ListedUtterance]) -> list[ListedUtterance]:
    found = []
    for own, other in pairwise(sorted(rows, key=lambda row: row.segment.start)):
        if own.speaker != other.speaker and (own.segment.end or 0) - other.segment.start > _OVERLAP_S:
            found += [own, other]
    return found


def _free_placeholders(utterances: Sequence[ListedUtterance]) -> None:
    """Many corpora give every recording the first side. That says nothing, so a recipe may pick another."""
    if not any(utterance.segment.side for utterance in utterances):
        for utterance in (own for own in utterances if own.segment.side == 0):
            utterance.segment = utterance.segment.replace(side=None)


def _listed_channel(utterance: ListedUtterance) -> str:
    if not utterance.extra or '"chan' not in utterance.extra.lower() or utterance.segment.names_channel:
        return ""
    values = (value for name, value in utterance.extras().items() if CHANNEL_COLUMN.fullmatch(name.strip().lower()))
    return _BEFORE_NUMBER.sub("", str(next(values, "")).strip("[] ").lower().removesuffix(".0"))


def _channels_of(corpus: Corpus, utterance: ListedUtterance) -> int:
    length = file_length(utterance, corpus.options.raw_rate)
    return length.channels if length else 1


def _doubt_names(corpus: Corpus, rows: Sequence[tuple[ListedUtterance, str]]) -> None:
    """Names such as `agent` mean channels if one recording has several of both."""
    by_recording = defaultdict[object, list[tuple[ListedUtterance, str]]](list)
    for row in rows:
        by_recording[row[0].audio].append(row)
    for own in by_recording.values():
        if len({value for _, value in own}) > 1 and _channels_of(corpus, own[0][0]) > 1:
            for utterance, value in own:
                utterance.doubt("uncertain_channel", f"nothing says which channel {value!r} is; write A or B")


def _take(corpus: Corpus, rows: Sequence[tuple[ListedUtterance, str]], channels: Mapping[str, int]) -> None:
    corpus.note("of a file with several channels, each row takes the one in its column `channel`")
    for utterance, value in rows:
        utterance.segment = utterance.segment.replace(side=channels[value])


def _take_numbers(corpus: Corpus, rows: Sequence[tuple[ListedUtterance, str]]) -> None:
    """They may count from 0 or from 1, or be the number of the file's channels."""
    channels_of = partial(_channels_of, corpus)
    sample = [(_NUMBERS[value], channels_of(own)) for own, value in rows[:: 1 + len(rows) // _SAMPLE_ROWS]]
    several = [(number, count) for number, count in sample if count > 1]
    if not several:
        return
    if any(value == "0" for _, value in rows) or "channel_selector" in rows[0][0].extras():
        _take(corpus, rows, _NUMBERS)
    elif any(number < count for number, count in several) and any(number == count for number, count in several):
        _take(corpus, rows, {value: number - 1 for value, number in _NUMBERS.items()})
    elif len({count for _, count in sample}) == 1 or any(number != count for number, count in sample):
        for utterance, value in (row for row in rows if channels_of(row[0]) > 1):
            what = f"its channel {value} may count from 0 or from 1, or be the number of channels"
            utterance.doubt("uncertain_channel", f"{what}; write A or B")


def with_several_sides(utterances: Sequence[ListedUtterance]) -> set[object]:
    """The recordings of which rows take different channels."""
    sides: dict[object, int] = {}
    chosen = ((own.audio, own.segment.side) for own in utterances if own.segment.side is not None)
    return {audio for audio, side in chosen if sides.setdefault(audio, side) != side}
