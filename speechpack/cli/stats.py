"""``speechpack stats``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.core.errors import some

_FIGURES = ("mean", "std", "min", "max")


def _show_summary(printer: Printer, title: str, summary: Report) -> None:
    printer.line(f"{title}{summary['utterances']} utterances{common.describe_durations(summary['durations'])}")
    for name, stream in summary["streams"].items():
        width = len(stream["mean"])
        printer.line(f"{name}: {stream['frames']} frames of {width}")
        shown = range(width) if printer.verbose or width <= 8 else (0, 1, 2, width - 2, width - 1)
        rows = [(n, *(None if stream[key][n] is None else f"{stream[key][n]:.5g}" for key in _FIGURES)) for n in shown]
        printer.table([("dim", *_FIGURES), *rows])
        if len(shown) < width:
            printer.line(f"  (-v shows all {width} dimensions)")
    for name, counts in summary["symbols"].items():
        frequent = some(
            (f"{symbol!r} {count}" for symbol, count in counts.items()),
            len(counts) if printer.verbose else 10,
        )
        printer.line(f"{name}: {sum(counts.values())} symbols, {len(counts)} different: {frequent}")


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    _show_summary(printer, "", report)
    for speaker, summary in report["speakers"].items():
        printer.line()
        _show_summary(printer, f"Speaker {speaker or '(unknown)'}: ", summary)
    printer.ledger(report)
    common.show_files(printer, report)


@click.command("stats", cls=common.Command, short_help="Measure means, deviations, symbols and durations.")
@common.bundles_argument
@click.option("--stream", "streams", metavar="NAME", multiple=True, help="Only this stream.")
@common.where_option
@click.option("--by", type=click.Choice(["speaker"]), help="Also measure each speaker.")
@click.option("-o", "--output", metavar="FILE", help="Write the statistics for a toolkit.")
@click.option("--format", metavar="NAME", help="npz, json, kaldi, returnn, returnn-hdf or mxnet.  [default: by suffix]")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], **options: Any) -> Report:
    """Measure one or many bundles.

    \b
      speechpack stats splits/train.h5
      speechpack stats splits/train.h5 -o cmvn.mat --format kaldi
    """
    from speechpack.commands.stats import stats

    return stats(bundles, **options)
