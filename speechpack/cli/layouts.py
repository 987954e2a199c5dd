"""``speechpack layouts``."""

import sys
from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    if options["name"] is None:
        rows = [(own["name"], "file" if own["is_file"] else "code", own["summary"]) for own in report["layouts"]]
        printer.table(rows, indent="")
    else:
        click.echo(report["text"] if sys.stdout.isatty() else report["text"].encode(), nl=False)


@click.command("layouts", cls=common.Command, short_help="List the layouts, or print one.")
@click.argument("name", required=False)
@common.reporting(show)
def command(printer: Printer, name: str | None) -> Report:
    """List the built-in layouts in the order in which they are tried, or print one that is a file, ready to edit.

    \b
      speechpack layouts
      speechpack layouts vivos > corpus/layout.yaml
    """
    from speechpack.core.errors import UsageError, choose, some
    from speechpack.corpus.layouts import LAYOUTS, plain_layout_name
    from speechpack.layout.builtin import builtin_paths

    texts = {key: path.read_text(encoding="utf-8") for key, path in builtin_paths().items()}
    if name is None:
        about = {key: texts.get(key) or layout.find.__doc__ or "" for key, layout in LAYOUTS.items()}
        summaries = {key: text.partition("\n")[0].removeprefix("# ").replace("``", "") for key, text in about.items()}
        return {"layouts": [{"name": key, "summary": own, "is_file": key in texts} for key, own in summaries.items()]}
    layout = choose("layout", plain_layout_name(name), LAYOUTS)
    if layout.name not in texts:
        raise UsageError(f"the layout {layout.name} is code, and has no file to print; these have: {some(texts, 30)}")
    return {"name": layout.name, "text": texts[layout.name]}
