"""The registry of layouts, in the order in which they are tried."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from speechpack.core.errors import SpeechpackError, Unexplained, UsageError, hint, with_lines
from speechpack.corpus.checks import no_layout
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import (
    exports,
    folders,
    huggingface,
    kaldi,
    known,
    lhotse,
    lists,
    returnn,
    shards,
    timed,
    toolkits,
)
from speechpack.corpus.layouts.rows import ROWS, read_plain_rows
from speechpack.corpus.layouts.stated import Reading
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.speakers import BY_PATHS
from speechpack.formats.timed.files import CUE_READERS
from speechpack.layout.builtin import builtin_paths, load_layout
from speechpack.layout.draft import draft_lines
from speechpack.layout.language import LAYOUT_FILE, LayoutFile, parse_layout
from speechpack.layout.lists import Fields
from speechpack.storage.files import PathLike, local_path


class Layout(NamedTuple):
    name: str
    find: Callable[[Corpus], list[str]]
    """The lists that this layout recognises, if any. It changes nothing, and refuses nothing."""
    read: Callable[[Corpus, str], Iterable[ListedUtterance]]
    """The utterances of one of those lists."""
    choose: Callable[[Corpus, list[str]], list[str]] = lambda corpus, lists: lists
    """Those of the lists that are to be read, where some repeat others."""
    like: str = ""
    """The layout whose rules for speakers' labels and overlaps hold, if that is another."""
    is_stated: bool = False
    """Whether its user wrote it, so that nothing in its reading is second-guessed."""
    enters_archives: bool = False
    """Whether it needs none of the corpus's archives but those that it enters itself."""


class Detected(NamedTuple):
    """A layout that claims a corpus, with the lists that it found."""

    layout: Layout
    lists: tuple[str, ...]


def as_layout(file: LayoutFile) -> Layout:
    def find(corpus: Corpus) -> list[str]:
        return [corpus.root] if fitting_form(file, corpus) else []

    def read(corpus: Corpus, root: str) -> list[ListedUtterance]:
        return Reading((file.other_forms and fitting_form(file, corpus)) or file, corpus).utterances()

    return Layout(file.name, find, read, like=_like(file), is_stated=not file.is_builtin)


def fitting_form(file: LayoutFile, corpus: Corpus) -> LayoutFile | None:
    return next((form for form in (file, *file.other_forms) if Reading(form, corpus.scratch()).has_evidence()), None)


def _like(file: LayoutFile) -> str:
    """Labels inside a recording's own transcript may be a diariser's. Those in a path, or set, are people."""
    paths = [*file.audio, *(pattern for entry in file.lists for pattern in entry.files)]
    if not file.lists or "speaker" in file.changes.templates or any("speaker" in own.names for own in paths):
        return BY_PATHS
    first = file.lists[0]
    is_timed = (
        first.format in CUE_READERS or "start" in first.fields or any("start" in own.names for own in first.lines)
    )
    if is_timed and any(set(first.files[0].names).intersection(own.names) - {"split"} for own in file.audio):
        return "timed"
    return "json" if first.format == "json" else "segments"


def of_rows(rows: list[Fields]) -> Layout:
    return Layout(ROWS, lambda corpus: [corpus.root], partial(read_plain_rows, rows), like="json", is_stated=True)


_FILES = [as_layout(load_layout(path, name, is_builtin=True)) for name, path in builtin_paths().items()]


