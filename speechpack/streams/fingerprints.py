"""Recipes as bundles store them: their missing defaults, and the fingerprints of their streams."""

import copy
from collections.abc import Container, Mapping
from typing import Any

import msgspec
import xxhash

from speechpack.bundle.differences import recipe_conflict
from speechpack.core.settings import Settings, section_in
from speechpack.features.chain import Audio, Chain
from speechpack.streams.extractor import Extractor
from speechpack.streams.kinds import KINDS, kind_of
from speechpack.streams.recipe import Filters, Recipe, as_document


def with_defaults(document: dict[str, Any]) -> dict[str, Any]:
    """A stored recipe, with the defaults of the keys that were added after it was written.

    What a later release added is kept as it is.

    >>> with_defaults({"audio": {"trim": {}}, "streams": {}})["audio"]["trim"]["top_db"]
    40.0
    """
    streams = {}
    for name, stream in document.get("streams", {}).items():
        kind = KINDS.get(stream.get("kind", name))
        streams[name] = _filled(stream, kind.settings) if kind else copy.deepcopy(stream)
    return copy.deepcopy(document) | {
        "audio": _filled(document.get("audio", {}), Audio),
        "filters": _filled(document.get("filters", {}), Filters),
        "streams": streams,
    }


def _filled(values: dict[str, Any], section: type[Settings]) -> dict[str, Any]:
    filled = as_document(section()) | copy.deepcopy(values)
    for field in msgspec.structs.fields(section):
        inner = section_in(field.type)
        if inner and isinstance(filled[field.name], dict):
            filled[field.name] = _filled(filled[field.name], inner)
    return filled


def stored_conflict(ours: dict[str, Any] | None, theirs: dict[str, Any] | None) -> str | None:
    """Why the rows of two stored recipes must not be mixed, if so."""
    if ours is None or theirs is None:
        return None
    return recipe_conflict(with_defaults(ours), with_defaults(theirs))


def current_revisions(recipe: Recipe) -> dict[str, int]:
    return {kind.name: kind.revision for kind in map(kind_of, recipe.streams.values())}


def fingerprints(extractor: Extractor, revisions: Mapping[str, int], kernel_streams: Container[str]) -> dict[str, str]:
    """For each stream, a digest of its settings, those that it borrows, its code's revision, and its engine.

    Streams with the same fingerprint, chain and source have the same rows, whatever their names.
    """
    found = {}
    for name, settings in extractor.recipe.streams.items():
        maker = extractor.makers.get(name)
        values = as_document(settings)
        values.pop("store", None)  # it does not decide what is computed
        if maker:
            values.pop("align", None)  # only a name: ``borrowed`` has the settings behind it
        revision = revisions.get(kind_of(settings).name, 1)
        found[name] = _digest(values, maker and maker.borrowed, revision, name in kernel_streams)
    return found


def chain_fingerprint(chain: Chain, numerics: int | None) -> str:
    """A digest of all that decides the samples which the streams are made from."""
    return _digest(chain, numerics)


def _digest(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(values))
