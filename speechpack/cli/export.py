"""``speechpack export``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report

_OF_STREAMS = ("kaldi", "tacotron2", "npy", "wav")


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    printer.ledger(report)
    is_sound = report["format"] not in _OF_STREAMS
    if report["not_exported"] and not is_sound:
        printer.remark(f"streams that were not exported: {', '.join(report['not_exported'])}", "note")
    if report["renamed"]:
        what = "files have another name than their id" if is_sound else "ids were changed to suit the format"
        printer.remark(f"{report['renamed']} {what}; export.json maps them back", "note")
    printer.line(f"Wrote {', '.join(report['streams'])} of {report['utterances']} utterances to {report['output']}.")
    if report["usage"]:
        printer.line("For the trainer:")
    for line in report["usage"]:
        printer.line(f"  {line}")


def _as_rate(context: click.Context, parameter: click.Parameter, typed: str | None) -> int | str | None:
    return int(typed) if typed and typed.isdecimal() else typed


@click.command("export", cls=common.Command, short_help="Write a bundle for other tools.")
@common.bundles_argument
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder to write.")
@click.option("--format", required=True, metavar="NAME", help="A trainer or another format, as listed above.")
@click.option(
    "--rate",
    metavar="HZ|source",
    callback=_as_rate,
    help="The sample rate.  [default: the trainer's, else the recipe's]",
)
@click.option("--bits", metavar="16|24", type=int, help="The depth of the sound.  [default: 16]")
@click.option("--language", metavar="CODE", help="For a trainer, that of the utterances which list none.")
@click.option("--stream", "streams", metavar="NAME", multiple=True, help="Only this stream.")
@common.where_option
@common.audio_root_option
@click.option("--clean-text", is_flag=True, help="Write transcripts as they are after the recipe's text steps.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], **options: Any) -> Report:
    """Write a bundle as other tools read it.

    \b
      speechpack export splits -o voice --format piper
      speechpack export clean.h5 -o clean --format wav --rate 44100 --bits 24
      speechpack export splits -o data --format kaldi

    \b
    For a trainer:   piper, coqui (also XTTS), f5, gpt-sovits, styletts2,
                     matcha, cosyvoice, nemo
    Sound and text:  wav, ljspeech, lhotse, huggingface, webdataset
    Stored streams:  kaldi, tacotron2, npy

    The sound has the trimming and loudness that `prepare --trim --loudness LUFS` gave it.
    """
    from speechpack.commands.export.command import export_bundle

    return export_bundle(bundles, progress=not printer.quiet, **options)