LAYOUTS = {  # from the most specific to the most general
    layout.name: layout
    for layout in (
        Layout("export", exports.find_export, exports.read_export),
        Layout("huggingface", huggingface.find, huggingface.read, enters_archives=True),
        *_FILES,
        Layout("kaldi", kaldi.find, kaldi.read),
        Layout("lhotse", lhotse.find, lhotse.read),
        Layout("bliss", returnn.find_bliss, returnn.read_bliss),
        Layout("oggzip", returnn.find_oggzip, returnn.read_oggzip, enters_archives=True),
        Layout("commonvoice", known.find_commonvoice, known.read_commonvoice, known.choose_commonvoice),
        Layout("libritts", known.find_libritts, known.read_libritts),
        Layout("fleurs", known.find_fleurs, known.read_fleurs, known.choose_fleurs, enters_archives=True),
        Layout("aishell", known.find_aishell, known.read_aishell),
        Layout("aishell3", known.find_aishell3, known.read_aishell3),
        Layout("baker", known.find_baker, known.read_baker),
        Layout("festival", toolkits.find_festival, toolkits.read_festival),
        Layout("gigaspeech", known.find_gigaspeech, known.read_gigaspeech),
        Layout("nemotarred", shards.find_nemo_tarred, shards.read_nemo_tarred, shards.choose_nemo_tarred),
        Layout("webdataset", shards.find_webdataset, shards.read_webdataset),
        Layout("audiofolder", lists.find_audiofolder, lists.read_audiofolder),
        Layout("ljspeech", lists.find_ljspeech, read_table, lists.distinct_lists),
        Layout("nemo", lists.find_nemo, lists.read_nemo, lists.splits_if_any),
        Layout("sphinx", toolkits.find_sphinx, toolkits.read_sphinx),
        Layout("filelist", lists.find_filelist, lists.read_filelist, lists.choose_filelist),
        Layout("segments", lists.lists_of_segments, read_table, lists.choose_segments),
        Layout("prompts", lists.find_prompts, lists.read_prompts, lists.choose_prompts),
        Layout("timed", timed.find, timed.read),
        Layout("sidecar", folders.find_sidecar, folders.read_sidecar),
        Layout("stm", toolkits.find_stm, toolkits.read_stm, toolkits.choose_stm),
        Layout("ctm", toolkits.find_ctm, toolkits.read_ctm, like="timed"),
        Layout("json", lists.find_json, lists.read_nemo, lists.splits_if_any),
        Layout("rttm", toolkits.find_rttm, toolkits.read_rttm, like="timed"),
        Layout("audio", folders.find_audio, folders.read_audio),
    )
}


def plain_layout_name(name: str) -> str:
    plain = re.sub(r"[-_ ]", "", name.lower())
    return "timed" if plain in CUE_READERS and plain not in (*LAYOUTS, "tiers", "textgrid") else plain


def stated_layout(asked: PathLike | None) -> LayoutFile | None:
    """The file that ``--layout`` names, unless that is a built-in layout."""
    if not asked or (isinstance(asked, str) and plain_layout_name(asked) in LAYOUTS):
        return None
    if os.path.isfile(path := local_path(asked)):
        return load_layout(path, path.name)
    advice = "check the path" if re.search(r"[./\\]", str(asked)) else hint(plain_layout_name(str(asked)), LAYOUTS)
    raise UsageError(f"unknown layout {os.fspath(asked)!r}: it is neither built in nor a file; {advice}")


def own_layout(corpus: Corpus) -> LayoutFile | None:
    """The one at the corpus's top."""
    names = () if corpus.given else (LAYOUT_FILE, "layout.yml")
    name = next((name for name in names if f"{corpus.root}/{name}" in corpus.list_files()), None)
    return load_layout(corpus.archives.file(f"{corpus.root}/{name}"), name) if name else None


def detect(corpus: Corpus, asked: str | LayoutFile | None) -> Detected:
    """It changes nothing in the corpus."""
    if isinstance(stated := asked or own_layout(corpus), LayoutFile):
        return Detected(as_layout(stated), (corpus.root,))
    if stated:
        layout = LAYOUTS[plain_layout_name(stated)]
        if layout.name in ("audio", "sidecar", "webdataset"):
            return Detected(layout, (corpus.tree.root,))
        if layout in _FILES or corpus.given:
            return Detected(layout, (corpus.root if layout in _FILES else corpus.given or "",))
    for candidate in [layout] if stated else LAYOUTS.values():
        if lists := candidate.find(corpus):
            return Detected(candidate, tuple(lists))
    raise no_layout(corpus, stated)


@contextmanager
def drafting(corpus: Corpus) -> Iterator[None]:
    """Within this block, a refusal gets a draft of a layout file."""
    try:
        yield
    except Unexplained as error:
        raise with_lines(error, draft_for(corpus, error.file)) from None


def draft_for(corpus: Corpus, blamed: str) -> list[str]:
    def fits(text: str) -> bool:
        with suppress(SpeechpackError):
            return fitting_form(parse_layout(text, LAYOUT_FILE), corpus) is not None
        return False

    audio, trial = list(corpus.tree.visible_audio()), corpus.scratch()
    paths = {corpus.name(path): path for path in [*filter(None, [corpus.given]), *corpus.other_files]}
    return draft_lines(audio, list(paths), blamed, lambda name: trial.table(paths[name]), fits) if audio else []
