"""Transcripts with a line for each utterance, as Festival, Sphinx and NIST's tools write them."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import median

from speechpack.audio.names import clean_path, without_audio_suffix
from speechpack.core.errors import Fault
from speechpack.core.split_names import split_called, split_named
from speechpack.corpus.cues import as_utterance
from speechpack.corpus.endings import Endings
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, malformed
from speechpack.formats.timed import nist
from speechpack.formats.timed.cue import BadCue, Cue, Cues
from speechpack.formats.timed.times import OVERSHOOT_S, WORD_TIMES
from speechpack.storage.paths import basename, dirname

_FESTIVAL_LINE = re.compile(r'\(\s*([^\s"]+)\s*"(.*)"\s*\)$')
_ARCTIC = re.compile(r"cmu_[a-z]+_(\w+)_arctic")


def find_festival(corpus: Corpus) -> list[str]:
    """Festival, CMU Arctic and Blizzard 2011: ``( id "text" )`` in ``etc/txt.done.data``, beside ``wav/``."""
    # A voice's folder keeps copies of its prompts under other names.
    return corpus.named(r"txt\.done\.data") or [path for path in corpus.lists if corpus.mostly(path, _FESTIVAL_LINE)]


def read_festival(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path).removesuffix("/etc")
    speaker = voice[1] if (voice := _ARCTIC.fullmatch(basename(folder))) else None
    split = split_named(basename(path))
    # Other folders of a voice hold copies with a laryngograph's channel.
    inside = corpus.tree.relative(folder) or ""
    has_wav = f"{inside}/wav".lstrip("/") in corpus.tree.audio_folders
    for number, line in corpus.lines(path):
        if match := _FESTIVAL_LINE.match(line):
            id, text = match[1], re.sub(r'\\(["\\])', r"\1", match[2]).strip()
            audio: AudioName | Fault = AudioName(id, f"{folder}/wav" if has_wav else folder)
            if speaker and inside and inside not in corpus.tree.audio_folders:  # other voices have the same names
                audio = Fault("missing_audio", "this voice's folder holds no audio; add its wav/")
            yield ListedUtterance(
                f"{speaker}-{id}" if speaker else id, audio, text, speaker=speaker, split=split, line=number
            )
        elif not line.startswith(";"):
            yield malformed(number, 'expected ( id "text" ); fix the line')


_SPHINX_LINE = re.compile(r"(.*)\(\s*([^()\s][^()]*)\)$")
_SPHINX_MARKS = re.compile(r"</?s>|<sil>|\+\+\S+\+\+|(?<=\S)\(\d+\)")


def find_sphinx(corpus: Corpus) -> list[str]:
    """Sphinx: ``<s> text </s> (id)`` in a transcription, with the paths in ``fileids``."""
    return [path for path in corpus.lists if corpus.mostly(path, _SPHINX_LINE) and _is_sphinx(corpus, path)]


def _is_sphinx(corpus: Corpus, path: str) -> bool:
    """Whether a list is a Sphinx transcription. Lines of other prompt files may also end in brackets."""
    matches = [match for line in corpus.sample(path) if (match := _SPHINX_LINE.match(line.strip()))]
    unkeyed = (match for match in matches if not corpus.tree.knows(re.split(r"[\t|]", match[0])[0]))
    return 2 * sum("<s>" in match[1] or corpus.tree.knows(match[2]) for match in unkeyed) > len(matches)


def read_sphinx(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder, split = dirname(path).removesuffix("/etc"), split_named(basename(path))
    fileids = re.sub(r"transcription(\.gz)?$", "fileids", path)
    paths = list(map(clean_path, corpus.optional_lines(fileids))) if fileids != path else []
    lines, known = list(corpus.lines(path)), Endings(paths)
    for position, (number, line) in enumerate(lines):
        if match := _SPHINX_LINE.match(line):
            # A transcription usually gives base names alone. If a name is ambiguous, the line order decides.
            id = clean_path(match[2])
            if len(namesakes := known.with_ending([id])) == 1:
                id = namesakes[0]
            elif len(paths) == len(lines) and (basename(paths[position]) == id or not (namesakes or "/" in id)):
                id = paths[position]
            id = without_audio_suffix(id)
            text = " ".join(_SPHINX_MARKS.sub("", match[1]).split())
            yield ListedUtterance(
                id, AudioName(id, folder), text, None, basename(dirname(id)) or None, split, line=number
            )
        else:
            yield malformed(number, "expected `text (id)`; fix the line")


_SIDES = {"A": 0, "B": 1, "a": 0, "b": 1, "0": 0} | {str(number): number - 1 for number in range(1, 257)}
_MANY_LABELS, _LONGEST_PHONE_S = 20, 0.095


def find_stm(corpus: Corpus) -> list[str]:
    """NIST's STM, as in TED-LIUM: lines of ``recording channel speaker start end <label> words``."""
    return corpus.named(r"[^/]+\.stm")


