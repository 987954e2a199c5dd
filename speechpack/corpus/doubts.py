"""Evidence that an utterance's text, sound or labels do not belong together. Only its owner can overrule it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from speechpack.audio.names import audio_stem, without_audio_suffix
from speechpack.core.errors import Fault
from speechpack.core.ledger import CHOSEN, Ledger
from speechpack.core.limits import MAX_CHARACTERS_PER_S
from speechpack.core.split_names import is_held_out, is_training
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename
from speechpack.text.likeness import REMARK, are_unlike
from speechpack.text.sentences import ends_a_sentence, sentence_key

_SETTLED_BY_LISTENING = {
    "broken_row",
    "duplicate_id",
    "duration_mismatch",
    "made_up_text",
    "overlapping_cue",
    "shared_audio",
    "timed_transcript",
    "unused_times",
}
_OVERLAP_S = 0.25  # less holds no word of the other cue, or lies in the pause between them
_LEAST_SHARED_WORDS = 2
MOST_UNLIKE = 0.2
"""The share of the rows that may contradict themselves. If more do, two of their columns mean different things."""
_ID = re.compile(r"(?=.*\d)(?=.*[^\W\d]).*|[\d_-]{5,}")
_MOST_NAMES = 3
_CELL_OR_WORD = re.compile(r"[^\s|,;]+")


@dataclass(frozen=True)
class Doubts:
    allowed: Collection[str]
    ledger: Ledger

    def settle(self, utterance: ListedUtterance, reason: str, detail: str) -> None:
        """Raise the fault that leaves an utterance out, or warn if its owner has allowed that reason or has kept it."""
        if reason not in self.allowed and not (utterance.is_reviewed and reason in _SETTLED_BY_LISTENING):
            raise Fault(reason, detail)
        self.ledger.warn(utterance.id, reason, detail)


def doubt_shared_audio(utterances: Iterable[ListedUtterance]) -> None:
    """Of rows with the same sound and different words, all but one are wrong, and nothing shows which."""
    by_audio = defaultdict[object, list[ListedUtterance]](list)
    for own in (own for own in utterances if own.transcript and not isinstance(own.audio, Fault)):
        by_audio[own.audio].append(own)
    for rows in (rows for same_file in by_audio.values() if len(same_file) > 1 for rows in _sharing(same_file)):
        by_words = {sentence_key(own.transcript or ""): own for own in rows}
        for own in rows if len(by_words) > 1 else ():
            other = next(row for words, row in by_words.items() if words != sentence_key(own.transcript or ""))
            detail = f"{other.id!r} ({other.origin}) has the same audio and other words; correct or drop the wrong one"
            own.doubt("shared_audio", detail)


def _sharing(utterances: list[ListedUtterance]) -> list[list[ListedUtterance]]:
    """The groups of one file's rows that have the same stretch of it, and several ids."""
    firsts: dict[object, ListedUtterance] = {}
    sharing = defaultdict[object, list[ListedUtterance]](list)
    for own in utterances:
        key = own.segment, own.speaker if own.is_cut else None  # two people may speak at once
        if firsts.setdefault(key, own).id != own.id:
            sharing[key].append(own)
    return [[firsts[key], *others] for key, others in sharing.items()]


def doubt_copies(copies: Iterable[list[ListedUtterance]], chosen_splits: Collection[str]) -> None:
    """One copy stays. If the owner has decided about one, it is that, so that no other brings back what was changed."""
    for alike in copies:
        official = max(alike, key=lambda own: (is_held_out(own.split or ""), is_training(own.split or "")))
        decided = [
            own for own in alike if own.is_reviewed or (isinstance(own.audio, Fault) and own.audio.reason in CHOSEN)
        ]
        kept = max([*decided, official, *alike], key=lambda own: own.split in chosen_splits)
        kept.official_split = official.split
        for own in (own for own in alike if own is not kept):
            own.doubt("repeated_rows", f"{kept.origin} has the same audio and text")


def doubt_joined_rows(utterances: Sequence[ListedUtterance], unlisted: Iterable[str]) -> None:
    """Where a line break is lost, as between files that are joined, one text runs into the next row's id."""
    without_text = {*map(audio_stem, unlisted), *(audio_stem(own.id) for own in utterances if own.transcript == "")}
    lost = set(filter(_ID.fullmatch, without_text))
    lengths = set(map(len, lost))
    for own in utterances if lost else ():
        texts = (text for text in (own.raw_transcript, own.transcript) if text and not text.isalpha())
        words = (without_audio_suffix(word) for text in texts for word in _CELL_OR_WORD.findall(text))
        endings = (word[-length:] for word in words if not word.isalpha() for length in lengths if len(word) >= length)
        if other := next(filter(lost.__contains__, endings), None):
            own.doubt("broken_row", f"its text runs into the id {other!r}, which has no row; put a line break there")


def doubt_other_files(utterances: Sequence[ListedUtterance]) -> None:
    """Where nearly every id is its file's name, rows that name each other's files are mixed up."""
    others = [own for own in utterances if basename(own.id) != _name_of_file(own) and not own.is_cut]
    if len(others) > MOST_UNLIKE * len(utterances):
        return
    ids = {basename(own.id) for own in others}
    for own in others:
        if _name_of_file(own) in ids:
            own.doubt(
                "broken_row", f"its audio, {basename(own.path)}, has the id of another row; correct the wrong one"
            )


