"""The API page, from the signatures and docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from typing import get_args, get_type_hints, is_typeddict

import speechpack
from speechpack import transforms
from speechpack.commands.stats import SummaryReport
from speechpack.core.ledger import LedgerReport

INTRODUCTION = """The names on this page, with their arguments and report keys, stay in later releases, which only
add to them. Anything else may change, other submodules included. Every error that speechpack raises on purpose is a
`SpeechpackError`.

Each command is also a function, which returns the report that `--json` prints. On an error, `--json` prints
`{"error": ...}`. If the error is that too much was faulty, the counts and the ledger come with it, and in Python they
are the error's `report`."""

SECTIONS = {
    "Reading": ["open", "mix", "Bundle", "Utterance", "Stream"],
    "Batches": ["batches", "Batches", "Batch", "prefetch"],
    "Commands": ["prepare", "segment", "split", "stats", "inspect", "import_bundle", "export_bundle"],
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


def table(heads: list[str], rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return ["", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines] if rows else []


def describe_call(name: str, function: object, level: str) -> list[str]:
    text, descriptions = parse(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    shown = ["**" * (p.kind == p.VAR_KEYWORD) + p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
    if len(shown) < len(parameters):
        shown += ["*", "..."]
    rows = [
        [f"`{p.name}`", "" if p.default is p.empty else f"`{p.default!r}`", descriptions[p.name]] for p in parameters
    ]
    return ["", f"{level} `{name}({', '.join(shown)})`", "", text, *table(["Argument", "Default", "Meaning"], rows)]


def describe_class(name: str, owner: type) -> list[str]:
    text, attributes = parse(owner)
    if "Args:" in owner.__doc__:
        lines, attributes = describe_call(name, owner, "###"), {}
    else:
        lines = ["", f"### `{name}`", "", text]
    members = {key: member for key, member in vars(owner).items() if not key.startswith("_")}
    attributes |= {key: member.__doc__ for key, member in members.items() if isinstance(member, property)}
    lines += table(["Attribute", "Meaning"], [[f"`{key}`", meaning] for key, meaning in attributes.items()])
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


def key_descriptions(report: type) -> dict[str, str]:
    """Those of a report, and of the reports that others extend. A TypedDict does not record its bases."""
    return parse(LedgerReport)[1] | parse(SummaryReport)[1] | parse(report)[1]


def describe_report(report: type) -> list[str]:
    descriptions, rows = key_descriptions(report), []
    for key, annotation in get_type_hints(report).items():
        inner = next(reports_in(annotation), None)
        link = f" See [{inner.__name__}](#{inner.__name__.lower()})." if inner else ""
        rows.append([f"`{key}`", descriptions[key] + link])
    return ["", f"### {report.__name__}", "", parse(report)[0], *table(["Key", "Meaning"], rows)]


def api(notice: str) -> str:
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(speechpack.__all__)
    lines = ["# Python API", "", notice, "", INTRODUCTION]
    for title, names in SECTIONS.items():
        lines += ["", f"## {title}"]
        for name in names:
            item = getattr(speechpack, name)
            lines += describe_class(name, item) if inspect.isclass(item) else describe_call(name, item, "###")
    lines += ["", "## Transforms", "", transforms.__doc__, "Import them with `from speechpack import transforms`."]
    for name in transforms.__all__:
        lines += describe_call(f"transforms.{name}", getattr(transforms, name), "###")
    lines += [
        "",
        "## Reports",
        "",
        "Reports are plain dicts. Their types are `TypedDict`s, so an editor knows the keys.",
        "The keys are promised. The names of the types are not, and they are not exported.",
    ]
    returned = (get_type_hints(getattr(speechpack, name))["return"] for name in SECTIONS["Commands"])
    for report in dict.fromkeys(report for annotation in returned for report in reports_in(annotation)):
        lines += describe_report(report)
    return "\n".join(lines) + "\n"
