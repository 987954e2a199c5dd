"""The review page, as one file that needs no server and no network."""

import base64
import gzip
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechpack.bundle.decisions import Decision
from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect import plots, table
from speechpack.commands.inspect.clips import Clips, corpus_order
from speechpack.commands.inspect.findings import Finding
from speechpack.commands.inspect.sounds import PageSounds, data_url
from speechpack.core.errors import require
from speechpack.core.ledger import storable
from speechpack.core.sizes import format_duration
from speechpack.formats.tables.spreadsheets import NEEDS_APOSTROPHE
from speechpack.recipe.yaml_files import write_yaml
from speechpack.storage.ownership import BLANK_MARK

_PAGE_BYTES = 19_000_000  # what mail servers take, unless the table alone needs more
_MOST_SOUND_BYTES, _LEAST_SOUND_BYTES = 9_000_000, 2_000_000
_TABLE_BYTES = 80_000_000  # before compression
_PLAIN_TABLE_BYTES = 2_000_000
_MAX_CARDS = 24
_DROPPED_HEARD_FIRST = 100
_MAX_LEDGER_ENTRIES = 300
_MAX_STREAMS = 100
_MAX_TEXT = 400
_MAX_RECIPE_CHARACTERS = 30_000


def render_page(
    bundle: BundleReader, report: Mapping[str, Any], findings: list[Finding], needs_sources: bool, progress: bool
) -> bytes:
    """Its rows are the utterances in the corpus's order, and then the clips that a decision has left out."""
    jinja = require("jinja2", "report", "--html")
    by_utterance: dict[int, list[Finding]] = defaultdict(list)  # worst first
    for finding in findings:
        if finding.position is not None:
            by_utterance[finding.position].append(finding)
    order = corpus_order(bundle)
    worst = list(islice(by_utterance or order[:3], _MAX_CARDS))  # with no findings, some samples
    wanted = [*worst, *_with_neighbours(by_utterance or worst, order)]
    rows = list(filter(table.rows_that_fit(bundle, chain(wanted, order), _TABLE_BYTES).__contains__, order))
    row_of = {index: row for row, index in enumerate(rows)}

    clips = Clips(bundle)
    own_columns, column_count = table.corpus_columns(bundle, rows)
    cards = [_card(bundle, index, row_of[index], by_utterance.get(index, [])) for index in worst if index in row_of]
    with PageSounds(bundle, [*rows, *clips.left_out], needs_sources, progress) as sounds:
        data = _as_script(
            {
                **clips.document(rows),
                "seconds": table.rounded(bundle.durations, rows, 2) + list(map(_seconds, clips.left_out)),
                "speakers": table.texts_of(bundle, "speaker", rows),
                "columns": [column._asdict() for column in table.measure_columns(bundle, rows) + own_columns],
                "findings": [
                    (row_of[index], [(finding.kind, finding.detail) for finding in own])
                    for index, own in by_utterance.items()
                    if index in row_of
                ],
                "files": list(sounds.files),
                "stretches": sounds.stretches,
                "needsApostrophe": NEEDS_APOSTROPHE,
            }
        )
        room = _PAGE_BYTES - len(data.encode()) - sum(len(card["picture"]) for card in cards) - 1_000_000
        dropped = (row for row, clip in enumerate(clips.left_out, len(rows)) if clip.action == "drop")
        first = [*(row_of[index] for index in wanted if index in row_of), *islice(dropped, _DROPPED_HEARD_FIRST)]
        held = sounds.held(first, max(_LEAST_SOUND_BYTES, min(room, _MOST_SOUND_BYTES)))

    entries = [("skipped", *entry.values()) for entry in report["skipped"]]
    entries += [("warning", *entry.values()) for entry in report["warnings"]]
    entries += [("unlisted", name, "", "no prompt names this audio") for name in report["unlisted"]]
    recipe = write_yaml(bundle.recipe) if bundle.recipe else ""
    shown = {
        "utterances in the table (those with findings are in it)": (len(rows), len(bundle)),
        "utterances as sound (the column Sound says which)": (sum(row < len(rows) for row in held), len(bundle)),
        "utterances with findings, as pictures": (len(cards), len(by_utterance)),
        "of the corpus's columns": (table.MAX_EXTRA_COLUMNS, column_count),
        "ledger entries": (_MAX_LEDGER_ENTRIES, len(entries)),
        "streams": (_MAX_STREAMS, len(bundle.streams)),
        "characters of the recipe": (_MAX_RECIPE_CHARACTERS, len(recipe)),
    }
    environment = jinja.Environment(
        loader=jinja.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja.StrictUndefined,
    )
    environment.filters["short"] = lambda text: table.shortened(text or "", _MAX_TEXT)
    page = environment.get_template("page.html").render(
        mark=BLANK_MARK,
        name=Path(bundle.name).name,
        report=report,
        streams=list(report["streams"].items())[:_MAX_STREAMS],
        length=report["hours"] and format_duration(report["hours"] * 3600),
        traits=[finding for finding in findings if finding.position is None],
        flagged=len(by_utterance),
        cards=cards,
        data=data,
        clips=json.dumps(held),
        rebuilt_from=sounds.stream,
        command=f"speechpack update {_as_argument(bundle)} --corrections corrections.csv",
        entries=entries[:_MAX_LEDGER_ENTRIES],
        recipe=recipe[:_MAX_RECIPE_CHARACTERS],
        left_out=[f"{total - count:,} of {total:,} {what}" for what, (count, total) in shown.items() if count < total],
    )
    return storable(page).encode()


def _with_neighbours(indices: Iterable[int], order: Sequence[int]) -> Iterator[int]:
    place_of = {index: place for place, index in enumerate(order)}
    for index in indices:
        yield index
        yield from order[max(0, place_of[index] - 1) : place_of[index] + 2]


def _as_argument(bundle: BundleReader) -> str:
    """Its name. Decisions on a part are given to the folder of the split."""
    are_parts = all(file.header and file.header.made_by == "split" for file in bundle.leading_files)
    name, *others = {(path.absolute().parent if are_parts else path).name for path in bundle.paths} or {"BUNDLE"}
    return "BUNDLE" if others else shlex.quote(f"./{name}" if name.startswith("-") else name)


def _seconds(clip: Decision) -> float | None:
    return round(clip.seconds, 2) or None


def _as_script(document: dict[str, Any]) -> str:
    """JSON that is safe inside a script element. A large one is a string that holds its gzip."""
    text = storable(json.dumps(document, ensure_ascii=False, separators=(",", ":")))
    if len(text) > _PLAIN_TABLE_BYTES:
        return json.dumps(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())
    return text.replace("<", "\\u003c")


def _card(bundle: BundleReader, index: int, row: int, findings: list[Finding]) -> dict[str, Any]:
    picture = plots.render(plots.streams(bundle, index, [bundle.main_stream], titled=False), "png")
    return {"utterance": bundle[index], "row": row, "findings": findings, "picture": data_url("image/png", picture)}