def _name_of_file(utterance: ListedUtterance) -> str:
    return without_audio_suffix(basename(utterance.path))


def doubt_other_texts(pairs: Iterable[tuple[ListedUtterance, object]], most: float, what: str) -> None:
    """Up to ``most`` rows have a second text with other words. Nothing shows which of the two is right."""
    unlike = [(own, str(other)) for own, other in pairs if other and are_unlike(own.transcript or "", str(other))]
    for own, other in unlike if len(unlike) <= most else ():
        own.doubt("broken_row", f"{what} has other words, {other[:100]!r}; correct the wrong one")


def doubt_raw_texts(utterances: Sequence[ListedUtterance]) -> None:
    """A column that has slipped gives a row the text of another, however alike the two are."""
    with_raw = [own for own in utterances if own.raw_transcript and own.raw_transcript != own.transcript]
    for own, following in pairwise(utterances if with_raw else ()):
        for taker, giver in ((own, following), (following, own)):
            raw, text = taker.raw_transcript or "", taker.transcript or ""
            is_taken = raw and text == (giver.raw_transcript or giver.transcript) and not REMARK.search(raw)
            if is_taken and sentence_key(raw).isalpha() and sentence_key(text) not in sentence_key(raw):
                taker.doubt("broken_row", f"its text is the raw text of {giver.origin}; move the column back")
    most = max(MOST_UNLIKE * len(utterances), (len(utterances) - len(with_raw)) / MOST_UNLIKE)
    doubt_other_texts(((own, own.raw_transcript) for own in with_raw), most, "its raw text")


def doubt_swapped_cells(utterances: Sequence[ListedUtterance]) -> None:
    speakers = {own.speaker for own in utterances if own.speaker}
    for own in (own for own in utterances if own.transcript in speakers and own.speaker):
        if ends_a_sentence(own.speaker or "") or len((own.speaker or "").split()) > _MOST_NAMES:
            own.doubt("broken_row", "its text is a speaker's name, and its speaker is a sentence; swap them")


def _doubt_made_up_text(cue: ListedUtterance) -> None:
    """A recogniser may write on where nobody speaks, or a time be wrong. The times of a word or two are too rough."""
    length, seconds = len(cue.transcript or ""), _end(cue) - cue.segment.start
    if seconds > 0 and length > MAX_CHARACTERS_PER_S * (seconds + _OVERLAP_S):
        cue.doubt("made_up_text", f"nobody can say {length} characters in {seconds:.2f} s; listen to it")


def check_cues(utterances: Iterable[ListedUtterance], ledger: Ledger, *, are_transcripts: bool) -> None:
    """Segments that ``are_transcripts`` lie beside their recording, as a recogniser writes them."""
    by_recording: dict[object, list[ListedUtterance]] = defaultdict(list)
    for utterance in utterances:
        if are_transcripts:
            _doubt_made_up_text(utterance)
        if utterance.segment.end is not None:
            by_recording[utterance.audio, utterance.segment.channel, utterance.segment.side].append(utterance)
    for cues in by_recording.values():
        _doubt_overlaps(sorted((cue for cue in cues if cue.transcript), key=lambda cue: cue.segment.start))
        if cues[0].file.lower().endswith((".srt", ".vtt", ".json")):  # the rows of a table may have any order
            _check_order(cues, ledger)


def _end(cue: ListedUtterance) -> float:
    return cue.segment.end or 0


def _doubt_overlaps(cues: Sequence[ListedUtterance]) -> None:
    if not cues:
        return
    latest = cues[0]
    for cue in cues[1:]:
        shared_s = min(_end(latest), _end(cue)) - cue.segment.start
        shorter_s = min(_end(own) - own.segment.start for own in (latest, cue))
        if shared_s > min(_OVERLAP_S, shorter_s / 2) and not _share_words(latest, cue):
            for own, other in ((latest, cue), (cue, latest)):
                detail = f"it shares {shared_s:.2f} s with {other.origin}, whose words are not in its text"
                own.doubt("overlapping_cue", f"{detail}; correct the times")
        latest = max(latest, cue, key=_end)


def _share_words(first: ListedUtterance, second: ListedUtterance) -> bool:
    """Whether both texts have the words of the shared time, as those of sliding windows do."""
    before, after = (sentence_key(own.transcript or "") for own in (first, second))
    if _end(second) <= _end(first) + _OVERLAP_S and after in before:
        return True
    if second.segment.start <= first.segment.start + _OVERLAP_S and before in after:
        return True
    words = (second.transcript or "").split()[:100]
    starts = (sentence_key(" ".join(words[:count])) for count in range(_LEAST_SHARED_WORDS, len(words) + 1))
    return any(map(before.endswith, starts))


def _check_order(cues: list[ListedUtterance], ledger: Ledger) -> None:
    for before, cue in pairwise(cues):
        if cue.segment.start < before.segment.start:
            detail = f"it starts at {cue.segment.start:g} s, and the cue before it at {before.segment.start:g} s"
            ledger.warn(cue.id, "unordered_cue", f"{cue.origin}: {detail}; check the times of both")
