"""One self-contained page about a bundle, to send to a colleague."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import require
from speechpack.core.ledger import storable
from speechpack.core.sizes import format_duration
from speechpack.inference.sound import SoundDecoder, wav_bytes
from speechpack.inspection import plots
from speechpack.inspection.findings import Finding
from speechpack.recipe.yaml_reader import write_yaml

# With the parts that are small by nature, these keep the page under 20 MB.
_MEDIA_BYTES = 9_000_000
_TABLE_BYTES = 7_000_000
_MAX_CARDS = 24
_MAX_CLIP_S = 12
_MAX_LEDGER_ENTRIES = 300
_MAX_STREAMS = 100
_MAX_TEXT = 400
_MAX_RECIPE_CHARACTERS = 30_000


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _short(text: str | None) -> str:
    return f"{text[:_MAX_TEXT]}…" if text and len(text) > _MAX_TEXT else text or ""


def render_page(bundle: BundleReader, report: Mapping[str, Any], findings: list[Finding]) -> bytes:
    jinja = require("jinja2", "report", "--html")
    by_utterance: dict[int, list[Finding]] = defaultdict(list)  # worst first
    for finding in findings:
        if finding.position is not None:
            by_utterance[finding.position].append(finding)
    cards, rows = list(_cards(bundle, by_utterance)), list(_rows(bundle, by_utterance))
    entries = [("skipped", *entry.values()) for entry in report["skipped"]]
    entries += [("warning", *entry.values()) for entry in report["warnings"]]
    entries += [("unlisted", path, "", "no prompt names this audio") for path in report["unlisted"]]
    recipe = write_yaml(bundle.recipe) if bundle.recipe else ""
    shown = {
        "utterances in the table (those with findings come first)": (len(rows), len(bundle)),
        "utterances with findings, as pictures and sound": (len(cards), len(by_utterance)),
        "ledger entries": (_MAX_LEDGER_ENTRIES, len(entries)),
        "streams": (_MAX_STREAMS, len(bundle.streams)),
        "characters of the recipe": (_MAX_RECIPE_CHARACTERS, len(recipe)),
    }
    environment = jinja.Environment(autoescape=True, undefined=jinja.StrictUndefined)
    environment.filters["short"] = _short
    page = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        name=Path(bundle.name).name,
        report=report,
        streams=list(report["streams"].items())[:_MAX_STREAMS],
        length=report["hours"] and format_duration(report["hours"] * 3600),
        histograms=_data_url("image/png", plots.render(plots.histograms(bundle), "png")),
        traits=[finding for finding in findings if finding.position is None],
        flagged=len(by_utterance),
        cards=cards,
        rows=f"[{','.join(rows)}]",
        entries=entries[:_MAX_LEDGER_ENTRIES],
        recipe=recipe[:_MAX_RECIPE_CHARACTERS],
        left_out=[f"{total - count:,} of {total:,} {what}" for what, (count, total) in shown.items() if count < total],
        max_text=_MAX_TEXT,
        max_clip_s=_MAX_CLIP_S,
    )
    return storable(page).encode()


def _cards(bundle: BundleReader, findings: dict[int, list[Finding]]) -> Iterator[dict[str, Any]]:
    decoder, size = SoundDecoder(bundle), 0
    audible = decoder.best_stream()
    # A corpus without findings still gets a few clips to listen to.
    for index in list(findings or range(min(3, len(bundle))))[:_MAX_CARDS]:
        picture = _data_url(
            "image/png", plots.render(plots.streams(bundle, index, [bundle.main_stream], titled=False), "png")
        )
        sound = ""
        if audible:
            count = min(
                bundle.lengths[audible].item(index),
                round(_MAX_CLIP_S * (bundle.streams[audible].frame_rate or 0)),
            )
            sound = _data_url("audio/wav", wav_bytes(*decoder.sound(audible, bundle.read(audible, index, 0, count))))
        if (size := size + len(picture) + len(sound)) > _MEDIA_BYTES:
            return
        yield {
            "utterance": bundle[index],
            "findings": findings.get(index, ()),
            "picture": picture,
            "sound": sound,
        }


def _rows(bundle: BundleReader, findings: dict[int, list[Finding]]) -> Iterator[str]:
    """The table's rows as JSON that is safe inside a script element."""
    size = 0
    for index in chain(findings, (index for index in range(len(bundle)) if index not in findings)):
        utterance = bundle[index]
        seconds = utterance.duration and round(utterance.duration, 2)
        kinds = ", ".join(finding.kind for finding in findings.get(index, ()))
        cells = [
            _short(utterance.id),
            seconds,
            _short(utterance.speaker),
            kinds,
            _short(utterance.transcript),
        ]
        row = json.dumps(cells, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
        if (size := size + len(row.encode())) > _TABLE_BYTES:
            return
        yield row
