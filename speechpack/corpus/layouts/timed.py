"""A timed transcript beside each recording: subtitles, Audacity's labels, Whisper's JSON, or a table."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import structs

from speechpack.audio.names import without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, SpeechpackError, some, with_remedies
from speechpack.corpus.cues import as_utterance, read_timed_table, separator_of
from speechpack.corpus.files import Corpus, is_documentation
from speechpack.corpus.layouts import folders
from speechpack.corpus.lists.tables import has_column_of_files, read_table
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.corpus.tree import differ_only_in_numbers
from speechpack.formats.tables.cells import split_at_any
from speechpack.formats.tables.headers import by_names, describes
from speechpack.formats.tables.workbook import is_workbook
from speechpack.formats.timed.files import CUE_READERS, is_recognised, json_object
from speechpack.formats.timed.times import OVERSHOOT_S
from speechpack.storage.paths import basename
from speechpack.text.languages import language_tag
from speechpack.text.marks import turns_in, without_turns

_SUBTITLES = (".vtt", ".srt", ".ass", ".ssa", ".sbv", ".lrc")
_ALWAYS_TIMED = (".eaf", ".trs", ".cha", *_SUBTITLES)
_SUFFIXES = (  # in order of preference
    *(".eaf", ".trs", ".cha", ".vtt", ".json", *_SUBTITLES[1:], ".tsv", ".csv", ".xlsx", ".xls", ".ods", ".txt"),
)
_TWO_NUMBERS = re.compile(r"\d\D+\d")
_CLIP_S = 30


def find(corpus: Corpus) -> list[str]:
    found = corpus.once(transcripts_by_recording, corpus.root)
    has_pair = any(key in corpus.tree.audio for key in found)
    return [corpus.given or corpus.root] if has_pair or (found and corpus.given) else []


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def transcripts_by_recording(corpus: Corpus, root: str) -> dict[str, list[str]]:
    """The timed transcripts of each key, the preferred one first. Those with no recording have a key of their own."""
    ending = (corpus.options.subtitles or "").lower()
    paths = [corpus.given] if corpus.given else [path for path in corpus.other_files if path.lower().endswith(ending)]
    recordings = [key for key in corpus.tree.audio if not basename(key).startswith("._")]
    found: dict[str, list[str]] = defaultdict(list)
    for path in sorted((p for p in paths if _suffix(p) in _SUFFIXES), key=lambda p: _SUFFIXES.index(_suffix(p))):
        key, suffix = _key(corpus, path), _suffix(path)
        has_recording = key in corpus.tree.audio or corpus.given or len(recordings) == 1
        if suffix in _ALWAYS_TIMED or (has_recording and _is_timed(corpus, path)):
            found[key].append(path)
    if len(recordings) == len(found) == 1:  # Audacity names its file after the track
        names = (basename(name).partition(".")[0] for name in (*recordings, *found))
        paths = next(iter(found.values()))
        return found if differ_only_in_numbers(*names) or _may_name_others(corpus, paths[0]) else {recordings[0]: paths}
    return found


def _may_name_others(corpus: Corpus, path: str) -> bool:
    """Whether a table has columns besides its times, text and speaker, one of which may name other recordings."""
    is_table = _suffix(path) in (".tsv", ".csv", ".txt") and not corpus.given
    names = split_at_any("".join(corpus.first_lines(path)[:1])) if is_table else []
    roles = by_names(names)
    return "start" in roles and not all(name in roles.values() or describes(name) for name in names)


def _key(corpus: Corpus, path: str) -> str:
    """The key of a file's recording: ``talk`` for ``talk.srt``, ``talk.wav.srt`` and ``talk.en.vtt``."""
    stems = [os.path.splitext(corpus.tree.relative(path) or corpus.name(path))[0]]
    for _ in range(2):
        stems.append(os.path.splitext(stems[-1])[0])
    stems.append(re.sub(r"(?i)[-_ ]+(labels?|subs|subtitles|transcript|segments)$", "", stems[0]))
    keys = (without_audio_suffix(corpus.audio_key(stem)) for stem in stems)
    return next((key for key in keys if key in corpus.tree.audio), stems[0])


def _is_timed(corpus: Corpus, path: str) -> bool:
    with suppress(SpeechpackError):  # the check of the reading reports a file that cannot be read
        if _suffix(path) == ".json":
            return is_recognised(corpus.file(path))
        if not is_workbook(path) and not any(map(_TWO_NUMBERS.search, corpus.first_lines(path))):
            return False
        if has_column_of_files(corpus, path):  # other layouts pass over a list that is named after a recording
            return not corpus.given and path not in corpus.lists
        return not is_documentation(path) and separator_of(corpus, path) is not None
    return False


