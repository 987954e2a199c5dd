"""What a bundle records about how it was made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MIXED_REVISIONS = 0
"""The revision of a kind whose rows come from different releases. No release reuses them."""


@dataclass(frozen=True)
class BundleHeader:
    made_by: str = ""
    """``prepare``, ``split``, ``import`` or ``writer``."""
    recipe: dict[str, Any] | None = None
    """As it was stored, so without the keys that later releases added."""
    numerics: int | None = None
    """The revision of decoding and of the audio chain. None means that the rows are not just the recipe's."""
    revisions: dict[str, int] | None = None
    """The revision of each kind of stream in the recipe. Without them, all are 1."""
    tools: dict[str, str] | None = None
    """The versions of outside programs that decided labels."""
    kernel_streams: list[str] | None = None
    """The streams that the compiled kernel made. With a list, even an empty one, it took the quality measures too."""
    part: str | None = None
    """In a split, this part's name."""
    replaced: list[str] | None = None
    """The recipe's streams whose rows a ``Writer`` has replaced."""
    cache: dict[str, Any] | None = None
    """From a ``Writer`` with a cache: the digest of its ``key``, and those of the utterances that it ``skipped``."""

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "BundleHeader":
        return cls(**{key: document[key] for key in vars(cls()) if key in document})

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None or key == "recipe"}
