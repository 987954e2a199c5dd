"""How ``prepare`` was called, as the bundle's header keeps it for ``update``."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from speechpack.api.sources import BUNDLE_LAYOUT
from speechpack.bundle.places import AUDIO, AUDIO_ROOT, CORPUS, FOLDER, LAYOUT, PROMPTS, RECIPE, Places, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import BundleHeader
from speechpack.bundle.shards import is_bundle_path
from speechpack.core.errors import UsageError, option, with_lines
from speechpack.core.version import __version__
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import stated_layout
from speechpack.corpus.listing import Listing
from speechpack.corpus.tree import Tree
from speechpack.layout.language import LAYOUT_FILE, LayoutFile, parse_layout
from speechpack.recipe.builtin import builtin_paths
from speechpack.recipe.loader import Overrides, RecipeLike, load_recipe
from speechpack.storage.files import PathLike
from speechpack.storage.paths import absolute, basename, shown
from speechpack.streams.recipe import Recipe
from speechpack.text.settings import AUTO

RECORDED_OPTIONS = (
    *("encoding", "separator", "quoting", "id_column", "text_column", "speaker_column", "audio_column"),
    *("subtitles", "speaker_prefix", "time_unit", "raw_rate", "splits", "speakers", "limit", "max_skipped"),
    "shard_size",
)

_MOST_LISTS = 20


class Invocation:
    def __init__(
        self,
        folder: Path,
        corpus: PathLike | None,
        prompts: PathLike | None,
        audio_root: PathLike | None,
        recipe: RecipeLike,
        resolved: Recipe,
        options: Mapping[str, Any],
        earlier: BundleReader | None,
    ) -> None:
        """``folder`` is that of the bundle's files, and ``options`` has the values of the ``RECORDED_OPTIONS``."""
        self.folder, self._asked = folder, resolved.document()
        self._options = {name: _plain(options[name]) for name in RECORDED_OPTIONS if options[name] not in (None, [])}
        self._layout = options["layout"]
        self._earlier = (earlier.header.made_with if earlier and earlier.header else None) or {}
        given = {CORPUS: corpus, PROMPTS: prompts, AUDIO_ROOT: audio_root, AUDIO: audio_root or corpus}
        self.layout_file: LayoutFile | None = None
        self._earlier_layout = places_of(earlier.leading_files[0]).get(LAYOUT, []) if earlier and self._earlier else []
        self._recipe_name, self.places = _origin_of(recipe, earlier)
        self.places |= {name: [absolute(path)] for name, path in given.items() if path}

    def named_layout(self, notes: list[str]) -> str | LayoutFile | None:
        """What ``--layout`` names. The bundle's copy stands in for the file that it was made with, if that is gone."""
        if not self._layout:
            return None
        path = absolute(self._layout)
        if path in self._earlier_layout and not os.path.exists(path):
            notes.append(f"{shown(path)} is gone, so the bundle's own copy of that layout is used")
            self.layout_file = parse_layout(self._earlier["layout_file"], basename(path))
        else:
            self.layout_file = stated_layout(self._layout)
        self.places |= {LAYOUT: [path]} if self.layout_file else {}
        return self.layout_file or os.fspath(self._layout)

    def refuse_guessing(self) -> None:
        """A bundle that was read as its owner stated is not read by detection later."""
        if "layout_file" in self._earlier and not self._layout and not self.layout_file:
            what = shown(self._earlier_layout[0]) if self._earlier_layout else f"the corpus's {LAYOUT_FILE}"
            advice = f"restore that, or name a layout, as in {option('layout', 'FILE')}. It said:"
            raise with_lines(
                UsageError(f"the bundle was made with {what}; {advice}"), self._earlier["layout_file"].splitlines()
            )

    @property
    def asks_for_no_text(self) -> bool:
        return bool(self._layout == "audio")

    def lists_passed_over(self, listing: Listing) -> list[str]:
        """Those that were read last time and are still there, but have given way to others that nobody chose."""
        corpus, options = listing.corpus, self._earlier.get("options", {})
        is_chosen = corpus.given or (self._layout and listing.layout != options.get("layout"))
        if is_chosen or options.get("splits") != self._options.get("splits"):
            return []
        unread = set(self._earlier.get("lists", ())).difference(listing.lists)
        return sorted(name for name in unread if corpus.archives.is_file(f"{corpus.root}/{name}"))

    def lost_lists(self, corpus: Corpus) -> list[str]:
        """Those that were read last time, and are gone."""
        names = () if corpus.given else self._earlier.get("lists", ())
        return [name for name in names if not corpus.archives.is_file(f"{corpus.root}/{name}")]

    def added_to(self, header: BundleHeader, listing: Listing, folders: Mapping[str, Tree]) -> BundleHeader:
        """``update`` names the layout, unless naming it would pass over transcripts that a corpus has gained."""
        layout = listing.layout
        is_named = layout != BUNDLE_LAYOUT and not self.layout_file and (layout != "audio" or self._layout)
        options = self._options | ({"layout": layout} if is_named else {})
        made_with: dict[str, Any] = {"command": "prepare", "version": __version__, "options": options}
        made_with |= {"recipe": self._recipe_name} if self._recipe_name else {}
        made_with |= {"layout_file": self.layout_file.text} if self.layout_file else {}
        made_with |= {"lists": list(listing.lists[:_MOST_LISTS])} if listing.lists else {}
        made_with |= {"is_list": True} if listing.corpus.given and PROMPTS not in self.places else {}
        if unfitted := _unfitted(self._asked["streams"], (header.recipe or {})["streams"]):
            made_with["streams_as_asked"] = unfitted
        places = self.places | listing.origins | {FOLDER + name: [tree.root] for name, tree in folders.items()}
        return replace(header, made_with=made_with, places=places)


