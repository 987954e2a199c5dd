"""The groups of a bundle's utterances that stay within one part: those that share sound, and those of ``--by``."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from speechpack.bundle.clips import words_of
from speechpack.bundle.groups import Groups, hashes, link
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import extras_of
from speechpack.bundle.shared_sound import shared_sound
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, hint
from speechpack.text.sentences import sentence_key

_OWN_KEYS = {"speaker": "speakers", "text": "transcripts", "recording": "source recordings", "split": "official splits"}


class Grouping:
    def __init__(self, bundle: BundleReader) -> None:
        self._bundle = bundle

    @cached_property
    def sound(self) -> Array:
        return shared_sound(self._bundle)

    def keys(self, by: str) -> Iterable[str] | None:
        """Each utterance's value, or an empty string. None if the bundle has no such values."""
        if by in ("speaker", "split"):
            return self._bundle.texts(by)
        if by == "text":
            texts = self._bundle.texts("transcript")
            return None if texts is None else map(sentence_key, texts)
        values = [extra.get(by) for extra in extras_of(self._bundle)]
        if any(value is not None for value in values):  # a corpus of clips may have a column `recording` of its own
            return ["" if value is None else value if isinstance(value, str) else json.dumps(value) for value in values]
        digests = self._bundle.numbers("source_digest") if by == "recording" else None
        return None if digests is None else (digest.tobytes().hex() if digest.any() else "" for digest in digests)

    def digests(self, by: str) -> list[str]:
        """Of each utterance's value, since a part must not hold a text that was replaced. Empty where it has none."""
        return [key and words_of(key) for key in self.keys(by) or [""] * len(self._bundle)]

    def _ranks(self, by: str | None, seed: int) -> Array:
        tags = (tag.decode(errors="replace") for tag in self._bundle.tags)
        if by is None:
            return hashes(tags, seed)
        if (keys := self.keys(by)) is None:
            if by in _OWN_KEYS:
                raise SpeechpackError(f"--by {by} needs {_OWN_KEYS[by]}, and {self._bundle.name} has none")
            known = [*_OWN_KEYS, *sorted({name for extra in extras_of(self._bundle) for name in extra})]
            raise UsageError(f"--by: {self._bundle.name} has no column {by!r}; {hint(by, known)}")
        # An utterance without a value is a group by itself.
        return hashes((key or f"\0{tag}" for key, tag in zip(keys, tags, strict=True)), seed)

    def groups(self, by: Sequence[str], seed: int, indices: Array, *, with_sound: bool = True) -> Groups:
        """Those of some utterances, which are joined if they share any of the values."""
        ranks = [self._ranks(key, seed)[indices] for key in by] or [self._ranks(None, seed)[indices]]
        keys = [*ranks, self.sound[indices]] if with_sound else ranks
        return link([np.unique(values, return_inverse=True)[1] for values in keys], ranks[0])


def crossed(by: Sequence[str]) -> list[list[str]]:
    """The keys of each grouping. Sentences would join all speakers into one group, so they are one of their own.

    >>> crossed(["book", "speaker", "text"]), crossed(["text"]), crossed([])
    ([['book', 'speaker'], ['text']], [['text']], [[]])
    """
    others = [key for key in by if key != "text"]
    return [others, ["text"]] if others and "text" in by else [list(by)]