def read(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    found = corpus.once(transcripts_by_recording, corpus.root)
    if corpus.given and not found:
        raise CorpusError(f"{corpus.given} is no timed transcript; write lines of `start<TAB>end<TAB>text`")
    corpus.used_options.add("subtitles")
    corpus.explained.update(path for paths in found.values() for path in paths)
    plain = {} if corpus.given else dict(folders.sidecars(corpus))
    for key, paths in sorted(found.items()):
        if key not in corpus.tree.audio:
            detail = "no recording has its name; name both alike, or say where the audio is with --audio-root"
            yield ListedUtterance(key, Fault("missing_audio", detail), file=corpus.name(paths[0]))
            continue
        if not corpus.given and _key(corpus, paths[0]) != key:
            corpus.note(f"{corpus.name(paths[0])} is taken for the transcript of the only recording, {key}")
        cues = read_cues(corpus, key, paths[0])
        if key in plain and plain[key] not in paths[1:] and _is_a_clips_text(corpus, plain[key], paths[0], cues):
            continue
        _refuse_other_words(corpus, key, paths, cues)
        corpus.explained.add(plain.pop(key, paths[0]))
        yield from cues
    yield from folders.read_sidecars(corpus, plain.items())


def read_cues(corpus: Corpus, key: str, path: str) -> list[ListedUtterance]:
    """The utterances that one timed transcript cuts from a recording."""
    audio, file = folders.audio_of(corpus, key), corpus.name(path)
    if _suffix(path) in (*_ALWAYS_TIMED, ".json"):
        read = CUE_READERS["whisper" if _suffix(path) == ".json" else _suffix(path)[1:]]
        utterances = [as_utterance(cue, audio) for cue in read(corpus.file(path))]
    elif has_column_of_files(corpus, path):
        return [structs.replace(utterance, file=file) for utterance in read_table(corpus, path)]
    else:
        utterances = read_timed_table(corpus, path, separator_of(corpus, path) or "\t", audio.name)
    if not utterances:
        return [ListedUtterance(key, Fault("empty_transcript", "it has no cues; check it"), file=file)]
    speaker, split = folders.speaker_and_split(corpus, key)
    if any(own.speaker not in (None, speaker) or turns_in(own.transcript or "") for own in utterances):
        speaker = None  # the folder holds several voices, so a cue that names none may be any of them
    language, starts = _language_in_name(key, path), Counter[float]()
    named = {"language": language} if language else {}
    for utterance in utterances:
        utterance.id, utterance.file = "", file  # the id is made from the path and the start
        if utterance.segment.end and isinstance(utterance.audio, AudioName):
            starts[start := utterance.segment.start] += 1
            utterance.id = f"{key}_{round(1000 * start):08}_{starts[start]}" if starts[start] > 1 else ""
        utterance.speaker, utterance.split = utterance.speaker or speaker, utterance.split or split
        utterance.segment = utterance.segment.replace(overshoot_s=OVERSHOOT_S)
        utterance.extra = extra(folders.columns_of(corpus, key) | named | utterance.extras())
    return utterances


def _ending(key: str, path: str) -> str:
    """What follows the recording's name in a transcript's."""
    return basename(path).removeprefix(f"{basename(key)}.")


def _language_in_name(key: str, path: str) -> str | None:
    tag = _ending(key, path).split(".")[0]
    return tag if _suffix(path) in _SUBTITLES and _ending(key, path) != basename(path) and language_tag(tag) else None


def _letters(utterances: list[ListedUtterance]) -> str:
    texts = (without_turns(utterance.transcript or "") for utterance in utterances)
    return "".join(filter(str.isalnum, "".join(texts).casefold()))


def _is_a_clips_text(corpus: Corpus, plain: str, timed: str, cues: list[ListedUtterance]) -> bool:
    """Whether a recording is one short utterance, whose plain transcript is the one to read."""
    ends = [cue.segment.end or (cue.times and cue.times.end) or 0 for cue in cues]
    is_short = max(ends) <= _CLIP_S or len(cues) == 1
    if plain == timed:
        is_whole = len(cues) == 1 and not cues[0].segment.start and max(ends) <= _CLIP_S
        return is_whole and _suffix(plain) == ".json" and "text" in json_object(corpus.file(plain))
    if not is_short or corpus.options.subtitles:
        return False
    whole = corpus.read_sidecar(ListedUtterance("", plain), plain)
    if len(cues) > 1 and _letters([whole]) == _letters(cues):
        return False
    ending = basename(timed).rpartition(".")[2]
    corpus.note(f"a clip's plain transcript is read, and not its timed one (--subtitles {ending} overrides this)")
    return True


def _refuse_other_words(corpus: Corpus, key: str, paths: list[str], cues: list[ListedUtterance]) -> None:
    """Of several transcripts, one may be a translation, or the only one that was corrected."""
    if any(_letters(read_cues(corpus.scratch(), key, path)) != _letters(cues) for path in paths[1:]):
        problem = f"{some(map(corpus.name, paths))} have different words; choose by their ending with --subtitles"
        remedies = (["--subtitles", _ending(key, path)] for path in paths)
        raise with_remedies(CorpusError(f"{corpus.root}: {problem}"), *remedies)
    if len(paths) > 1:
        corpus.note(f"of timed transcripts with the same words, the {_suffix(paths[0])} is read (see --subtitles)")
