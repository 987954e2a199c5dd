"""``speechpack update``."""

from typing import Any

import click

from speechpack.cli import common, prepare, split
from speechpack.cli.common import Printer, Report


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    for bundle in report.get("bundles", [report]):
        prepare.show(printer, bundle, options, suggests_next=False)
    if "parts" in report:
        split.show(printer, report, options)


@click.command("update", cls=common.Command, short_help="Bring a bundle or its parts up to date.")
@click.argument("bundle", metavar="BUNDLE|SPLITS", type=click.Path())
@common.corrections_option
@common.exclude_option
@common.columns_option
@common.where_option
@common.allow_option
@common.sound_options
@common.overrides_option
@click.option("--audio-root", metavar="PATH", help="Where the corpus is now, if it and the bundle have moved apart.")
@common.max_skipped_option
@common.scheduler_option
@common.jobs_option
@click.option("--force", is_flag=True, help="Go on though many utterances are gone, or an output was changed.")
@common.reporting(show)
def command(printer: Printer, **options: Any) -> Report:
    """Make a bundle again as it was made, with its decisions and any further ones.

    \b
      speechpack update corpus.h5 --corrections corrections.csv
      speechpack update splits

    For the folder that `split` wrote, it updates the bundle and then the parts. No utterance changes its part.
    """
    from speechpack.commands.update import update

    return update(progress=not printer.quiet, **options)
