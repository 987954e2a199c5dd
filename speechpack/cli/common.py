"""What all commands share: their options, their printing, and how they fail."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import click

from speechpack.core.errors import WITHOUT, SpeechpackError, UsageError, command_line, lines_of, remedies_of, some
from speechpack.core.terminal import printable
from speechpack.storage import system

Report: TypeAlias = Mapping[str, Any]

bundles_argument = click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=click.Path())
force_option = click.option(
    "--force", is_flag=True, help="Replace an existing output. Source files are never replaced."
)
exclude_option = click.option(
    "--exclude",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Leave out the ids in this file, one per line.",
)
corrections_option = click.option(
    "--corrections",
    metavar="FILE",
    multiple=True,
    type=click.Path(),
    help="Drop clips and change texts as this table says; the page of `inspect --html` writes one.",
)
columns_option = click.option(
    "--columns", metavar="FILE", multiple=True, type=click.Path(), help="Add the columns of this table, joined by id."
)
overrides_option = click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Change a key of the recipe."
)
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Build the shards on this Dask cluster.")
jobs_option = click.option(
    "-j", "--jobs", metavar="N", type=int, envvar="SPEECHPACK_JOBS", help="Workers.  [default: all cores]"
)
audio_root_option = click.option(
    "--audio-root",
    metavar="PATH",
    multiple=True,
    help="What `prepare` was given as the place of the audio, for the source's sound. Repeat it for several corpora.",
)
encoding_option = click.option(
    "--encoding", metavar="NAME", help="The encoding of text files without a BOM.  [default: utf-8]"
)
where_option = click.option(
    "--where",
    metavar="EXPR",
    help="""Only the utterances that meet a condition: 'duration < 15 and speaker != "bob"'.""",
)
device_option = click.option(
    "--device", metavar="NAME", help="Where the model runs, such as cpu.  [default: the GPU, if any]"
)
shard_size_option = click.option(
    "--shard-size", metavar="SIZE", help="Write a folder of shards of about this size, such as 2GB."
)
allow_option = click.option(
    "--allow",
    metavar="REASON",
    multiple=True,
    help="Pack what is left out in doubt for this reason of the ledger, such as duration_mismatch.",
)
max_skipped_option = click.option(
    "--max-skipped",
    metavar="SIZE",
    help="Fail if more is faulty; 0 is strict.  [default: 10% or 10, whichever is more]",
)


class Command(click.Command):
    """Remembers how it was called, and which options with a single value were given several times."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        rest = super().parse_args(ctx, list(args))
        uses = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        options = (option for option in uses if isinstance(option, click.Option) and uses[option] > 1)
        ctx.meta["repeated"] = [option.opts[-1] for option in options if not option.multiple and not option.is_flag]
        return rest


def units_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What an aligner that learns from a bundle takes its words for."""
    units = click.Choice(["letters", "phonemes"])
    for add in (
        click.option("--lexicon", metavar="FILE", help="Lines of a word and its phones."),
        click.option("--language", metavar="CODE", help="Use espeak-ng's phonemes of this language."),
        click.option("--units", type=units, help="What is learned.  [default: letters, without --language]"),
    ):
        command = add(command)
    return command


def sound_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The keys of a recipe that most people want, as options. They become its ``overrides``."""

    @functools.wraps(command)
    def with_overrides(
        *arguments: Any, rate: int | None, trim: bool, loudness: float | None, overrides: Sequence[str], **options: Any
    ) -> Any:
        own = [f"audio.sample_rate={rate}"] * (rate is not None) + ["audio.trim={}"] * trim
        own += [] if loudness is None else [f"audio.normalize={{lufs: {loudness:g}, rms_db: null}}"]
        return command(*arguments, overrides=(*own, *overrides), **options)

    for add in (
        click.option("--loudness", metavar="LUFS", type=float, help="Bring each clip to this loudness, such as -23."),
        click.option("--trim", is_flag=True, help="Trim the silence off both ends of each clip."),
        click.option("--rate", metavar="HZ", type=int, help="Another sample rate than the recipe's."),
    ):
        with_overrides = add(with_overrides)
    return with_overrides


