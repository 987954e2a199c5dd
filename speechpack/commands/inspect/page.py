"""The review page, as one file that needs no server and no network: its sounds, its table and its pictures."""

import base64
import gzip
import io
import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import xxhash

from speechpack.api.sound import SoundDecoder
from speechpack.audio.clip import resampled
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import extras_of
from speechpack.commands.inspect import plots
from speechpack.commands.inspect.findings import Finding, Measures
from speechpack.core.arrays import Array
from speechpack.core.errors import require
from speechpack.core.ledger import storable
from speechpack.core.sizes import format_duration
from speechpack.core.terminal import interrupt_deferred, show_progress
from speechpack.core.where import as_number
from speechpack.corpus.corrections import NEEDS_APOSTROPHE, decisions_in
from speechpack.recipe.yaml_files import write_yaml
from speechpack.storage.ownership import BLANK_MARK
from speechpack.storage.paths import seen_from

_PLAYABLE = re.compile(rb"fLaC|OggS|ID3|\xff[\xe0-\xff]|....ftyp|\x1a\x45\xdf\xa3", re.DOTALL)
_PLAYABLE_WAV = ("<i2", "<i3", "<i4", "<f4")
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_MAX_REBUILT = 75  # each takes a good part of a second
_MAX_S, _MAX_REBUILT_S = 60, 12


class Link(NamedTuple):
    url: str
    """Relative to the page."""
    start: float
    end: float | None


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


class PageSounds:
    def __init__(self, bundle: BundleReader, progress: bool) -> None:
        self._bundle, self._progress = bundle, progress
        self._has_sources = bundle.has_sources and all(bundle.texts("source") or [""])
        self._decoder = SoundDecoder(bundle)
        self._stream = bundle.own_waveform or self._decoder.best_stream()
        self.is_rebuilt = not self._has_sources and not bundle.own_waveform
        self.max_s = _MAX_REBUILT_S if self.is_rebuilt else _MAX_S

    @property
    def description(self) -> str:
        """What the page says beside its player."""
        if self.is_rebuilt:
            return f"The sound is rebuilt from “{self._stream}”, so it is rough; --audio-root gives the source."
        return "The sound of the source." if self._has_sources else "The sound as it is stored."

    def links(self, indices: Iterable[int], page: Path) -> dict[int, Link]:
        """Each source is checked against its digest."""
        if not self._has_sources:
            return {}
        bundle, links, home = self._bundle, {}, os.path.abspath(page.parent)
        in_order = sorted(indices, key=lambda index: bundle.sources_of(index).order(bundle, index))
        with show_progress("checking sources", len(in_order), shown=self._progress) as advance:
            for index in in_order:
                with bundle.sources_of(index).checked(bundle, index) as (location, recording, segment):
                    head, header = recording.source.head, recording.header
                    is_playable = _PLAYABLE.match(head) or (head[:4] == b"RIFF" and header.encoding in _PLAYABLE_WAV)
                    is_plain_file = location.path == location.container
                    if is_plain_file and is_playable and (segment.channel is None or header.channels == 1):
                        path = seen_from(home, location.path)
                        url = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
                        links[index] = Link(url, segment.start, segment.end)
                advance(1)
        return links

    def clips(self, wanted: Iterable[int], others: Iterable[int], most_bytes: int) -> dict[int, str]:
        """Data URLs, for as many as there is room for. The ``wanted`` ones come first."""
        if not self._has_sources and not self._stream:
            return {}
        clips = {}
        with show_progress("encoding sound", None, shown=self._progress) as advance:
            for index in islice(dict.fromkeys(chain(wanted, others)), _MAX_REBUILT if self.is_rebuilt else None):
                url = _data_url("audio/mpeg", _mp3(*self._sound(index)))
                if (most_bytes := most_bytes - len(url)) < 0:
                    break
                clips[index] = url
                advance(1)
        return clips

    def _sound(self, index: int) -> tuple[Array, int]:
        bundle, name = self._bundle, self._stream or ""
        if self._has_sources:
            return bundle.audio(index)[: self.max_s * bundle.audio_rate], bundle.audio_rate
        count = min(bundle.lengths[name].item(index), round(self.max_s * (bundle.streams[name].frame_rate or 0)))
        return self._decoder.sound(name, bundle.read(name, index, 0, count))


