"""Which earlier table of symbols each stream continues, so that no id changes."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from speechpack.bundle.decisions import KINDS_OF_SYMBOL, SymbolTable
from speechpack.bundle.reader import BundleReader
from speechpack.corpus.listing import Listing
from speechpack.storage.paths import basename
from speechpack.streams.recipe import Recipe

_GIVEN = ("symbols", "model")


def continued(tables: Sequence[SymbolTable], recipe: Recipe) -> tuple[dict[str, SymbolTable], list[SymbolTable]]:
    """By stream, the first of the tables that fits it. Then the learned ones that none has, for a later recipe."""
    streams, known = recipe.document()["streams"], dict[str, SymbolTable]()
    for table in tables:
        if table.stream in streams and _fits(table.settings, streams[table.stream]):
            known.setdefault(table.stream, table)
    return known, [own for own in tables if known.get(own.stream) is not own and not _is_given(own.settings)]


def with_renamed_speakers(tables: Sequence[SymbolTable], earlier: BundleReader, listing: Listing) -> list[SymbolTable]:
    """A speaker `1` who becomes `FOLDER/1`, since the corpus has gained a namesake, keeps its id."""
    present = set(listing.manifest.speakers)
    has_table = any(table.settings["kind"] == "speaker" for table in tables)
    if not has_table or not any("/" in (own or "") for own in present):
        return list(tables)
    held = set(zip(earlier.texts("source") or (), earlier.texts("speaker") or (), strict=False))
    new_names: dict[str, str] = {}
    for path, speaker in zip(listing.manifest.sounds.paths, listing.manifest.speakers, strict=True):
        old = basename(speaker or "")
        if "/" in (speaker or "") and old not in present and (listing.roots.name(path), old) in held:
            new_names.setdefault(old, speaker)

    def renamed(table: SymbolTable) -> SymbolTable:
        free = {old: new for old, new in new_names.items() if new not in table.labels}
        return replace(table, labels=[free.get(label, label) for label in table.labels])

    return [renamed(table) if table.settings["kind"] == "speaker" else table for table in tables]


def _is_given(settings: Mapping[str, Any]) -> bool:
    return any(map(settings.get, _GIVEN))


def _fits(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    if _is_given(old):  # such a table belongs to the settings that it came with
        keys = [key for key in new if key not in _GIVEN]
    else:
        keys = [*KINDS_OF_SYMBOL, *(["vocab_size"] if new.get("units") == "subwords" else [])]
    return not _is_given(new) and all(old.get(key) == new.get(key) for key in keys)
