"""``speechpack inspect``."""

from typing import Any

import click

from speechpack.cli import common
from speechpack.cli.common import Printer, Report
from speechpack.storage.paths import quoted

_FINDINGS_SHOWN = 12


def _show_bundle(printer: Printer, report: Report) -> None:
    speakers = f", {report['speakers']} speakers" if report["speakers"] else ""
    printer.line(f"{report['utterances']} utterances{common.describe_durations(report['durations'])}{speakers}")
    rows = [
        (
            f"{name} (inputs)" if name == report["inputs"] else name,
            s["kind"],
            f"{s['dim']} classes" if s["sparse"] else s["dim"],
            s["dtype"],
            s["frames"],
        )
        for name, s in report["streams"].items()
    ]
    printer.table([("stream", "kind", "dim", "type", "frames"), *rows])
    if report["splits"]:
        printer.line("Official splits: " + ", ".join(f"{name} {count}" for name, count in report["splits"].items()))
    if report["made_with"]:
        printer.line(f"Made by speechpack {report['made_with_version']} with: {report['made_with']}")
    if report["unread"]:
        printer.line(f"Also in the file, and not read: {', '.join(report['unread'])}")
    if report["format"] == "speechpack":
        counts = ", ".join(f"{len(report[key])} {key}" for key in ("skipped", "warnings", "unlisted"))
        printer.line(f"Ledger: {counts} (--skipped lists them)")
    else:
        printer.line("Another tool wrote this file, so it has no ledger, transcripts or measures of audio quality.")


def _show_ledger(printer: Printer, report: Report) -> None:
    rows = [
        (label, e["id"] or "(corpus)", e["reason"], e["detail"])
        for label, key in (("skipped", "skipped"), ("warning", "warnings"))
        for e in report[key]
    ]
    rows += [("unlisted", path, "", "") for path in report["unlisted"]]
    printer.table(rows or [("The ledger is empty.", "", "", "")], indent="")


def _show_facts(printer: Printer, facts: Report) -> None:
    def worded(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {worded(item)}" for key, item in value.items())
        if isinstance(value, list) and len(value) > 60 and not printer.verbose:
            return f"{value[:60]} ... (-v shows more)"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    printer.table([(key, worded(value)) for key, value in facts.items() if value not in (None, {})], indent="")


def _show_findings(printer: Printer, findings: list[dict[str, str]]) -> None:
    shown = findings if printer.verbose else findings[:_FINDINGS_SHOWN]
    printer.line(f"Findings, worst first ({len(findings)}):" if findings else "No findings.")
    printer.table([(finding["id"] or "(corpus)", finding["kind"], finding["detail"]) for finding in shown])
    if len(shown) < len(findings):
        printer.line(
            "  ... -v lists all, --html shows and plays them, and --flagged FILE saves their ids for --exclude"
        )


def _show_checks(printer: Printer, report: Report) -> None:
    if "damaged" in report:
        for id, streams in report["damaged_streams"].items():
            printer.line(f"Damaged: {id} ({', '.join(streams)})")
        for name in report["damaged_objects"]:
            printer.line(f"Damaged: {name}")
        if report["damaged"] or report["damaged_objects"]:
            printer.line("Copy the bundle again, or build it again with --force.")
        else:
            checked = "and all checksums match" if report["has_checksums"] else "but the file has no checksums"
            printer.line(f"Verified {report['utterances']} utterances: the structure is valid, {checked}.")
    if report.get("differences"):
        printer.line("The audio features are not those of the recipe:")
        rows = [(found["key"], found["bundle"], found["recipe"]) for found in report["differences"]]
        printer.table([("setting", "bundle", "recipe"), *rows])
    elif "differences" in report:
        printer.line("The audio features are those of the recipe.")


def show(printer: Printer, report: Report, options: dict[str, Any]) -> None:
    _show_checks(printer, report)
    if "utterance" in report:
        utterance = dict(report["utterance"])
        if utterance["raw_transcript"] == utterance["transcript"]:
            del utterance["raw_transcript"]
        streams = {f"stream {name}": facts for name, facts in utterance.pop("streams").items()}
        warnings = {entry["reason"]: entry["detail"] for entry in report["warnings"] if entry["id"] == utterance["id"]}
        _show_facts(printer, utterance | streams | warnings)
        _show_findings(printer, report["findings"])
    elif "stream" in report:
        _show_facts(printer, report["stream"] | report["streams"][report["stream"]["name"]])
    elif not options["skipped"] and not options["verify"] and not options["against"]:
        _show_bundle(printer, report)
        _show_findings(printer, report["findings"])
    if options["skipped"] and "skipped" in report:
        _show_ledger(printer, report)
    for note in report.get("notes", ()):
        printer.remark(note, "note")
    common.show_files(printer, report)
    is_plain = not any(options[key] for key in ("id", "stream", "skipped", "verify", "against", "listen"))
    if is_plain and report.get("has_transcripts"):
        command = f"speechpack inspect {' '.join(map(quoted, options['bundles']))} --listen self"
        printer.remark(f"Next, to find wrong transcripts and other voices: {command}")


@click.command("inspect", cls=common.Command, short_help="Describe a bundle, and find its bad clips.")
@common.bundles_argument
@click.option("--id", metavar="ID", help="Show one utterance.")
@click.option("--stream", metavar="NAME", help="The stream to show, plot or turn into sound.")
@click.option("--skipped", is_flag=True, help="List the ledger: what was skipped or warned about, and why.")
@common.where_option
@click.option(
    "--listen", metavar="self|MODEL", help="Find wrong transcripts: by learning from the bundle, or by a CTC model."
)
@common.units_options
@common.device_option
@click.option("--verify", is_flag=True, help="Check structure and checksums; exit 1 on damage.")
@click.option(
    "--against",
    metavar="RECIPE",
    shell_complete=common.recipe_names,
    help="Exit 1 unless the audio features are this recipe's.",
)
@click.option("--html", metavar="FILE", help="Write a page on which to review the clips.")
@click.option("--plot", metavar="FILE", help="Draw the histograms, or with --id the streams.")
@click.option("--wav", metavar="FILE", help="With --id, write its sound: stored, from the source, or rebuilt.")
@common.audio_root_option
@click.option("--flagged", metavar="FILE", help="Write the ids that have findings, for --exclude.")
@common.force_option
@common.reporting(show)
def command(printer: Printer, bundles: tuple[str, ...], skipped: bool, **options: Any) -> Report:
    """Describe a bundle, check it, and find its bad clips.

    \b
      speechpack inspect corpus.h5 --html report.html
      speechpack inspect corpus.h5 --listen self
      speechpack inspect corpus.h5 --id LJ001-0001 --wav rebuilt.wav
    """
    from speechpack.commands.inspect.command import inspect

    return inspect(bundles, progress=not printer.quiet, **options)
