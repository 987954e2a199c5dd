"""``speechpack export``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    printer.ledger(report)
    if report["not_exported"]:
        printer.remark(f"not exported: {', '.join(report['not_exported'])}", "note")
    if report["renamed"]:
        printer.remark(f"{report['renamed']} ids were changed to suit the format; export.json maps them back", "note")
    printer.line(f"Wrote {', '.join(report['streams'])} of {report['utterances']} utterances to {report['output']}.")


@click.command("export", cls=common.Command, short_help="Write a bundle for other tools.")
@common.bundles_argument
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder to write.")
@click.option("--format", required=True, metavar="NAME", help="kaldi, tacotron2, npy or wav.")
@click.option("--stream", "streams", metavar="NAME", multiple=True, help="Only this stream.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], **options: Any) -> Report:
    """Write a bundle as other tools read it.

    \b
      speechpack export splits/train.h5 -o data/train --format kaldi
    """
    from speechpack.interop.exporting import export_bundle

    return export_bundle(bundles, **options)
