"""``speechpack prepare``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.core.split_names import split_options
from speechpack.storage.paths import quoted


def show(printer: Printer, report: Report, options: dict[str, Any], *, suggests_next: bool = True) -> None:
    from speechpack.core.sizes import format_bytes, format_duration

    printer.ledger(report, unlisted="audio files that no prompt names")
    size = format_bytes(report["bytes"]) + (f" in {report['shards']} shards" if report["shards"] else "")
    counts = f"{report['packed']} of {report['listed']} utterances ({format_duration(report['hours'] * 3600)})"
    printer.line(f"Layout: {report['layout']}. Streams: {', '.join(report['streams'])}.")
    printer.line(" ".join(f"{name.title()}: {origin or 'none'}." for name, origin in report["reading"].items()))
    if report["dry_run"]:
        for own in report["first"]:
            times = f" {own['start']:g}-{own['end']:g} s" if own["end"] else ""
            facts = "".join(f", {name} {own[name]}" for name in ("speaker", "split") if own[name])
            printer.line(f"  {own['id']} ({own['audio']}{times}{facts}): {(own['text'] or '(no text)')[:200]}")
        printer.line(f"Would pack {counts} into {report['output']}: about {size}, before any trimming.")
        printer.line("Nothing was written. Faults inside the audio show only in a real run.")
        return
    _show_decisions(printer, report["decisions"])
    skipped = f"{len(report['skipped'])} skipped"
    if report["unchanged"]:
        printer.line(f"{report['output']} ({size}) is up to date, with {counts}: {skipped}. Nothing was rewritten.")
        return
    reused = f", {report['reused']} reused" if report["reused"] else ""
    printer.line(f"Packed {counts} into {report['output']} ({size}): {skipped}{reused}.")
    if copied := [f"{name} {count}" for name, count in report["reused_streams"].items() if count]:
        printer.line(f"Utterances copied, by stream: {', '.join(copied)}.")
    output = quoted(report["output"])
    how = " ".join(split_options(report["splits"], report["packed"]))
    then = f", then speechpack split {output} -o splits {how}" if how else ""
    if suggests_next:
        printer.remark(f"Next: speechpack inspect {output}{then}")


def _show_decisions(printer: Printer, decisions: Report) -> None:
    said = [f"{count} {name.replace('_', ' ')}" for name, count in decisions.items() if count and type(count) is int]
    said += [f"--allow {reason}" for reason in decisions["allowed"]]
    said += [f"--where {quoted(decisions['where'])}"] if decisions["where"] else []
    if said:
        printer.line(f"Decisions that stay through every rerun, until --forget: {', '.join(said)}.")


@click.command("prepare", cls=common.Command, short_help="Pack a corpus into a bundle.")
@click.argument("corpus", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="The bundle; with --shard-size, a folder.")
@click.option(
    "-r",
    "--recipe",
    metavar="NAME|FILE",
    default="hifigan",
    show_default=True,
    shell_complete=common.recipe_names,
    help="The features: a name from `speechpack recipes`, a YAML file or a bundle.",
)
@common.sound_options
@common.overrides_option
@click.option("--prompts", metavar="FILE", help="The list of ids and texts; CORPUS is then the audio folder.")
@click.option("--layout", metavar="NAME|FILE", help="A name from `speechpack layouts`, or a file.  [default: detected]")
@click.option("--audio-root", metavar="DIR", help="Where the audio is, for a list written on another machine.")
@click.option("--folder", "folders", metavar="NAME=DIR", multiple=True, help="Where a stream's `folder` is.")
@common.encoding_option
@click.option("--separator", metavar="CHAR", help="The column separator of a list, such as ';' or tab.")
@click.option("--quoting", type=click.Choice(["csv", "none"]), help="csv: quotes enclose cells. none: they are text.")
@click.option("--id-column", metavar="NAME|N", help="The column with the id or audio file; N counts from 1.")
@click.option("--text-column", metavar="NAME|N", help="The column with the transcript.")
@click.option("--speaker-column", metavar="NAME|N", help="The column with the speaker.")
@click.option("--audio-column", metavar="NAME", help="The audio to pack, of a Parquet or Arrow file with several.")
@click.option("--subtitles", metavar="ENDING", help="Which of a recording's timed transcripts to read, such as en.vtt.")
@click.option("--speaker-prefix", metavar="N", type=int, help="The speaker is the first N characters of the name.")
@click.option(
    "--time-unit",
    type=click.Choice(["s", "ms", "samples", "none"]),
    help="The unit of a list's start and end; none packs whole files.  [default: detected]",
)
@click.option("--raw-rate", metavar="HZ", type=int, help="The rate of headerless 16-bit .raw and .pcm files.")
@click.option("--split", "splits", metavar="NAME", multiple=True, help="Only this official split.")
@click.option("--speaker", "speakers", metavar="NAME", multiple=True, help="Only this speaker.")
@click.option("--limit", metavar="N", type=int, help="Only the first N utterances.")
@common.exclude_option
@common.where_option
@common.corrections_option
@common.columns_option
@common.allow_option
@click.option("--forget", is_flag=True, help="Drop the decisions that the output keeps, and number its symbols afresh.")
@common.max_skipped_option
@click.option(
    "--reuse",
    metavar="BUNDLE",
    multiple=True,
    type=click.Path(),
    help="Copy unchanged streams from this bundle. Naming the output also permits replacing it.",
)
@common.shard_size_option
@common.scheduler_option
@common.jobs_option
@click.option("-n", "--dry-run", is_flag=True, help="Read lists and headers, and write nothing.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, folders: tuple[str, ...], separator: str | None, **options: Any) -> Report:
    """Pack a corpus (a folder, an archive or a list) into a bundle.

    \b
      speechpack prepare LJSpeech-1.1 -o lj.h5
      speechpack prepare wavs --prompts prompts.tsv -o corpus.h5 -r whisper-80
      speechpack prepare LJSpeech-1.1 -o lj.h5 --reuse lj.h5 --set streams.energy={}

    If you run it again, it continues where it stopped, and computes only what is new or changed. The
    bundle keeps its --corrections, --exclude, --columns, --where and --allow, and its symbols keep their ids.
    """
    from speechpack.commands.prepare.command import prepare
    from speechpack.formats.tables.cells import SEPARATOR_NAMES

    return prepare(
        folders=common.named_paths(folders, "--folder"),
        separator=SEPARATOR_NAMES.get(separator or "", separator),
        progress=not printer.quiet,
        **options,
    )