def inferred_languages(recipe: RecipeLike, overrides: Overrides) -> dict[str, str]:
    """If the recipe is a bundle, the language of each stream that nobody named, then or now."""
    if isinstance(recipe, Mapping) or os.fspath(recipe) in builtin_paths() or not is_bundle_path(Path(recipe)):
        return {}
    with BundleReader.open([Path(recipe)]) as bundle:
        asked = ((bundle.header.made_with if bundle.header else None) or {}).get("streams_as_asked", {})
        stored = (bundle.recipe or {})["streams"]
    unnamed = {name: {"language": AUTO} for name in stored if asked.get(name, {}).get("language") == AUTO}
    now = load_recipe(load_recipe(recipe, {"streams": unnamed}), overrides)["streams"] if unnamed else {}
    return {name: stored[name]["language"] for name in unnamed if now.get(name, {}).get("language") == AUTO}


def _plain(value: object) -> object:
    """A number of numpy's as one that JSON can hold."""
    return int(value) if isinstance(value, Integral) else float(value) if isinstance(value, Real) else value


def _origin_of(recipe: RecipeLike, earlier: BundleReader | None) -> tuple[str | None, Places]:
    """A recipe's name, or the place of its file. One that is given as data is taken to be the earlier bundle's."""
    if isinstance(recipe, Mapping):
        return _recorded_origin(earlier)
    if os.fspath(recipe) in builtin_paths():
        return os.fspath(recipe), {}
    if not is_bundle_path(Path(recipe)):
        return None, {RECIPE: [absolute(recipe)]}
    with BundleReader.open([Path(recipe)]) as bundle:
        return _recorded_origin(bundle)


def _recorded_origin(bundle: BundleReader | None) -> tuple[str | None, Places]:
    if not bundle or not bundle.header or not bundle.header.made_with:
        return None, {}
    places = places_of(bundle.leading_files[0])
    return bundle.header.made_with.get("recipe"), {RECIPE: places[RECIPE]} if RECIPE in places else {}


def _unfitted(asked: Mapping[str, Any], fitted: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were changed to suit the corpus, as they were before. Another corpus may need them.

    >>> _unfitted({"a": {"units": "bytes", "language": "auto"}}, {"a": {"units": "bytes", "language": "de"}})
    {'a': {'language': 'auto'}}
    """
    return {
        name: {key: value for key, value in stream.items() if name not in fitted or fitted[name][key] != value}
        for name, stream in asked.items()
        if stream != fitted.get(name)
    }
