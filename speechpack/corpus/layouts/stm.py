"""NIST's STM, as in TED-LIUM: lines of ``recording channel speaker start end <label> words``."""

import re
from collections import Counter
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_called, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed, seconds, with_segment
from speechpack.storage.paths import basename, dirname, without_audio_suffix

_LINE = re.compile(r"(\S+)\s+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)(?:\s+<([^<>\s]*,[^<>]*|NA|[oO])>)?(?:\s+(.*))?")
_SIDES = {"A": 0, "B": 1, "a": 0, "b": 1, "0": 0} | {str(number): number - 1 for number in range(1, 257)}
_NOT_WORDS = re.compile(r"(?<=\S)\(\d\)(?!\S)|(?<!\S)<sil>(?!\S)")  # a pronunciation's number, and a pause
_OVERSHOOT_S = 0.4999  # times are rounded, and Kaldi's recipes allow this much


def find(corpus: Corpus) -> list[str]:
    """TED-LIUM 3 lists its talks again in other folders. Those in ``legacy`` have the usual splits."""
    lists = corpus.named(r"[^/]+\.stm")
    corpus.explained.update(lists)
    legacy = {basename(path) for path in lists if "/legacy/" in path}
    if not legacy:
        return lists
    others = [path for path in lists if "/legacy/" not in path and "/speaker-adaptation/" not in path]
    return [path for path in lists if "/legacy/" in path] + [path for path in others if basename(path) not in legacy]


def _split(corpus: Corpus, path: str) -> str | None:
    if re.search(r"/TEDLIUM[^/]*/data/stm/[^/]*$", path):  # legacy/train only links to these
        return "train"
    if basename(dirname(path)) == "stm":  # its files are named after talks, and one may be about a test
        return split_called(basename(dirname(dirname(path)))) or split_named(dirname(corpus.name(path)))
    return split_named(corpus.name(path))


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    beside = f"{dirname(dirname(path))}/sph"
    folder = beside if corpus.tree.relative(beside) in corpus.tree.audio_folders else dirname(path)
    split, ids = _split(corpus, path), Counter[str]()
    for number, line in corpus.lines(path):
        if line.startswith(";"):
            continue
        try:
            utterance = _utterance(line, folder)
        except ValueError:
            utterance = malformed(number, "expected `recording channel speaker start end words`; fix the line")
        if utterance is None:
            corpus.note("stretches that an STM marks as gaps, or as not to be scored, are no utterances")
            continue
        ids[utterance.id] += 1
        if utterance.id and ids[utterance.id] > 1:  # two people begin at once
            utterance.id += f"_{ids[utterance.id]}"
        utterance.line, utterance.split = number, split
        yield utterance


def _utterance(line: str, folder: str) -> ListedUtterance | None:
    if not (match := _LINE.fullmatch(line)):
        raise ValueError(line)
    recording, channel, speaker, start, end, label, raw = match.groups("")
    start_s, end_s = seconds(start), seconds(end)
    if speaker == "inter_segment_gap" or raw.lower() == "ignore_time_segment_in_scoring":
        return None
    side = _SIDES.get(channel)
    id = f"{without_audio_suffix(recording)}{f'-{channel}' if side else ''}_{round(start_s * 1000):08}"
    gender = next((word for word in label.split(",") if word in ("male", "female")), None)
    text = " ".join(_NOT_WORDS.sub("", raw).split())
    utterance = ListedUtterance(id, AudioName(recording, folder), text, " ".join(raw.split()), speaker)
    utterance.extra = extra({"gender": gender})
    with_segment(utterance, start_s, end_s)
    utterance.segment = utterance.segment._replace(side=side, expects_mono=True, overshoot_s=_OVERSHOOT_S)
    return utterance
