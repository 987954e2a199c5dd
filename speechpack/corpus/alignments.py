"""An utterance's timed labels, from the TextGrid, HTK, Festival or TIMIT file that has its name."""

import os
import re

from speechpack.core.errors import CorpusError, Fault, attempt, hint
from speechpack.corpus.endings import Partners
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.tree import Tree
from speechpack.formats.timed.labels import HTK_RATE, TIMIT_RATE, MasterLabels, is_label_file, read_labels
from speechpack.formats.timed.textgrid import read_textgrid
from speechpack.formats.timed.times import Interval, Timeline
from speechpack.storage.paths import basename, nfc

_NO_WORD = re.compile(r"|sil|spn?|<.*>|\[.*\]")


class AlignmentFinder:
    """Finds and reads the alignment file of each utterance. The last file stays in memory."""

    def __init__(self, tree: Tree, corpus: Corpus, tier: str) -> None:
        self._tier, self._corpus = tier, corpus
        self._last: tuple[str, dict[str | None, Timeline] | Fault] = ("", {})
        self._words = Timeline(())
        self._master = MasterLabels(tier)
        for path in (path for path in tree.others if path.lower().endswith(".mlf")):
            self._master.add(path, self._lines(tree.absolute(path)))
        files = {key: key for key in self._master.entries}
        for suffix in (".lab", ".wrd" if tier == "words" else ".phn", ".textgrid"):  # later ones take priority
            for path in (path for path in tree.others if path.lower().endswith(suffix)):
                if suffix != ".lab" or is_label_file(corpus.first_lines(tree.absolute(path))[:20]):
                    files[nfc(os.path.splitext(path)[0])] = tree.absolute(path)
        self._partners = Partners(files, corpus.tree, corpus.listed)

    def _lines(self, path: str) -> list[str]:
        return [line for _, line in self._corpus.lines(path)]

    def read(self, utterance: ListedUtterance, *, in_recording_time: bool) -> tuple[list[Interval], str]:
        """An utterance's intervals in order, with times from its own start, and the words of its TextGrid, if any."""
        found = self._partners.find(utterance)
        if found is None:
            raise Fault("missing_alignment", "no TextGrid, .lab or .PHN file has its name; align it, or see --folder")
        path, spans_recording = found
        if self._last[0] != path:
            self._words = Timeline(())
            self._last = path, attempt(self._read, path)
        timelines = self._last[1]
        if isinstance(timelines, Fault):
            raise Fault(timelines.reason, timelines.detail)
        segment, timeline = utterance.segment, timelines.get(utterance.speaker, timelines[None])
        in_recording_time |= spans_recording or timeline.begins_at(segment.start)
        start, end = (segment.start, segment.end) if in_recording_time else (0, None)
        inside = timeline.between(start, end or float("inf"))
        if not inside or any(interval.end < interval.start for interval in inside):
            raise Fault("bad_alignment", f"{basename(path)} has no labels here, or times that run backwards")
        words = (own.label for own in self._words.between(start, end or float("inf")))
        return inside, " ".join(word for word in words if not _NO_WORD.fullmatch(word))

    def _read(self, path: str) -> dict[str | None, Timeline]:
        """A file's labels under None, and each speaker's own where it has tiers for several."""
        if path not in self._master.entries and path.lower().endswith(".textgrid"):
            return self._read_tiers(path)
        try:
            lines = self._master.lines(path) if path in self._master.entries else self._lines(path)
            rate = TIMIT_RATE if path.lower().endswith((".phn", ".wrd")) else HTK_RATE
            return {None: Timeline(read_labels(lines, rate))}
        except CorpusError as error:
            advice = "save it as plain text in UTF-8, or give --encoding"
            raise Fault("bad_alignment", f"{basename(path)} cannot be read or decoded; {advice}") from error
        except ValueError as error:
            raise Fault("bad_alignment", f"{basename(path)} holds no lines of `start end label`; check it") from error

    def _read_tiers(self, path: str) -> dict[str | None, Timeline]:
        tiers = read_textgrid(self._corpus.archives.file(path), self._corpus.options.encoding)
        self._words = Timeline(tiers.get("words", ()))
        names = [name for name in tiers if name.rpartition(" - ")[2].lower() == self._tier.lower()]
        if not names:
            raise Fault("bad_alignment", f"{basename(path)} has no tier {self._tier!r}; {hint(self._tier, tiers)}")
        if len(names) == 1:
            return {None: Timeline(tiers[names[0]])}
        labelled = {name: [interval for interval in tiers[name] if interval.label] for name in names}
        timelines: dict[str | None, Timeline] = {
            nfc(name.rpartition(" - ")[0]): Timeline(intervals) for name, intervals in labelled.items()
        }
        timelines[None] = Timeline(interval for intervals in labelled.values() for interval in intervals)
        return timelines
