"""What differs between two tables of symbols, or two recipes. Fill in a recipe's defaults first."""

import json
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from speechpack.bundle.schema import StreamInfo
from speechpack.core.ledger import WHOLE_CORPUS, Entry

Document: TypeAlias = dict[str, Any]

_KEYS_WITHOUT_MEANING = ("symbols", "model", "store")


def renumbered(old: Mapping[str, StreamInfo], new: Mapping[str, StreamInfo]) -> Iterator[Entry]:
    """Warn of symbols to which a new table gives other ids, since a model trained on the old would misread them."""
    for name in filter(old.__contains__, new):
        pairs = list(zip_longest(old[name].labels or (), labels := new[name].labels or ()))
        if new[name].kind == "speaker":  # who keeps an id when a folder comes before the name
            pairs = [(was, now) for was, now in pairs if not (now or "").endswith(f"/{was}")]
        known = set(labels)
        if moved := [was for was, now in pairs if was not in (None, now) and (now is not None or was in known)]:
            detail = f"{len(moved)} symbols of stream {name!r} have lost their ids, such as {moved[0]!r}"
            yield Entry(WHOLE_CORPUS, "vocabulary_changed", f"{detail}, so a model of the old ones misreads them")


class Difference(NamedTuple):
    key: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        return f"{self.key}: {_shown(self.ours)} and {_shown(self.theirs)}"


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 70 else f"{text[:70]}..."


def describe_changes(old: Document, new: Document, key: str = "") -> str:
    """
    >>> describe_changes({"trim": None}, {"trim": 40}, "audio")
    'audio.trim was null, and is now 40'
    """
    changes = [f"{name} was {_shown(a)}, and is now {_shown(b)}" for name, a, b in differences(old, new, key)]
    return "; ".join(changes if len(changes) <= 3 else [*changes[:3], "..."])


def differences(ours: Any, theirs: Any, key: str = "") -> Iterator[Difference]:
    """
    >>> list(differences({"a": {"b": 1, "c": 2}}, {"a": {"b": 1, "c": 3}}))
    [Difference(key='a.c', ours=2, theirs=3)]
    """
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            yield from differences(ours.get(name), theirs.get(name), f"{key}.{name}" if key else name)
    elif ours != theirs:
        yield Difference(key, ours, theirs)


def recipe_conflict(ours: Document, theirs: Document) -> str | None:
    """Why rows of two recipes must not be mixed, if so. Filters, symbol tables and stores change no row's meaning."""
    found = [
        str(difference)
        for section in ("audio", "streams")
        for difference in differences(ours[section], theirs[section], section)
        if difference.key.rpartition(".")[2] not in _KEYS_WITHOUT_MEANING
    ]
    return f"their recipes differ ({'; '.join(found[:5])})" if found else None
