"""Writes the list of segments, and copies of the recordings that a list cannot name."""

import csv
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechpack.audio.names import audio_stem, without_audio_suffix
from speechpack.audio.pcm import BareSamples
from speechpack.audio.recording import OpenRecordings, Segment
from speechpack.commands.segment.sources import open_recording
from speechpack.core.errors import CorpusError, SpeechpackError
from speechpack.corpus.layouts.lists import is_segments_header
from speechpack.corpus.lists.rows import SEGMENT_COLUMNS
from speechpack.corpus.record import ListedUtterance
from speechpack.formats.tables.spreadsheets import escaped
from speechpack.storage.files import digest_of
from speechpack.storage.locations import Location
from speechpack.storage.ownership import UNPROVEN, check_replaceable
from speechpack.storage.paths import joined, real, seen_from
from speechpack.storage.textfiles import numbered_lines
from speechpack.storage.workspace import Workspace

_COPY_BYTES = 1 << 23


class ListedSegment(NamedTuple):
    id: str
    source: ListedUtterance
    start: float
    end: float
    text: str | None
    score: float | None


def check_output(output: Path, force: bool) -> None:
    """Someone may have edited an earlier list, so it is replaced only with ``force``."""
    if output.suffix.lower() not in (".tsv", ".csv"):
        raise SpeechpackError(f"{output} would not be known as a list; name a file such as segments.tsv")
    is_alike = False
    if output.is_file():
        with suppress(CorpusError), closing(numbered_lines(output, strict=False)) as lines:
            is_alike = is_segments_header(next(lines, (0, ""))[1])
    check_replaceable(output, "a list of segments", is_alike=is_alike, doubt="already exists", force=force)


def write_list(rows: Sequence[ListedSegment], workspace: Workspace) -> list[Path]:
    """Publish the list. Returns the recordings that were copied."""
    output, finished = workspace.output, dict[Path, Path]()
    files: dict[tuple[Location, int | None], Path] = {}
    paths = []
    with OpenRecordings() as recordings:
        for row in rows:
            if (key := _audio_of(row.source, recordings)) not in files:
                files[key] = _file_of(*key, recordings, workspace, finished)
            paths.append(files[key])
    optional = [name for name in ("text", "score", "speaker", "split") if any(_cell(row, name) for row in rows)]
    draft, home = workspace.folder / "list", real(output.parent)
    table = [[*SEGMENT_COLUMNS, *optional]]
    for row, path in zip(rows, paths, strict=True):
        names = map(escaped, (row.id, seen_from(home, joined(real(path.parent), path.name))))
        table.append([*names, f"{row.start:.3f}", f"{row.end:.3f}", *(_cell(row, name) for name in optional)])
    is_csv, is_ascii = output.suffix.lower() == ".csv", all(cell.isascii() for cells in table for cell in cells)
    encoding = "utf-8" if is_ascii and not is_csv else "utf-8-sig"  # without a BOM, Excel takes it for a code page
    with draft.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter="," if is_csv else "\t", lineterminator="\n").writerows(table)
    copies = list(finished)
    workspace.publish(finished | {output: draft})
    return copies


def _cell(row: ListedSegment, column: str) -> str:
    if column == "score":
        return "" if row.score is None else f"{row.score:.3f}"
    return escaped((row.text if column == "text" else getattr(row.source, column)) or "")


def _audio_of(source: ListedUtterance, recordings: OpenRecordings) -> tuple[Location, int | None]:
    """A source's recording, and its channel if it has one of several."""
    segment = source.segment
    if not segment.names_channel and not segment.expects_mono:
        return source.location, None
    header = open_recording(source.location, recordings).header
    return source.location, segment.channel_in(header) if header.channels > 1 else None


def _file_of(
    location: Location,
    channel: int | None,
    recordings: OpenRecordings,
    workspace: Workspace,
    finished: dict[Path, Path],
) -> Path:
    """A list names whole files on disk, so a channel, or audio inside a container, is copied to a new folder."""
    if location.path == location.container and channel is None:
        return Path(location.path)
    recording, name = open_recording(location, recordings), location.path
    draft = workspace.folder / f"audio-{len(finished)}"
    if channel is None and not isinstance(location, BareSamples):
        suffix = name.removeprefix(without_audio_suffix(name)) or ".wav"  # the format is known by its bytes
        with draft.open("wb") as file:
            for offset in range(0, recording.source.size, _COPY_BYTES):
                file.write(recording.source.view(offset, _COPY_BYTES))
    else:
        import soundfile

        suffix = ".flac"
        with soundfile.SoundFile(draft, "w", recording.header.rate, 1, "PCM_24", format="FLAC") as sound:
            for block in recording.mono_blocks(Segment(channel=channel), []):
                sound.write(np.clip(block, -1, 1))
    digest, stem = digest_of(draft), re.sub(r"[^\w-]", "_", audio_stem(name))[:60]
    path = workspace.output.with_name(f"{workspace.output.stem}-audio") / f"{stem}-{digest.hex()[:12]}{suffix}"
    doubt = None if path.is_file() and digest_of(path) == digest else UNPROVEN
    check_replaceable(path, "a copy of a recording", is_alike=False, doubt=doubt, force=True)
    finished[path] = draft.replace(draft.with_name(path.name))
    return path
