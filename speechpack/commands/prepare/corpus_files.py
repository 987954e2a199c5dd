"""Lists a corpus of files for ``prepare``. A refusal gets a draft of a layout file, and only remedies that work."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from speechpack.commands.prepare.invocation import Invocation
from speechpack.core.errors import CorpusError, SpeechpackError, remedies_of, some, with_remedies
from speechpack.corpus.checks import mostly_fails
from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.layouts import detect, draft_for, drafting, own_layout
from speechpack.corpus.listing import Listing, Subset, list_as
from speechpack.corpus.roots import open_corpus
from speechpack.layout.language import LayoutFile
from speechpack.storage.archives import Archives
from speechpack.storage.files import PathLike


@dataclass(frozen=True)
class CorpusFiles:
    path: PathLike
    prompts: PathLike | None
    audio_root: PathLike | None
    options: ListOptions
    archives: Archives
    is_foreign: Callable[[str], bool]
    reads_textgrids: bool
    """Whether the recipe takes them as alignments."""

    def listed(self, invocation: Invocation, subset: Subset, notes: list[str]) -> Listing:
        layout = invocation.named_layout(notes)
        corpus = self._open(layout)
        if not layout:
            layout = invocation.layout_file = own_layout(corpus)
        invocation.refuse_guessing()
        try:
            with drafting(corpus):
                listing = self._list(corpus, layout, subset)
        except CorpusError as error:
            if lost := invocation.lost_lists(corpus):
                error.args = (f"the bundle was made from {some(lost, 3)}, which is gone; restore it. {error.args[0]}",)
            with_remedies(error, *(remedy for remedy in remedies_of(error) if self._works(remedy, layout)))
            raise
        if mostly_fails(listing.ledger.skipped, listing.listed) and not isinstance(layout, LayoutFile):
            listing.draft = draft_for(corpus, corpus.listed[0].file)
        return listing

    def _open(self, layout: str | LayoutFile | None) -> Corpus:
        lists, root = (self.prompts, self.path) if self.prompts else (self.path, self.audio_root)
        corpus = open_corpus(lists, root, self.options, self.archives, layout, self.is_foreign)
        if self.reads_textgrids:
            corpus.explained.update(path for path in corpus.other_files if path.lower().endswith(".textgrid"))
        return corpus

    def _list(self, corpus: Corpus, layout: str | LayoutFile | None, subset: Subset) -> Listing:
        root_first = bool(self.prompts or self.audio_root)
        return list_as(corpus, detect(corpus, layout), subset, root_first=root_first, is_chosen=bool(layout))

    def _works(self, remedy: Sequence[str], layout: str | LayoutFile | None) -> bool:
        flags = zip(remedy[::2], remedy[1::2], strict=True)
        changes: dict[str, Any] = {flag.removeprefix("--").replace("-", "_"): value for flag, value in flags}
        layout, prompts = changes.pop("layout", layout), changes.pop("prompts", self.prompts)
        if prompts and self.audio_root:
            return False
        with suppress(SpeechpackError):
            trial = replace(self, prompts=prompts, options=replace(self.options, **changes))
            listing = trial._list(trial._open(layout), layout, Subset())
            return bool(listing.manifest) and not mostly_fails(listing.ledger.skipped, listing.listed)
        return False
