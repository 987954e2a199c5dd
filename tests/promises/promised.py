"""The names that the reference pages show, and each recipe's rows. Run this file to record them."""

import inspect
import json
import tempfile
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import numpy as np
import soundfile

import speechpack
from speechpack import transforms
from speechpack.cli import cli

NAMES = Path(__file__).with_name("names.txt")
ROWS = Path(__file__).with_name("rows.json")
EXAMPLE = Path(__file__).parent.parent.parent / "examples" / "librivox"
RECIPES = sorted(path.stem for path in (EXAMPLE.parent.parent / "recipes").glob("*.yaml"))
CREATED_BY_USERS = ("FrontEnd", "Writer")


def arguments(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "" if parameter.kind == parameter.KEYWORD_ONLY else f" at {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.name != "self":
            yield f"{name}({parameter.name}{default}){place}"


def report_keys(prefix, annotation):
    if is_typeddict(annotation):
        for key, inner in get_type_hints(annotation).items():
            yield f"{prefix}.{key}"
            yield from report_keys(f"{prefix}.{key}", inner)
    for inner in get_args(annotation):
        yield from report_keys(prefix, inner)


def dotted_keys(prefix, document):
    for key, value in document.items():
        yield f"{prefix}.{key}"
        if isinstance(value, dict):
            yield from dotted_keys(f"{prefix}.{key}", value)


def python_names():
    for name in transforms.__all__:
        yield f"transforms.{name}"
        yield from arguments(f"transforms.{name}", getattr(transforms, name))
    for name in speechpack.__all__:
        yield name
        item = getattr(speechpack, name)
        if not inspect.isclass(item):
            yield from arguments(name, item)
            yield from report_keys(f"json {name}", get_type_hints(item)["return"])
            continue
        if name in CREATED_BY_USERS:
            yield from arguments(name, item)
        for member in {*vars(item), *inspect.get_annotations(item)}:
            if not member.startswith("_"):
                yield f"{name}.{member}"
                if inspect.isfunction(getattr(item, member, None)):
                    yield from arguments(f"{name}.{member}", getattr(item, member))


def current_names():
    names = set(python_names())
    for name, command in cli.commands.items():
        names |= {f"command {name} {flag}" for parameter in command.params for flag in parameter.opts}
    for name in RECIPES:
        names.add(f"recipe {name}")
        recipe = speechpack.load_recipe(name)
        streams = recipe.pop("streams").values()
        names |= {*dotted_keys("recipe key ", recipe), *(f"recipe key {s['kind']}.{key}" for s in streams for key in s)}
    return names


def even_alignments(folder):
    """Eight phones of equal length for each clip, as HTK's labels."""
    folder.mkdir()
    for path in EXAMPLE.glob("*.wav"):
        step = round(soundfile.info(path).duration * 1e7 / 8)
        lines = (f"{number * step} {(number + 1) * step} {phone}\n" for number, phone in enumerate("abcdefgh"))
        (folder / f"{path.stem}.lab").write_text("".join(lines))
    return folder


def sampled_rows(recipe, folder):
    """Of each stream of one clip: its shape, and a few values from three rows."""
    folders = {"alignments": even_alignments(folder / "alignments")} if recipe == "fastspeech2" else None
    speechpack.prepare(EXAMPLE, folder / f"{recipe}.h5", recipe=recipe, folders=folders, limit=2, jobs=1)
    found = {}
    with speechpack.open(folder / f"{recipe}.h5") as bundle:
        for name, rows in bundle[1].items():
            flat = rows.reshape(len(rows), -1)
            # Above half of the bins, upsampled clips hold only rounding noise.
            columns = np.unique(np.linspace(0, flat.shape[1] // 2, 5).astype(int))
            values = flat[[len(flat) // 4, len(flat) // 2, len(flat) * 3 // 4]][:, columns]
            found[name] = {"shape": list(rows.shape), "rows": values.astype(float).round(5).tolist()}
    return found


def record_rows():
    recorded = json.loads(ROWS.read_text("utf-8")) if ROWS.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        recorded |= {recipe: sampled_rows(recipe, Path(folder)) for recipe in RECIPES if recipe not in recorded}
    lines = (f" {json.dumps(recipe)}: {json.dumps(streams)}" for recipe, streams in sorted(recorded.items()))
    ROWS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    NAMES.write_text("".join(f"{name}\n" for name in sorted(current_names())), newline="\n")
    record_rows()
