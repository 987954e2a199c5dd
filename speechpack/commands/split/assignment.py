"""Gives each utterance its part: by a draw, by the corpus's own splits, or by the user's lists."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from speechpack.bundle.groups import Groups, hashes, link, numbered, sentence_key
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import matching
from speechpack.bundle.shared_sound import shared_sound
from speechpack.commands.split import draw
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, some
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger
from speechpack.core.sizes import Size
from speechpack.core.where import Condition
from speechpack.storage.textfiles import Ids, read_ids

_PART_NAME = re.compile(r"\w[\w.+-]{0,99}")


@dataclass
class Assignment:
    """The assignment of a bundle's utterances to parts."""

    bundle: BundleReader
    parts: dict[str, Array] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    """Its skipped entries are the utterances that no part gets."""

    def __post_init__(self) -> None:
        self.kept = np.arange(len(self.bundle))

    @cached_property
    def audio(self) -> Array:
        return shared_sound(self.bundle)

    def keys(self, by: str) -> Iterable[str] | None:
        """Each utterance's speaker or sentence, if the bundle has them."""
        texts = self.bundle.texts("speaker" if by == "speaker" else "transcript")
        return texts if by == "speaker" or texts is None else map(sentence_key, texts)

    def _leave_out(self, indices: Iterable[int], reason: str, detail: str) -> None:
        for index in indices:
            self.ledger.skip(self.bundle[index].id, reason, detail)

    def _find(self, ids: Ids, option: str) -> Array:
        found = {id: self.bundle.find(id) for id in read_ids(ids)}
        if unknown := [id for id, index in found.items() if index is None]:
            detail = f"{option} names {len(unknown)} ids that the bundle lacks: {some(unknown)}"
            self.ledger.warn(WHOLE_CORPUS, "unknown_ids", detail)
        return np.array(sorted({index for index in found.values() if index is not None}), np.int64)

    def exclude(self, ids: Ids) -> None:
        excluded = self._find(ids, "--exclude")
        self._leave_out(excluded, "excluded", "it is in the list given to --exclude")
        self.kept = np.setdiff1d(self.kept, excluded)
        if not len(self.kept):
            raise SpeechpackError("--exclude leaves no utterances")

    def keep_where(self, condition: Condition) -> None:
        meeting = matching(self.bundle, condition)
        self._leave_out(np.setdiff1d(self.kept, meeting), "filtered_where", condition.why_left_out)
        self.ledger.warnings += [Entry(WHOLE_CORPUS, "missing_values", remark) for remark in condition.remarks()]
        self.kept = np.intersect1d(self.kept, meeting)
        if not len(self.kept):
            raise SpeechpackError("--where and --exclude leave no utterances")

    def by_lists(self, lists: Mapping[str, Ids]) -> None:
        self._name({name: np.intersect1d(self._find(ids, f"--part {name}"), self.kept) for name, ids in lists.items()})

    def by_official(self) -> None:
        splits = self.bundle.texts("split")
        if splits is None:
            raise SpeechpackError(f"{self.bundle.name} records no official splits; draw one with --test")
        numbers = numbered(splits)[self.kept]
        self._name({splits[n]: self.kept[numbers == n] for n in np.unique(numbers).tolist() if splits[n]})

    def _name(self, parts: dict[str, Array]) -> None:
        for name, indices in parts.items():
            if not _PART_NAME.fullmatch(name) or sum(name.casefold() == other.casefold() for other in parts) > 1:
                raise UsageError(
                    f"{name!r} cannot name a part's file; use letters, digits, '_' and '-', each name once"
                )
            if not len(indices):
                raise SpeechpackError(f"the part {name!r} would be empty; check its ids against the bundle's")
        uses = np.bincount(np.concatenate([self.kept[:0], *parts.values()]), minlength=len(self.bundle))
        if uses.max() > 1:
            raise SpeechpackError(f"{self.bundle[int(uses.argmax())].id!r} is in two parts; keep it in one list")
        if not parts:
            raise SpeechpackError("no utterance is left in any part")
        self._leave_out(self.kept[uses[self.kept] == 0], "in_no_part", "no list or official split has it")
        self.parts = parts

    def _groups(self, by: str | None, seed: int) -> Groups:
        tags = (tag.decode(errors="replace") for tag in self.bundle.tags)
        keys = self.keys(by) if by else tags
        if keys is None:
            what = "speakers" if by == "speaker" else "transcripts"
            raise SpeechpackError(f"--by {by} needs {what}, and {self.bundle.name} has none")
        if by:  # an utterance without a speaker or text is a group by itself
            keys = (key or f"\0{tag}" for key, tag in zip(keys, tags, strict=True))
        ranks = hashes(keys, seed)[self.kept]
        links = [np.unique(values, return_inverse=True)[1] for values in (ranks, self.audio[self.kept])]
        return link(links, ranks)

    def by_draw(self, sizes: Mapping[int, Size], by: Collection[str], stratify: bool, seed: int, multiple: int) -> None:
        wanted = draw.targets(sizes, self.kept, self.bundle.durations, multiple)
        if len(by) == 2:
            groups = self._groups("text", seed)
            parts = draw.draw_crossed(self._groups("speaker", seed), groups, wanted)
        else:
            key = next(iter(by), None)
            groups = self._groups(key, seed)
            if stratify:
                if (speakers := self.keys("speaker")) is None:
                    raise SpeechpackError(f"--stratify needs speakers, and {self.bundle.name} has none")
                numbers = numbered(speaker or "\0" for speaker in speakers)[self.kept]
                parts = draw.draw_stratified(groups, wanted, numbers)[groups.of]
            else:
                what = {"speaker": "speakers", "text": "sentences", None: "utterances"}[key]
                parts = draw.draw(groups, wanted, what, exact=key is None)[groups.of]
        if empty := [draw.NAMES[part] for part in (draw.TRAIN, *wanted) if part not in parts]:
            raise SpeechpackError(f"too few speakers or sentences are left for {empty[0]}; change the sizes or --by")
        before = parts.copy()
        draw.round_down(parts, groups, list(wanted), multiple)
        if len(by) == 2:  # moving these utterances to train would put their speakers in two parts
            parts[parts != before] = draw.LEFT_OUT
        for part, target in wanted.items():
            if not 0.5 < (ratio := target.weights[parts == part].sum() / target.amount) < 2:
                detail = f"{draw.NAMES[part]} is {ratio:.1f} times the size asked for, since groups stay whole"
                self.ledger.warn(WHOLE_CORPUS, "size_missed", detail)
        detail = "its speaker is in one part and its sentence in another"
        self._leave_out(self.kept[parts == draw.LEFT_OUT], "links_parts", detail)
        self.parts = {draw.NAMES[part]: self.kept[parts == part] for part in (draw.TRAIN, *reversed(list(wanted)))}
