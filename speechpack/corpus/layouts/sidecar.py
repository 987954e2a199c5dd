"""A transcript beside each recording (``.lab`` or ``.txt``), or a TextGrid whose tiers are speakers."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from speechpack.audio.recording import Recording
from speechpack.core.errors import Fault
from speechpack.corpus.alignments import Interval, is_timed, read_textgrid
from speechpack.corpus.files import SIDECAR_SUFFIXES, Corpus, is_documentation, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, with_segment
from speechpack.storage.tree import basename, dirname

_NO_SPEAKER = {"", "wav", "wavs", "audio", "clips", "data", "recordings"}
_SILENCES = {"", "sil", "sp", "<eps>"}


def find(corpus: Corpus) -> list[str]:
    return [corpus.tree.root] if any(key in corpus.tree.audio for key, _ in _sidecars(corpus)) else []


def _sidecars(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Each key with its best file. Text without audio counts only in a folder where other text has audio."""
    tree = corpus.tree
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path in tree.others:
        key, suffix = os.path.splitext(path)
        if suffix.lower() in SIDECAR_SUFFIXES:
            found[corpus.audio_key(key)][suffix.lower()] = tree.absolute(path)
    paired = {(dirname(key), suffix) for key in found if key in tree.audio for suffix in found[key]}
    for key, files in found.items():
        for suffix in (suffix for suffix in SIDECAR_SUFFIXES if suffix in files):
            is_orphan = suffix == ".lab" or ((dirname(key), suffix) in paired and not is_documentation(key))
            if (key in tree.audio or is_orphan) and not (suffix == ".lab" and _holds_times(corpus, files[suffix])):
                yield key, files[suffix]
                break


def _holds_times(corpus: Corpus, path: str) -> bool:
    return is_timed([line.strip() for line in corpus.first_lines(path)])


def read(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    for key, path in _sidecars(corpus):
        folder = basename(dirname(key))
        is_split = split_named(folder) and not folder.istitle()  # Val is a person
        split = split_named(dirname(key) if is_split else dirname(dirname(key)))
        speaker = None if folder.lower() in _NO_SPEAKER or is_split else folder
        utterance = ListedUtterance(
            key, AudioName(f"{root}/{key}", root), speaker=speaker, split=split, file=corpus.name(path)
        )
        if path.lower().endswith(".textgrid"):
            yield from _from_textgrid(corpus, utterance, path)
        else:
            yield corpus.read_sidecar(utterance, path)


def _from_textgrid(corpus: Corpus, whole: ListedUtterance, path: str) -> Iterator[ListedUtterance]:
    try:
        tiers = read_textgrid(path, corpus.options.encoding)
    except Fault as fault:
        whole.audio = Fault(fault.reason, fault.detail)
        yield whole
        return
    if "phones" in tiers or "words" in tiers:  # an aligner's output for one utterance
        whole.transcript = " ".join(word.label for word in tiers.get("words", ()) if word.label not in _SILENCES)
        yield whole
        return
    is_stereo = len(tiers) > 1 and _count_channels(corpus, whole.id) == 2
    for number, (speaker, intervals) in enumerate(tiers.items()):
        channel = 2 * number // len(tiers) if is_stereo else None
        yield from (_turn(whole, speaker, interval, channel) for interval in intervals if interval.label)


def _turn(whole: ListedUtterance, speaker: str, interval: Interval, channel: int | None) -> ListedUtterance:
    id = f"{whole.id}_{speaker}_{round(interval.start * 1000):08}"
    utterance = ListedUtterance(id, whole.audio, interval.label, None, speaker, whole.split, file=whole.file)
    return with_segment(utterance, interval.start, interval.end, channel)


def _count_channels(corpus: Corpus, key: str) -> int:
    with suppress(Fault, KeyError), Recording(corpus.tree.absolute(corpus.tree.audio[key])) as recording:
        return recording.header.channels
    return 1