def recipe_names(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from speechpack.recipe.builtin import builtin_paths

    return [name for name in builtin_paths() if name.startswith(typed)]


def named_paths(pairs: Iterable[str], option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not name or not path or name in found:
            raise click.UsageError(f"{option} {printable(pair)}: write NAME=PATH, and each name once")
        found[name] = os.path.expanduser(path)
    return found


class Printer:
    """Prints results to stdout and remarks to stderr, with control characters escaped."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self.quiet, self.verbose = quiet, verbose

    def line(self, text: str = "") -> None:
        click.echo(printable(text))

    def remark(self, text: str, label: str = "") -> None:
        if not self.quiet or label in ("error", "try"):
            coloured = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
            head = f"{label}: " if label else ""
            if head and coloured:
                head = click.style(head, fg="red" if label == "error" else "yellow")
            click.echo(head + printable(text), err=True)

    def table(self, rows: Sequence[Sequence[object]], indent: str = "  ") -> None:
        cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
        widths = [min(max(map(len, column)), 44) for column in zip(*cells, strict=True)]
        for row in cells:
            self.line(indent + "  ".join(map(str.ljust, row, widths)).rstrip())

    def entries(self, entries: Iterable[Mapping[str, str]], label: str) -> None:
        """Ledger entries by reason, with a few of each."""
        groups: dict[str, list[Mapping[str, str]]] = {}
        for entry in entries:
            groups.setdefault(entry["reason"], []).append(entry)
        for reason, group in groups.items():
            if not group[0]["id"]:
                for entry in group:
                    self.remark(entry["detail"], label)
                continue
            details = (entry["detail"].removeprefix(f"{entry['id']}: ") for entry in group)
            self.examples(
                [f"{own['id'][:200]}: {text}" for own, text in zip(group, details, strict=True)], reason, label
            )

    def examples(self, texts: Sequence[str], what: str, label: str) -> None:
        """The count of some remarks, and the first few."""
        if texts:
            self.remark(f"{len(texts)} {what}", label)
        shown = texts if self.verbose else texts[:3]
        for text in shown:
            self.remark(f"  {text}")
        if len(shown) < len(texts):
            self.remark(f"  ... and {len(texts) - len(shown)} more (-v lists all)")

    def ledger(self, report: Report, unlisted: str = "that the corpus holds, and no list names") -> None:
        for note in report.get("notes", ()):
            self.remark(note, "note")
        self.entries(report.get("skipped", ()), "skipped")
        self.entries(report.get("warnings", ()), "warning")
        if paths := report.get("unlisted"):
            self.remark(f"{len(paths)} {unlisted}: {some(paths, len(paths) if self.verbose else 3)}", "unlisted")


def reporting(
    show: Callable[[Printer, Report, dict[str, Any]], None],
) -> Callable[[Callable[..., Report]], Any]:
    """Make a command of a function that returns a report. ``show`` prints it for people, and sees the options."""

    def decorate(run: Callable[..., Report]) -> Any:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
        @click.option("-q", "--quiet", is_flag=True, help="No progress, notes or warnings.")
        @click.option("-v", "--verbose", is_flag=True, help="List everything, not only examples.")
        @click.option("--debug", is_flag=True, help="Show a traceback on errors.")
        @functools.wraps(run)
        def command(as_json: bool, quiet: bool, verbose: bool, debug: bool, **options: Any) -> int:
            import json

            printer, context = Printer(quiet, verbose), click.get_current_context()
            for flag in context.meta["repeated"]:
                printer.remark(f"{flag} takes one value, so only the last one is used", "warning")
            try:
                with command_line(system.quote):
                    report = run(printer, **options)
            except (SpeechpackError, OSError, MemoryError) as error:
                if debug:
                    raise
                report = error.report if isinstance(error, SpeechpackError) else {}
                message = str(error) or "out of memory; free some, or use fewer --jobs"
                printer.ledger(report)
                first, *lines = lines_of(error)
                printer.remark(first or message, "error")
                for line in lines:
                    click.echo(printable(line), err=True)
                flags = {flag for parameter in context.command.params for flag in parameter.opts}
                for remedy in (remedy for remedy in remedies_of(error) if remedy[0] in flags):
                    words = ["speechpack", context.command.name or "", *_with_remedy(context.meta["arguments"], remedy)]
                    printer.remark(" ".join(map(system.quote, words)), "try")
                if as_json:
                    click.echo(json.dumps({**report, "error": message}))
                return 2 if isinstance(error, UsageError) else 1
            if as_json:
                click.echo(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None)))  # no NaN
            else:
                show(printer, report, options)
            return 0 if report.get("ok", True) else 1

        return command

    return decorate


def _with_remedy(arguments: Sequence[str], remedy: Sequence[str]) -> list[str]:
    """
    >>> _with_remedy(["a.h5", "--test", "5", "--dev=2"], ["--official", "--test", WITHOUT, "--dev", WITHOUT])
    ['a.h5', '--official']
    """
    removed = {flag for flag, value in pairwise(remedy) if value == WITHOUT}
    words = pairwise(["", *arguments, *remedy])
    return [word for before, word in words if before not in removed and word.partition("=")[0] not in removed]


def describe_durations(durations: Mapping[str, float] | None) -> str:
    from speechpack.core.sizes import format_duration

    if durations is None:
        return ""
    spread = f"{durations['min_s']:.2f} to {durations['max_s']:.2f} s, median {durations['median_s']:.2f}"
    return f", {format_duration(durations['total_s'])} ({spread})"


def show_files(printer: Printer, report: Report) -> None:
    for path in report.get("files", ()):
        printer.remark(f"Wrote {path}")
