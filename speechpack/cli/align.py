"""``speechpack align``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.storage.paths import quoted


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    printer.ledger(report)
    what = f"{report['aligned']} of {report['utterances']} utterances by {report['units']}"
    printer.line(f"Aligned {what} into {report['output']}: {len(report['skipped'])} skipped.")
    folder = quoted(f"alignments={report['output']}")
    share = len(report["skipped"]) / report["utterances"]
    limit = f" --max-skipped {min(share + 0.05, 1):.0%}" if share > 0.08 else ""
    printer.remark(f"Next: speechpack prepare CORPUS -o fastspeech2.h5 -r fastspeech2 --folder {folder}{limit}")


@click.command("align", cls=common.Command, short_help="Write the times of words and phones as TextGrids.")
@common.bundles_argument
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder to write.")
@common.units_options
@common.where_option
@click.option("--allow", metavar="REASON", multiple=True, help="Overrule wrong_text or unchecked_alignments.")
@common.audio_root_option
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], **options: Any) -> Report:
    """Learn a bundle's speech from the bundle itself, and write the times of its words and phones as TextGrids.

    \b
      speechpack align corpus.h5 -o alignments --language en-us
      speechpack prepare corpus -o fastspeech2.h5 -r fastspeech2 --folder alignments=alignments
    """
    from speechpack.commands.align import align

    return align(bundles, progress=not printer.quiet, **options)
