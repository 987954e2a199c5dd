"""Brings what several sources say of one stream to a single description, or refuses them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from speechpack.commands.import_.source import same_rate
from speechpack.core.errors import CorpusError

_SAYS_NOTHING = (None, 0, "features", "classes", "integers")
"""The values that a stream gets anyway when nothing is known of it."""


class Claim(NamedTuple):
    """What one source says of a stream."""

    source: str
    known: Mapping[str, Any]


def cannot_join(first: str, other: str, why: str) -> CorpusError:
    return CorpusError(f"{first} and {other} cannot be imported together: {why}; import each into a bundle of its own")


def united(stream: str, claims: Sequence[Claim]) -> tuple[dict[str, Any], list[str]]:
    """The description that holds for all sources, and the facts that it leaves out because only some give them."""
    if len(claims) == 1:
        return dict(claims[0].known), []
    known: dict[str, Any] = {}
    left_out = []
    if labels := _united_labels(stream, claims):
        known |= {"labels": labels, "pad": claims[0].known.get("pad", 0)}  # the first source keeps its ids
    if labels and any(claim.known["labels"] != labels for claim in claims):
        known["dtype"] = "int32"  # the new ids may not fit a source's own type
    elif dtypes := [claim.known["dtype"] for claim in claims if "dtype" in claim.known]:
        known["dtype"] = np.result_type(*set(dtypes)).name
    for key in ("kind", "traits", "frame_rate", "levels", "pad"):
        stating = [claim for claim in claims if claim.known.get(key) is not None]
        if key in known or not stating:
            continue
        refuse_different(stream, key, stating)
        if len(stating) == len(claims):
            known[key] = stating[0].known[key]
        elif stating[0].known[key] not in _SAYS_NOTHING:
            left_out.append(key)
    return known, left_out


def refuse_different(stream: str, key: str, claims: Sequence[Claim]) -> None:
    for claim in claims[1:]:
        ours, theirs = claims[0].known[key], claim.known[key]
        if not _are_alike(key, ours, theirs):
            why = f"stream {stream!r} differs in its {key} ({ours!s:.40} and {theirs!s:.40})"
            raise cannot_join(claims[0].source, claim.source, why)


def _are_alike(key: str, ours: Any, theirs: Any) -> bool:
    if key == "frame_rate":
        return same_rate(ours, theirs)
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6)
    return bool(ours == theirs)


def _united_labels(stream: str, claims: Sequence[Claim]) -> list[str]:
    """The first source's symbols, then the new ones of the others."""
    vocabularies = [claim.known.get("labels") or [] for claim in claims]
    if all(labels == vocabularies[0] for labels in vocabularies):
        return list(vocabularies[0])
    if all(vocabularies):
        in_first = set(vocabularies[0])
        others = dict.fromkeys(label for labels in vocabularies[1:] for label in labels if label not in in_first)
        return [*vocabularies[0], *others]
    unnamed = claims[vocabularies.index([])]
    for claim, labels in zip(claims, vocabularies, strict=True):
        if labels != list(map(str, range(len(labels)))):  # such labels are only the ids themselves
            raise cannot_join(claim.source, unnamed.source, f"only the first has a vocabulary for stream {stream!r}")
    return []