def choose_stm(corpus: Corpus, lists: list[str]) -> list[str]:
    """TED-LIUM 3 lists its talks again in other folders. Those in ``legacy`` have the usual splits."""
    corpus.explained.update(lists)
    legacy = {basename(path) for path in lists if "/legacy/" in path}
    if not legacy:
        return lists
    others = [path for path in lists if "/legacy/" not in path and "/speaker-adaptation/" not in path]
    return [path for path in lists if "/legacy/" in path] + [path for path in others if basename(path) not in legacy]


def _stm_split(corpus: Corpus, path: str) -> str | None:
    if re.search(r"/TEDLIUM[^/]*/data/stm/[^/]*$", path):  # legacy/train only links to these
        return "train"
    if basename(dirname(path)) == "stm":  # its files are named after talks, and one may be about a test
        return split_called(basename(dirname(dirname(path)))) or split_named(dirname(corpus.name(path)))
    return split_named(corpus.name(path))


def read_stm(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    beside = f"{dirname(dirname(path))}/sph"
    folder = beside if corpus.tree.relative(beside) in corpus.tree.audio_folders else dirname(path)
    split, ids = _stm_split(corpus, path), Counter[str]()
    for recording, channel, cue in nist.read_stm(corpus.lines(path)):
        raw = cue.columns.pop("raw_text") if isinstance(cue, Cue) else None
        utterance = _on_track(cue, AudioName(recording, folder), channel, split)
        if isinstance(cue, Cue):
            side = f"-{channel}" if utterance.segment.side else ""
            ids[id := f"{without_audio_suffix(recording)}{side}_{round(cue.start * 1000):08}"] += 1
            utterance.id = f"{id}_{ids[id]}" if ids[id] > 1 else id  # two people may begin at once
            utterance.transcript, utterance.raw_transcript = cue.text, raw
            utterance.segment = utterance.segment.replace(expects_mono=True)
        yield utterance


def find_ctm(corpus: Corpus) -> list[str]:
    """NIST's CTM: lines of ``recording channel start duration word``. An RTTM of the same name gives the speakers."""
    return corpus.named(r"[^/]+\.ctm")


def find_rttm(corpus: Corpus) -> list[str]:
    """NIST's RTTM: speakers' turns, with words only if it has ``LEXEME`` lines."""
    return corpus.named(r"[^/]+\.rttm")


def read_ctm(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    turns = corpus.existing(f"{path.removesuffix('.gz').rpartition('.')[0]}.rttm")
    corpus.explained.add(turns or path)
    tracks = nist.read_ctm(corpus.lines(path), nist.read_rttm(corpus.lines(turns)) if turns else {})
    if any(_are_phones(cues) for cues in tracks.values()):
        raise corpus.refusal(corpus.name(path), "its labels are too short for words, so they seem to be phones")
    return _on_tracks(corpus, path, tracks)


def _are_phones(cues: Cues) -> bool:
    lengths = [end - start for cue in cues if isinstance(cue, Cue) for _, start, end in cue.columns[WORD_TIMES]]
    return len(lengths) > _MANY_LABELS and median(lengths) < _LONGEST_PHONE_S


def read_rttm(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    return _on_tracks(corpus, path, nist.read_rttm(corpus.lines(path)))


def _on_tracks(corpus: Corpus, path: str, tracks: nist.ByTrack) -> Iterator[ListedUtterance]:
    folder, split = dirname(path), split_named(corpus.name(path))
    for (recording, channel), cues in tracks.items():
        yield from (_on_track(cue, AudioName(recording, folder), channel, split) for cue in cues)


def _on_track(cue: Cue | BadCue, audio: AudioName, channel: str, split: str | None) -> ListedUtterance:
    utterance = as_utterance(cue, audio, needs_words=False)
    utterance.segment = utterance.segment.replace(side=_SIDES.get(channel), overshoot_s=OVERSHOOT_S)
    utterance.split = split
    return utterance