def _mp3(samples: Array, rate: int) -> bytes:
    import soundfile

    new_rate = next((allowed for allowed in _MP3_RATES if allowed >= rate), _MP3_RATES[-1])
    samples = np.concatenate([*resampled([samples.astype(np.float32)], rate, new_rate), np.zeros(1, np.float32)])
    with interrupt_deferred():
        soundfile.write(data := io.BytesIO(), np.clip(samples, -1, 1), new_rate, format="MP3", compression_level=0.5)
    return data.getvalue()


MAX_TRANSCRIPT = 2000
"""A longer transcript is shown in part, and cannot be edited."""
MAX_EXTRA_COLUMNS = 20
_MAX_CELL = 200
_BYTES_PER_ROW = 80


class Column(NamedTuple):
    title: str
    values: list[Any]
    is_number: bool
    has_histogram: bool = False


def _rows_that_fit(bundle: BundleReader, by_priority: Iterable[int], most_bytes: int) -> list[int]:
    """The positions, in order, of as many utterances as there is room for."""
    sizes = np.char.str_len(bundle.tags) + _BYTES_PER_ROW
    for texts in filter(None, map(bundle.texts, ("transcript", "speaker", "source", "extra"))):
        sizes += np.minimum(np.diff(texts.ends, prepend=0), 4 * MAX_TRANSCRIPT)
    order = np.fromiter(dict.fromkeys(by_priority), np.int64)
    return sorted(order[: max(1, np.searchsorted(np.cumsum(sizes[order]), most_bytes))].tolist())


def _texts_of(bundle: BundleReader, name: str, rows: Sequence[int], most: int = _MAX_CELL) -> list[str]:
    texts = bundle.texts(name)
    return [_shortened(texts[row], most) for row in rows] if texts else [""] * len(rows)


def _shortened(text: str, most: int) -> str:
    return f"{text[:most]}…" if len(text) > most else text


def _rounded(values: Array | None, rows: Sequence[int], decimals: int) -> list[float | None]:
    if values is None:
        return [None] * len(rows)
    return [round(value, decimals) if math.isfinite(value) else None for value in values[list(rows)].tolist()]


def _measure_columns(bundle: BundleReader, rows: Sequence[int]) -> list[Column]:
    m, texts, durations = Measures(bundle), bundle.texts("transcript"), bundle.durations
    measures: list[tuple[str, Array | None, int]] = []
    if durations is None:
        measures.append(("Frames", bundle.lengths[bundle.main_stream], 0))
    elif texts is not None:
        measures.append(("Characters/s", np.fromiter(map(len, texts), float) / np.maximum(durations, 1e-3), 1))
    measures += [("Speech dB", m["speech_db"], 1), ("SNR dB", m["snr_db"], 1), ("Peak", m["peak"], 2)]
    measures += [("Edge silence s", np.maximum(*m.edge_silences()), 2), ("Bandwidth Hz", m["bandwidth_hz"], 0)]
    measures += [("Clipped %", 100 * m["clipped"], 2), ("DC", m["dc"], 3)]
    columns = [Column(title, _rounded(values, rows, decimals), True, True) for title, values, decimals in measures]
    return [column for column in columns if any(value is not None for value in column.values)]


def _corpus_columns(bundle: BundleReader, rows: Sequence[int]) -> tuple[list[Column], int]:
    """The corpus's most common columns, and how many it has in all."""
    shown = set(rows)
    extras = [extra for index, extra in enumerate(extras_of(bundle)) if index in shown]
    names = Counter(name for extra in extras for name in extra)
    columns = [Column("Split", _texts_of(bundle, "split", rows), False)] if bundle.texts("split") else []
    for name, _ in names.most_common(MAX_EXTRA_COLUMNS):
        values = [extra.get(name) for extra in extras]
        if all(_is_plain_number(value) for value in values if value is not None):
            columns.append(Column(_shortened(name, _MAX_CELL), list(map(as_number, values)), True, True))
        else:
            texts = (
                v if isinstance(v, str) else "" if v is None else json.dumps(v, ensure_ascii=False) for v in values
            )
            columns.append(Column(_shortened(name, _MAX_CELL), [_shortened(text, _MAX_CELL) for text in texts], False))
    return columns, len(names)


