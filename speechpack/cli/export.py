"""``speechpack export``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report

_SOUND_FORMATS = "ljspeech, f5, nemo, lhotse, huggingface, webdataset, wav"


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    printer.ledger(report)
    is_sound = report["format"] in _SOUND_FORMATS.split(", ")[:-1]
    if report["not_exported"] and not is_sound:
        printer.remark(f"not exported: {', '.join(report['not_exported'])}", "note")
    if report["renamed"]:
        what = "files have another name than their id" if is_sound else "ids were changed to suit the format"
        printer.remark(f"{report['renamed']} {what}; export.json maps them back", "note")
    printer.line(f"Wrote {', '.join(report['streams'])} of {report['utterances']} utterances to {report['output']}.")


@click.command("export", cls=common.Command, short_help="Write a bundle for other tools.")
@common.bundles_argument
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder to write.")
@click.option("--format", required=True, metavar="NAME", help=f"{_SOUND_FORMATS}; or kaldi, tacotron2 or npy.")
@click.option("--stream", "streams", metavar="NAME", multiple=True, help="Only this stream.")
@common.where_option
@common.audio_root_option
@click.option("--clean-text", is_flag=True, help="Write transcripts as they are after the recipe's text steps.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], **options: Any) -> Report:
    """Write a bundle as other tools read it.

    \b
      speechpack export splits -o voice --format ljspeech
      speechpack export splits -o data --format kaldi
    """
    from speechpack.commands.export.command import export_bundle

    return export_bundle(bundles, progress=not printer.quiet, **options)
