"""How a bundle was made: the arguments that would make it again, and those as a command."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from speechpack.bundle.decisions import Decisions, read_record
from speechpack.bundle.differences import differences
from speechpack.bundle.files import BundleFile
from speechpack.bundle.places import AUDIO_ROOT, CORPUS, FOLDER, LAYOUT, PROMPTS, RECIPE, SPLIT_FROM, places_of
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import SpeechpackError
from speechpack.corpus.layouts.rows import ROWS
from speechpack.recipe.loader import load_recipe
from speechpack.storage import system
from speechpack.storage.paths import quoted, real, seen_from
from speechpack.streams.kinds import KINDS
from speechpack.streams.recipe import as_document

_FLAGS = {"splits": "--split", "speakers": "--speaker", "overrides": "--set"}
_LONGEST_SETTING = 100


class MadeWith(NamedTuple):
    command: str
    version: str
    inputs: list[str]
    """The corpus, or the bundles that were split."""
    output: Path
    options: dict[str, Any]
    """As the command's function takes them, with absolute paths."""
    is_of_one_file: bool = False
    """Whether the corpus was one list."""


def is_from_rows(file: BundleFile) -> bool:
    return bool(file.header and (file.header.made_with or {}).get("options", {}).get("layout") == ROWS)


def made_with(file: BundleFile) -> MadeWith | None:
    """None for a bundle that `prepare` or `split` did not make from files, or that is older than this record."""
    if not file.header or not (stored := file.header.made_with) or is_from_rows(file):
        return None
    places, path = places_of(file), Path(real(file.hdf.absolute_path))
    output, options = path.parent if path in indexed_files(path.parent) else path, dict(stored["options"])
    if stored["command"] == "split":
        inputs = [path for name, paths in places.items() if name.startswith(SPLIT_FROM) for path in paths]
        return MadeWith("split", stored["version"], inputs if stored["can_repeat"] else [], output.parent, options)
    options |= {name: places[name][0] for name in (PROMPTS, AUDIO_ROOT, LAYOUT) if name in places}
    if folders := {name.removeprefix(FOLDER): own[0] for name, own in places.items() if name.startswith(FOLDER)}:
        options["folders"] = folders
    options["recipe"] = load_recipe(file.recipe or {}, {"streams": stored.get("streams_as_asked", {})})
    return MadeWith("prepare", stored["version"], places.get(CORPUS, []), output, options, "is_list" in stored)


def as_command(bundle: BundleReader) -> str | None:
    """Its paths start at the working folder if the output lies under that, and else at the output's own folder."""
    file = bundle.leading_files[0]
    if not bundle.unselected().is_as_stored or not file.header or not file.header.made_with:
        return None
    if file.header.made_by != file.header.made_with["command"] or is_from_rows(file):  # a copy, or a program's
        return None
    try:
        made = made_with(file)
    except SpeechpackError:  # a later release's recipe
        return None
    assert made
    start = real(".") if made.output.is_relative_to(real(".")) else str(made.output.parent)

    def shown(path: str | Path) -> str:
        return seen_from(start, str(path))

    options = dict(made.options)
    options |= {name: shown(options[name]) for name in (PROMPTS, AUDIO_ROOT) if name in options}
    options |= {LAYOUT: shown(options[LAYOUT])} if LAYOUT in places_of(file) else {}
    options["folder"] = [f"{name}={shown(path)}" for name, path in options.pop("folders", {}).items()]
    if made.command == "prepare":
        named = file.header.made_with.get("recipe") or next(iter(places_of(file).get(RECIPE, ())), None)
        settings = _settings_from(named, options["recipe"]) if named else None
        recipe = made.output if settings is None else named or ""
        recipe = shown(recipe) if Path(recipe).is_absolute() else recipe
        decisions = read_record(file, Decisions) or Decisions()
        options = {"recipe": "", "overrides": settings} | options | {"recipe": recipe, "where": decisions.where}
        options["allow"] = decisions.allowed
    words = [*map(quoted, map(shown, made.inputs) if made.inputs else ["..."]), "-o", quoted(shown(made.output))]
    return " ".join(["speechpack", made.command, *words, *map(system.quote, _as_flags(options))])


def _settings_from(name: str, recipe: dict[str, Any]) -> list[str] | None:
    """The short values of ``--set`` that turn a named recipe into this one, if there are such."""
    with suppress(SpeechpackError):
        changes = differences(load_recipe(name), recipe)
        settings = [f"{key}={json.dumps(_without_defaults(key, value))}" for key, _, value in changes]
        if max(map(len, settings), default=0) <= _LONGEST_SETTING and load_recipe(name, settings) == recipe:
            return settings
    return None


def _without_defaults(key: str, value: Any) -> Any:
    """A stream that was added has all its keys, and needs only those that are not its kind's own."""
    if not (isinstance(value, dict) and key.startswith("streams.") and "kind" in value):
        return value
    defaults = as_document(KINDS[value["kind"]].settings())
    return {name: own for name, own in value.items() if name == "kind" or defaults.get(name) != own}


def _as_flags(options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
        for own in value if isinstance(value, list) else [value]:
            if own is not None and own is not False:
                words += [flag] if own is True else [flag, "tab" if own == "\t" else str(own)]
    return words