def _is_plain_number(value: object) -> bool:
    """A code such as 007 is none, and a browser would round a long one."""
    number = None if isinstance(value, bool) else as_number(value)
    return number is not None and abs(number) < 1e15 and not (str(value).isdecimal() and str(value) != str(number))


_PAGE_BYTES = 19_000_000  # what mail servers take, unless the table alone needs more
_MOST_SOUND_BYTES, _LEAST_SOUND_BYTES = 9_000_000, 2_000_000
_TABLE_BYTES = 80_000_000  # before compression
_PLAIN_TABLE_BYTES = 2_000_000
_MAX_CARDS = 24
_MAX_LEDGER_ENTRIES = 300
_MAX_STREAMS = 100
_MAX_TEXT = 400
_MAX_RECIPE_CHARACTERS = 30_000


def render_page(
    bundle: BundleReader, report: Mapping[str, Any], findings: list[Finding], path: Path, progress: bool
) -> bytes:
    jinja = require("jinja2", "report", "--html")
    by_utterance: dict[int, list[Finding]] = defaultdict(list)  # worst first
    for finding in findings:
        if finding.position is not None:
            by_utterance[finding.position].append(finding)
    worst = list(islice(by_utterance or range(min(3, len(bundle))), _MAX_CARDS))  # with no findings, some samples
    wanted = [*worst, *_with_neighbours(by_utterance or worst, len(bundle))]
    rows = _rows_that_fit(bundle, chain(wanted, range(len(bundle))), _TABLE_BYTES)
    row_of = {index: row for row, index in enumerate(rows)}

    sounds = PageSounds(bundle, progress)
    links = sounds.links(rows, path)
    own_columns, column_count = _corpus_columns(bundle, rows)
    data = _as_script(
        {
            "key": _key(bundle),
            "ids": [bundle.ids[index] for index in rows],
            "seconds": _rounded(bundle.durations, rows, 2),
            "speakers": _texts_of(bundle, "speaker", rows),
            "transcripts": _texts_of(bundle, "transcript", rows, MAX_TRANSCRIPT),
            "maxTranscript": MAX_TRANSCRIPT,
            "columns": [column._asdict() for column in _measure_columns(bundle, rows) + own_columns],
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
        "of the corpus's columns": (MAX_EXTRA_COLUMNS, column_count),
        "ledger entries": (_MAX_LEDGER_ENTRIES, len(entries)),
        "streams": (_MAX_STREAMS, len(bundle.streams)),
        "characters of the recipe": (_MAX_RECIPE_CHARACTERS, len(recipe)),
    }
    environment = jinja.Environment(
        loader=jinja.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja.StrictUndefined,
    )
    environment.filters["short"] = lambda text: _shortened(text or "", _MAX_TEXT)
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
        clips=json.dumps({row_of[index]: url for index, url in clips.items()}),
        sounds=sounds,
        has_links=bool(links),
        entries=entries[:_MAX_LEDGER_ENTRIES],
        recipe=recipe[:_MAX_RECIPE_CHARACTERS],
        left_out=[f"{total - count:,} of {total:,} {what}" for what, (count, total) in shown.items() if count < total],
        max_transcript=MAX_TRANSCRIPT,
    )
    return storable(page).encode()


def _with_neighbours(indices: Iterable[int], count: int) -> Iterator[int]:
    return (near for index in indices for near in (index, index - 1, index + 1) if 0 <= near < count)


def _key(bundle: BundleReader) -> str:
    """Names the browser's store of decisions. All pages of one bundle share it."""
    whole = bundle.unselected()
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
    return {"utterance": bundle[index], "row": row, "findings": findings, "picture": _data_url("image/png", picture)}
