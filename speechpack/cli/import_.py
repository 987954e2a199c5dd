"""``speechpack import``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    printer.ledger(report, unlisted="ids that have labels or other streams, but no features")
    printer.line(f"Format: {report['format']}. Streams: {', '.join(report['streams'])}.")
    counts = f"{report['packed']} of {report['listed']} utterances"
    printer.line(f"Packed {counts} into {report['output']}: {len(report['skipped'])} skipped.")


@click.command("import", cls=common.Command, short_help="Pack other tools' features, or merge bundles.")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="The bundle; with --shard-size, a folder.")
@click.option(
    "--format",
    metavar="NAME",
    help="bundle, returnn, kaldi, htk, bvec, atrack, labels, mxnet, tacotron2 or npy.  [default: detected]",
)
@click.option("--labels", metavar="FILE", help="Frame labels: Kaldi alignments or posteriors, or .lab files.")
@click.option("--label-names", metavar="FILE", help="The labels' names, such as Kaldi's phones.txt.")
@click.option("--label-map", metavar="NAME|FILE", help="Fold the labels: timit39, timit48 or a file of pairs.")
@click.option("--label-offset", metavar="N", default=0, help="Subtract N from each label; MXNet's offset is 1.")
@click.option("--text", metavar="FILE", help="Attach transcripts from `id text` lines.")
@click.option("--utt2spk", metavar="FILE", help="Attach speakers from `id speaker` lines.")
@click.option("--inputs", metavar="NAME", help="The stream to store as inputs, or a name for the features.")
@click.option("--prefix", is_flag=True, help="Put each source's name before its ids and speakers.")
@click.option("--same-speakers", is_flag=True, help="Speakers of one name in different sources are one person.")
@common.max_skipped_option
@common.shard_size_option
@common.force_option
@common.reporting(show)
def command(printer: Printer, **options: Any) -> Report:
    """Pack features that exist already into a bundle, or merge bundles.

    \b
      speechpack import data/train/feats.scp --labels ali.ark -o train.h5
      speechpack import lj.h5 vctk.h5 -o both.h5 --prefix
    """
    from speechpack.commands.import_.command import import_bundle

    return import_bundle(progress=not printer.quiet, **options)
