"""Lists what is to be cut: the recordings of a folder with their scripts, or the utterances of any other corpus."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from speechpack.api.sources import is_bundle, list_bundle
from speechpack.audio.recording import OpenRecordings, Recording
from speechpack.commands.segment.script import MAX_SCRIPT_CHARACTERS
from speechpack.core.errors import CorpusError, Fault, some
from speechpack.core.terminal import interrupt_deferred
from speechpack.corpus.files import Corpus, ListOptions, is_documentation
from speechpack.corpus.layouts import detect, drafting, folders, stated_layout, timed
from speechpack.corpus.layouts.lists import lists_of_segments
from speechpack.corpus.listing import Listing, Subset, list_as
from speechpack.corpus.lists.tables import sniff
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.roots import open_corpus
from speechpack.layout.language import LayoutFile
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike
from speechpack.storage.locations import Location

NumberedLines = list[tuple[int, str]]


@dataclass
class Sources:
    listing: Listing
    scripts: dict[str, str] = field(default_factory=dict)
    """By id, the file with the words of a recording that has one."""
    shared_script: str | None = None
    """The one text file beside recordings that have none of their own."""

    @cached_property
    def utterances(self) -> list[ListedUtterance]:
        return list(self.listing.manifest)

    @property
    def corpus(self) -> Corpus:
        return self.listing.corpus

    def has_own_text(self, source: ListedUtterance) -> bool:
        return source.id in self.scripts or bool(source.transcript)

    def script_name(self, source: ListedUtterance) -> str | None:
        """How the report names a source's script, if it has one."""
        if path := self.scripts.get(source.id, self.shared_script):
            return self.corpus.name(path)
        return source.origin if source.transcript else None

    def script_lines(self, source: ListedUtterance) -> NumberedLines:
        path = self.scripts.get(source.id, self.shared_script)
        if path is None:
            return [(source.line or 1, source.raw_transcript or source.transcript or "")]
        try:
            if path in self.corpus.once(timed.transcripts_by_recording, self.corpus.root).get(source.id, ()):
                cues = timed.read_cues(self.corpus, source.id, path)
                return [(cue.line, cue.transcript) for cue in cues if cue.transcript]
            return self._read_script(path)
        except CorpusError as error:
            raise Fault("bad_text", str(error)) from error

    def _read_script(self, path: str) -> NumberedLines:
        lines, size = [], 0
        for number, line in self.corpus.file(path).numbered_lines():
            lines.append((number, line))
            if (size := size + len(line) + 1) > MAX_SCRIPT_CHARACTERS:
                limit = f"{MAX_SCRIPT_CHARACTERS:,} characters"
                raise Fault("transcript_too_long", f"the script is over the limit of {limit}; divide it by chapter")
        return lines


def list_sources(
    source: Path,
    output: Path,
    audio_root: Path | None,
    named: PathLike | None,
    options: ListOptions,
    archives: Archives,
) -> Sources:
    if is_bundle(source):
        return Sources(list_bundle(source, output, options, Subset(), archives))
    layout = stated_layout(named) or (os.fspath(named) if named else None)
    corpus = open_corpus(source, audio_root, options, archives, layout)
    if not corpus.given:  # the lists of earlier runs are not the corpus
        earlier = {corpus.tree.relative(path) for path in lists_of_segments(corpus)}
        corpus.tree.others = [path for path in corpus.tree.others if path not in earlier]
        corpus.forget_views()
    with drafting(corpus):
        return _list_corpus(corpus, layout, root_first=audio_root is not None)


def _list_corpus(corpus: Corpus, layout: str | LayoutFile | None, *, root_first: bool) -> Sources:
    detected = detect(corpus, layout)
    reader, lists = detected.layout, detected.lists
    names_no_audio = reader.name == "prompts" and not any((found := sniff(corpus, p)) and found.fit for p in lists)
    is_subtitles = reader.name == "timed" and corpus.given
    if not (reader.name in ("audio", "sidecar", "timed") or (names_no_audio and not corpus.given)) or is_subtitles:
        return Sources(list_as(corpus, detected, Subset(), root_first=root_first, is_chosen=bool(layout)))
    return _list_recordings(corpus, with_scripts=layout != "audio")


def _list_recordings(corpus: Corpus, *, with_scripts: bool) -> Sources:
    """Each recording is one source, whatever lies beside it."""
    notes = list(corpus.notes)
    listing = list_as(corpus, detect(corpus, "audio"), Subset(), root_first=False, is_chosen=True)
    corpus.notes[:] = notes
    sources = Sources(listing)
    if not with_scripts:
        return sources
    for source in sources.utterances:
        source.speaker, source.split = folders.speaker_and_split(corpus, source.id)
    with_times = corpus.once(timed.transcripts_by_recording, corpus.root)
    plain = {key: path for key, path in folders.sidecars(corpus) if path.lower().endswith((".txt", ".lab"))}
    files = {key: paths[0] for key, paths in with_times.items()} | plain
    sources.scripts = {source.id: files[source.id] for source in sources.utterances if source.id in files}
    texts = [path for path in corpus.other_files if path.lower().endswith(".txt") and not is_documentation(path)]
    if len(texts) == 1 and not sources.scripts:
        sources.shared_script = texts[0]
    return sources


def no_script(sources: Sources, source: ListedUtterance) -> Fault:
    others = [sources.corpus.name(path) for path in sources.corpus.other_files]
    wanted = f"{os.path.basename(source.id)}.txt"
    found = f" (the other files are {some(others, 3)})" if others and not sources.scripts else ""
    return Fault("missing_transcript", f"it has no script{found}; save one beside it as plain text, named {wanted!r}")


def open_recording(location: Location, recordings: OpenRecordings) -> Recording:
    with interrupt_deferred():  # a decoder's callback would swallow Ctrl-C
        return recordings.get(location)
