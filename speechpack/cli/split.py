"""``speechpack split``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.core.errors import some


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    from speechpack.core.sizes import format_duration

    printer.entries(report["left_out"], "left out")
    printer.entries(report["warnings"], "warning")
    if report["removed"]:
        printer.remark(f"removed parts of an earlier split: {some(report['removed'])}", "note")
    rows = [
        (
            name,
            part["utterances"],
            part["hours"] and format_duration(part["hours"] * 3600),
            part["speakers"],
            part["path"],
        )
        for name, part in report["parts"].items()
    ]
    printer.table([("part", "utterances", "length", "speakers", "file"), *rows], indent="")
    if report["remembered"]:
        printer.line(f"{report['remembered']} utterances kept their parts, as they will until --forget.")
    for shared in report["shared"]:
        counts = [
            f"{name} {shared[key]}"
            for key, name in (
                ("speakers", "speakers"),
                ("sentences", "sentences"),
                ("audio", "sounds"),
            )
            if shared[key] is not None
        ]
        printer.line(f"Shared by {' and '.join(shared['parts'])}: {', '.join(counts)}")
    for part, streams in report["unseen_symbols"].items():
        for name, symbols in streams.items():
            if symbols:
                printer.line(
                    f"Symbols of {name} in {part} and not in the training part: {some(map(repr, symbols), 20)}"
                )


@click.command("split", cls=common.Command, short_help="Split a bundle into train, dev and test.")
@common.bundles_argument
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder for the parts.")
@click.option("--test", metavar="SIZE", help="A count (100), a share (5%) or a duration (30min).")
@click.option("--dev", metavar="SIZE", help="The size of a dev part. It needs no --test.")
@click.option("--by", metavar="KEY", multiple=True, help="Keep in one part each speaker, text, recording or COLUMN.")
@click.option("--stratify", is_flag=True, help="Hold out some of every speaker.")
@click.option("--seed", metavar="N", default=0, show_default=True, help="Another seed gives another split.")
@click.option("--multiple-of", metavar="N", default=1, help="Round the held-out parts down to a multiple of N.")
@click.option("--official", is_flag=True, help="Use the corpus's own splits. A size is then taken out of its train.")
@click.option("--ignore-official", is_flag=True, help="Pool the corpus's own splits, its test set too, and draw.")
@click.option("--part", "parts", metavar="NAME=IDS_FILE", multiple=True, help="A part with the ids in this file.")
@common.exclude_option
@common.where_option
@click.option("--shard-size", metavar="SIZE", help="Write each part as a folder of shards of about this size.")
@click.option("--no-copy", is_flag=True, help="Write parts that only point into the bundle, and need it unchanged.")
@click.option("--forget", is_flag=True, help="Split afresh, without the parts and exclusions that the folder has.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], parts: tuple[str, ...], **options: Any) -> Report:
    """Split a bundle into parts that do not change when the corpus grows.

    \b
      speechpack split corpus.h5 -o splits --test 100 --dev 5% --by speaker
      speechpack split corpus.h5 -o splits --official --dev 5%

    If you run it again, no utterance changes its part, and the new ones fill the sizes.
    """
    from speechpack.commands.split.command import split

    lists = common.named_paths(parts, "--part")
    return split(bundles, parts=lists, progress=not printer.quiet, **options)
