"""``speechpack segment``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.storage.paths import quoted


def _clock(seconds: float) -> str:
    """
    >>> _clock(3725.26)
    '1:02:05.2'
    """
    minutes, tenths = divmod(int(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _unread(line: Report) -> str:
    described = f"{line['script']}:{line['line']}: {line['text'][:200]!r}"
    if line["reason"] == "not_found":
        return f"{described} was not found"
    if line["reason"] == "differs":
        return f"{described} differs from {line['heard'][:200]!r}, at {_clock(line['start'])} of {line['recording']}"
    limit = "--min-duration" if line["reason"] == "too_short" else "--max-duration"
    return f"{described} lasts {line['end'] - line['start']:.1f} s, which {limit} does not allow"


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    from speechpack.core.sizes import format_duration

    printer.ledger(report, unlisted="audio files that no list names")
    unscripted = [
        f"{speech['recording']}, {_clock(speech['start'])} to {_clock(speech['end'])}: {speech['heard'][:200]!r}"
        for speech in report["unscripted"]
    ]
    printer.examples(list(map(_unread, report["unread"])), "lines of the script are in no segment", "unread")
    printer.examples(unscripted, "stretches of speech are in no line", "unscripted")
    how = f"at pauses (by {report['vad']})" if report["vad"] else "by script"
    recordings = "1 recording" if report["recordings"] == 1 else f"{report['recordings']} recordings"
    recordings += f" ({format_duration(report['source_hours'] * 3600)})"
    reused = f" {report['reused']} were done by an earlier run." if report["reused"] else ""
    segments = f"{report['segments']} segments ({format_duration(report['hours'] * 3600)})"
    printer.line(f"Cut {recordings} {how} into {segments}, listed in {report['output']}.{reused}")
    lacks_texts = any(entry["reason"] == "unused_text" for entry in report["warnings"])
    first = "type the texts that the list lacks, and then " if lacks_texts else ""
    printer.remark(f"Next: {first}speechpack prepare {quoted(report['output'])} -o corpus.h5")


@click.command("segment", cls=common.Command, short_help="Cut long recordings into a list of utterances.")
@click.argument("source", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="The list, a .tsv or .csv file.")
@click.option("--min-duration", metavar="S", default=1.0, show_default=True, help="Shorter segments are joined.")
@click.option("--max-duration", metavar="S", default=15.0, show_default=True, help="Longer segments are divided.")
@click.option(
    "--vad", type=click.Choice(["energy", "silero"]), help="How to find pauses.  [default: silero if it is installed]"
)
@click.option("--align", metavar="MODEL", help="Cut by the script beside each recording, with this CTC model.")
@click.option("--transcribe", metavar="MODEL", help="Give each segment its text, with this Whisper or CTC model.")
@click.option("--language", metavar="CODE", help="For Whisper, and for a script's sentences and numbers.")
@common.device_option
@click.option(
    "--layout",
    metavar="NAME|FILE",
    help="A name from `speechpack layouts`, or a file; audio takes only recordings.  [default: detected]",
)
@click.option("--audio-root", metavar="DIR", help="Where the audio is, for a list that is kept elsewhere.")
@common.encoding_option
@click.option("--text-column", metavar="NAME|N", help="A list's column with the transcript.")
@common.max_skipped_option
@common.force_option
@common.reporting(show)
def command(printer: Printer, **options: Any) -> Report:
    """Cut a recording, a folder or a corpus into segments, and list them for `prepare`.

    \b
      speechpack segment talks -o talks.tsv
      speechpack segment book -o book.tsv --align facebook/wav2vec2-base-960h
      speechpack segment talks -o talks.tsv --transcribe openai/whisper-small

    A MODEL is a name on the Hugging Face hub, or a folder, and needs the listen extra. A stopped run continues with
    the first recording that it had not finished.
    """
    from speechpack.commands.segment.command import segment

    return segment(progress=not printer.quiet, **options)
