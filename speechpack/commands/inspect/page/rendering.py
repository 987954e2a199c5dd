"""Puts the page together, as one file that needs no server and no network."""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import xxhash

from speechpack.api.source_audio import SourceAudio
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import Selection
from speechpack.commands.inspect import plots
from speechpack.commands.inspect.findings import Finding
from speechpack.commands.inspect.page import table
from speechpack.commands.inspect.page.sounds import PageSounds, data_url
from speechpack.core.errors import require
from speechpack.core.ledger import storable
from speechpack.core.sizes import format_duration
from speechpack.corpus.corrections import NEEDS_APOSTROPHE, decisions_in
from speechpack.recipe.yaml_reader import write_yaml

_PAGE_BYTES = 19_000_000  # what mail servers take, unless the table alone needs more
_MOST_SOUND_BYTES, _LEAST_SOUND_BYTES = 9_000_000, 2_000_000
_TABLE_BYTES = 80_000_000  # before compression
_PLAIN_TABLE_BYTES = 2_000_000
_MAX_CARDS = 24
_MAX_LEDGER_ENTRIES = 300
_MAX_STREAMS = 100
_MAX_TEXT = 400
_MAX_RECIPE_CHARACTERS = 30_000


def _short(text: str | None) -> str:
    return f"{text[:_MAX_TEXT]}…" if text and len(text) > _MAX_TEXT else text or ""


def render_page(
    bundle: BundleReader,
    report: Mapping[str, Any],
    findings: list[Finding],
    sources: SourceAudio | None,
    path: Path,
    progress: bool,
) -> bytes:
    jinja = require("jinja2", "report", "--html")
    by_utterance: dict[int, list[Finding]] = defaultdict(list)  # worst first
    for finding in findings:
        if finding.position is not None:
            by_utterance[finding.position].append(finding)
    worst = list(islice(by_utterance or range(min(3, len(bundle))), _MAX_CARDS))  # with no findings, some samples
    wanted = [*worst, *_with_neighbours(by_utterance or worst, len(bundle))]
    rows = table.rows_that_fit(bundle, chain(wanted, range(len(bundle))), _TABLE_BYTES)
    row_of = {index: row for row, index in enumerate(rows)}

    sounds = PageSounds(bundle, sources, progress)
    links = sounds.links(rows, path)
    own_columns, column_count = table.corpus_columns(bundle, rows)
    data = _as_script(
        {
            "key": _key(bundle),
            "ids": [bundle.ids[index] for index in rows],
            "seconds": table.rounded(bundle.durations, rows, 2),
            "speakers": table.texts_of(bundle, "speaker", rows),
            "transcripts": table.texts_of(bundle, "transcript", rows, table.MAX_TRANSCRIPT),
            "maxTranscript": table.MAX_TRANSCRIPT,
            "columns": [column._asdict() for column in table.measure_columns(bundle, rows) + own_columns],
            "findings": [
                (row_of[index], [(finding.kind, finding.detail) for finding in own])
                for index, own in by_utterance.items()
                if index in row_of
            ],
            "links": [links.get(index) for index in rows],
            "decisions": decisions_in(bundle.ledger()),
            "needsApostrophe": NEEDS_APOSTROPHE,
        }
    )
    cards = [_card(bundle, index, row_of[index], by_utterance.get(index, [])) for index in worst if index in row_of]
    room = _PAGE_BYTES - len(data.encode()) - sum(len(card["picture"]) for card in cards) - 1_000_000
    clips = sounds.clips(
        filter(row_of.__contains__, wanted),
        (index for index in rows if index not in links),
        max(_LEAST_SOUND_BYTES, min(room, _MOST_SOUND_BYTES)),
    )

    entries = [("skipped", *entry.values()) for entry in report["skipped"]]
    entries += [("warning", *entry.values()) for entry in report["warnings"]]
    entries += [("unlisted", name, "", "no prompt names this audio") for name in report["unlisted"]]
    recipe = write_yaml(bundle.recipe) if bundle.recipe else ""
    shown = {
        "utterances in the table (those with findings are in it)": (len(rows), len(bundle)),
        "utterances as sound": (len(clips.keys() | links.keys()), len(bundle)),
        "utterances with findings, as pictures": (len(cards), len(by_utterance)),
        "of the corpus's columns": (table.MAX_EXTRA_COLUMNS, column_count),
        "ledger entries": (_MAX_LEDGER_ENTRIES, len(entries)),
        "streams": (_MAX_STREAMS, len(bundle.streams)),
        "characters of the recipe": (_MAX_RECIPE_CHARACTERS, len(recipe)),
    }
    environment = jinja.Environment(
        loader=jinja.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja.StrictUndefined
    )
    environment.filters["short"] = _short
    page = environment.get_template("page.html").render(
        name=Path(bundle.name).name,
        report=report,
        streams=list(report["streams"].items())[:_MAX_STREAMS],
        length=report["hours"] and format_duration(report["hours"] * 3600),
        traits=[finding for finding in findings if finding.position is None],
        flagged=len(by_utterance),
        cards=cards,
        data=data,
        clips=json.dumps({row_of[index]: url for index, url in clips.items()}),
        sounds=sounds,
        has_links=bool(links),
        entries=entries[:_MAX_LEDGER_ENTRIES],
        recipe=recipe[:_MAX_RECIPE_CHARACTERS],
        left_out=[f"{total - count:,} of {total:,} {what}" for what, (count, total) in shown.items() if count < total],
        max_transcript=table.MAX_TRANSCRIPT,
    )
    return storable(page).encode()


def _with_neighbours(indices: Iterable[int], count: int) -> Iterator[int]:
    return (near for index in indices for near in (index, index - 1, index + 1) if 0 <= near < count)


def _key(bundle: BundleReader) -> str:
    """Names the browser's store of decisions. All pages of one bundle share it."""
    whole = bundle.whole if isinstance(bundle, Selection) else bundle
    texts, digests = whole.texts("transcript"), whole.numbers("samples_digest")
    arrays = [whole.tags, *whole.lengths.values(), texts.data if texts else None, digests]
    decisions = repr(decisions_in(whole.ledger())).encode()
    return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays if array is not None) + decisions)


def _as_script(document: dict[str, Any]) -> str:
    """JSON that is safe inside a script element. A large one is a string that holds its gzip."""
    text = storable(json.dumps(document, ensure_ascii=False, separators=(",", ":")))
    if len(text) > _PLAIN_TABLE_BYTES:
        return json.dumps(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())
    return text.replace("<", "\\u003c")


def _card(bundle: BundleReader, index: int, row: int, findings: list[Finding]) -> dict[str, Any]:
    picture = plots.render(plots.streams(bundle, index, [bundle.main_stream], titled=False), "png")
    return {"utterance": bundle[index], "row": row, "findings": findings, "picture": data_url("image/png", picture)}
