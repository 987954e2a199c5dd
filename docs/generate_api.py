"""The API page, from the signatures and docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from typing import get_args, get_type_hints, is_typeddict

import speechpack
from speechpack import transforms
from speechpack.cli import cli
from speechpack.commands.split.report import SplitReport
from speechpack.commands.stats import SummaryReport
from speechpack.core.ledger import LedgerReport

INTRODUCTION = """A program that follows the user docs of a release keeps working, unless
[the changelog](../CHANGELOG.md) gives an upgrade step. Everything else may change, such as submodules that this page
does not name. A bundle written by a release opens whole in every later one."""
ABOUT_COMMANDS = """Each command is a function, which returns the [report](#reports) that `--json` prints. An argument
that has no entry here is [the command's option](commands.md) of that name, and `help()` describes them all. `bundle` is
an open bundle, its path, or a list of these, and `progress` shows progress on stderr."""
ABOUT_REPORTS = """Reports are plain dicts. Their types are `TypedDict`s, so an editor knows the keys; the names of the
types are not exported. On an error, `--json` prints `{"error": ...}`, with the error's `report` if it has one."""
COMMON_ARGUMENTS = ("bundle", "progress")

SECTIONS = {
    "Reading": ["open", "mix", "Bundle", "Utterance", "Stream"],
    "Batches": ["batches", "Batches", "Batch", "prefetch"],
    "Commands": [
        "prepare",
        "update",
        "segment",
        "split",
        "stats",
        "inspect",
        "align",
        "import_bundle",
        "export_bundle",
    ],
    "Recipes and inference": ["load_recipe", "FrontEnd"],
    "Writing": ["Writer"],
    "Errors": ["SpeechpackError", "UsageError"],
}


def parse(item: object) -> tuple[str, dict[str, str]]:
    """A docstring's text, and the entries under `Args:` or `Attributes:`. Examples are left out."""
    docstring = inspect.cleandoc(item.__doc__).partition("\n\n>>>")[0]
    text, *entries = re.split(r"\n\n(?:Args|Attributes):\n", docstring)
    found = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", "".join(entries), re.MULTILINE)
    return text, {name: " ".join(description.split()) for name, description in found}


def definitions(meanings: dict[str, str]) -> list[str]:
    return ["", *(f"- `{name}`: {meaning}" for name, meaning in meanings.items())] if meanings else []


def spelled(parameter: inspect.Parameter) -> str:
    if parameter.kind == parameter.VAR_KEYWORD:
        return f"**{parameter.name}"
    return parameter.name if parameter.default is parameter.empty else f"{parameter.name}={parameter.default!r}"


def heading(name: str, parameters: list[inspect.Parameter], level: str) -> str:
    shown = [spelled(p).partition("=")[0] for p in parameters if p.kind != p.KEYWORD_ONLY]
    if len(shown) < len(parameters):
        shown += ["*", "..."]
    return f"{level} `{name}({', '.join(shown)})`"


def describe_call(name: str, function: object, level: str) -> list[str]:
    text, descriptions = parse(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    meanings = {spelled(p): descriptions[p.name] for p in parameters}
    return ["", heading(name, parameters, level), "", text, *definitions(meanings)]


def describe_command(name: str, function: object) -> list[str]:
    """An option that takes one value means the same in Python, so the page of the commands explains it."""
    text, descriptions = parse(function)
    parameters = list(inspect.signature(function).parameters.values())
    command = cli.commands[name.removesuffix("_bundle")]
    flags = {flag for option in command.params if not option.multiple for flag in option.opts}
    same = [p for p in parameters if p.name in COMMON_ARGUMENTS or f"--{p.name.replace('_', '-')}" in flags]
    meanings = {spelled(p): descriptions[p.name] for p in parameters if p not in same}
    others = ", ".join(f"`{spelled(p)}`" for p in same if p.kind == p.KEYWORD_ONLY)
    return ["", heading(name, parameters, "###"), "", text, *definitions(meanings), "", f"Also: {others}."]


def describe_class(name: str, owner: type) -> list[str]:
    text, attributes = parse(owner)
    if "Args:" in owner.__doc__:
        lines, attributes = describe_call(name, owner, "###"), {}
    else:
        lines = ["", f"### `{name}`", "", text]
    members = {key: member for key, member in vars(owner).items() if not key.startswith("_")}
    attributes |= {key: member.__doc__ for key, member in members.items() if isinstance(member, property)}
    lines += definitions({f".{key}": meaning for key, meaning in attributes.items()})
    for key, member in members.items():
        if inspect.isfunction(member):
            lines += describe_call(f"{name}.{key}", member, "####")
    return lines


def reports_in(annotation: object) -> Iterator[type]:
    inner = get_args(annotation)
    if is_typeddict(annotation):
        yield annotation
        inner = get_type_hints(annotation).values()
    for member in inner:
        yield from reports_in(member)


def link(report: type) -> str:
    return f"[{report.__name__}](#{report.__name__.lower()})"


def describe_report(report: type) -> list[str]:
    text, descriptions = parse(report)
    keys = get_type_hints(report)
    for base in (LedgerReport, SummaryReport, SplitReport):  # a TypedDict does not record its bases
        inherited = get_type_hints(base).keys() - descriptions.keys()
        if inherited and inherited <= keys.keys():
            text += f" It also has the keys of {link(base)}."
            keys = {key: annotation for key, annotation in keys.items() if key not in inherited}
    meanings = {}
    for key, annotation in keys.items():
        inner = next(reports_in(annotation), None)
        meanings[key] = descriptions[key] + (f" See {link(inner)}." if inner else "")
    return ["", f"### {report.__name__}", "", text, *definitions(meanings)]


def api(notice: str) -> str:
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(speechpack.__all__)
    lines = ["# Python API", "", notice, "", INTRODUCTION]
    for title, names in SECTIONS.items():
        lines += ["", f"## {title}"]
        if title == "Commands":
            lines += ["", ABOUT_COMMANDS]
        for name in names:
            item = getattr(speechpack, name)
            if title == "Commands":
                lines += describe_command(name, item)
            elif inspect.isclass(item):
                lines += describe_class(name, item)
            else:
                lines += describe_call(name, item, "###")
    lines += ["", "## Transforms", "", transforms.__doc__, "Import them with `from speechpack import transforms`."]
    for name in transforms.__all__:
        lines += describe_call(f"transforms.{name}", getattr(transforms, name), "###")
    lines += ["", "## Reports", "", ABOUT_REPORTS]
    returned = [LedgerReport, *(get_type_hints(getattr(speechpack, name))["return"] for name in SECTIONS["Commands"])]
    for report in dict.fromkeys(report for annotation in returned for report in reports_in(annotation)):
        lines += describe_report(report)
    return "\n".join(lines) + "\n"
