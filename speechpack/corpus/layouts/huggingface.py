"""Hugging Face data sets with the audio inside: Parquet files, or the Arrow files of ``save_to_disk``."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from speechpack.audio.names import audio_stem
from speechpack.core.errors import CorpusError, Fault, SpeechpackError, require, some, with_remedies
from speechpack.core.split_names import split_called, split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import folders
from speechpack.corpus.lists.json_rows import Sample, json_objects, read_samples
from speechpack.corpus.record import AudioName, ListedUtterance
from speechpack.formats.tables.arrow import Table, TableRow, open_table
from speechpack.formats.tables.headers import names_text
from speechpack.storage.archive_index import why_not_an_archive
from speechpack.storage.cells import table_errors
from speechpack.storage.paths import basename, dirname

_NUMBERED = re.compile(r"(?P<name>.*)-\d{5}-of-\d{5}")
_OTHER_SPLITS = ("other", "validated", "invalidated")  # Common Voice's
_DAMAGED = "the file is cut short or damaged here; fetch it again"


def find(corpus: Corpus) -> list[str]:
    if not corpus.named(r"[^/]+\.(parquet|arrow)") or (corpus.tree.audio and _has_other_lists(corpus)):
        return []
    return [corpus.given or corpus.root] if any(_may_hold_audio(corpus, path) for path in _files(corpus)) else []


def _has_other_lists(corpus: Corpus) -> bool:
    """Whether loose audio is the corpus, and not a few examples beside the tables."""
    words = (word for path in corpus.lists for line in corpus.sample(path) for word in re.split(r'[\s|;,:"]+', line))
    return not corpus.given and (any(map(corpus.tree.knows, words)) or bool(folders.find_sidecar(corpus)))


def _files(corpus: Corpus) -> list[str]:
    """The tables, including those that a ``state.json`` names and that are missing. It also tells them from caches."""
    paths = corpus.named(r"[^/]+\.(parquet|arrow)")
    for state in corpus.named(r"state\.json") if not corpus.given else ():
        with suppress(CorpusError, KeyError, TypeError, StopIteration):
            document = next(row for _, row in json_objects(corpus, state) if isinstance(row, dict))
            named = [f"{dirname(state)}/{basename(file['filename'])}" for file in document["_data_files"]]
            paths = [path for path in paths if dirname(path) != dirname(state)] + named
    return sorted(path for path in paths if corpus.given or not basename(path).startswith("cache-"))


def _open(corpus: Corpus, path: str) -> Table | str:
    """A table, or why it cannot be read."""
    require("pyarrow", "parquet", f"reading {path}")
    if not corpus.archives.is_file(path):
        return "the file is missing; fetch it again"
    try:
        with corpus.archives.file(path).open() as file:
            if problem := why_not_an_archive(file.read(64)):
                return problem
        table = open_table(corpus.archives.in_place(path))
        table.audio_columns()
    except table_errors():
        return "the file is cut short or damaged, so none of its rows can be read; fetch it again"
    return table


def _may_hold_audio(corpus: Corpus, path: str) -> bool:
    if basename(path) == "metadata.parquet" and corpus.tree.audio:
        return False
    try:
        table = _open(corpus, path)
    except SpeechpackError as error:  # pyarrow is missing
        table = str(error)
    if isinstance(table, str):
        return bool(corpus.given) or not corpus.tree.audio
    return bool(table.audio_columns() or _decoded_columns(table))


def _decoded_columns(table: Table) -> list[str]:
    return [name for name in table.schema.names if {"array", "sampling_rate"} <= table.fields_of(name).keys()]


def read(corpus: Corpus, place: str) -> Iterator[ListedUtterance]:
    paths = _files(corpus)
    corpus.explained.update(paths, corpus.named(r"(state|dataset_info|dataset_dict)\.json|cache-[^/]*\.arrow"))
    samples = (sample for path in paths for sample in _samples(corpus, path))
    return iter(read_samples(corpus, f"*{PurePosixPath(paths[0]).suffix}" if paths else "*.parquet", samples))


def _configurations(corpus: Corpus, root: str) -> set[str]:
    """The folders in which files are named after their splits."""
    names = ((path, _NUMBERED.match(basename(path))) for path in _files(corpus))
    return {dirname(path) for path, numbered in names if numbered and split_called(numbered["name"])}


def _split(corpus: Corpus, path: str) -> str | None:
    """The name before a file's number, or else that of its folder. ``train.100`` keeps its own name."""
    numbered, folder = _NUMBERED.match(basename(path)), dirname(path)
    stem = numbered["name"] if numbered else re.sub(r"[-_]?\d*$", "", PurePosixPath(path).stem)
    if corpus.archives.is_file(f"{dirname(folder)}/dataset_dict.json"):
        return split_called(basename(folder)) or basename(folder)
    is_configuration = folder in corpus.once(_configurations, corpus.root)
    if numbered and stem != "data" and (basename(folder) == "data" or is_configuration):  # the Hub takes any name there
        return split_called(stem) or stem
    for name in (stem, basename(dirname(corpus.name(path)))):
        if (split_named(name) and "=" not in name) or name in _OTHER_SPLITS:
            return split_called(name) or name
    return split_called(basename(folder))


def _audio_column(corpus: Corpus, table: Table) -> str | None:
    columns, name = table.audio_columns(), corpus.name(table.file.path)
    if not columns and (decoded := _decoded_columns(table)):
        raise CorpusError(
            f"{name}: `{decoded[0]}` holds decoded samples, not audio files; in `datasets`, call "
            f"cast_column({decoded[0]!r}, Audio()) and save it again"
        )
    if len(columns) < 2:
        corpus.used_options.update(["audio_column"] if corpus.options.audio_column in columns else ())
        return next(iter(columns), None)
    corpus.used_options.add("audio_column")
    chosen = corpus.options.audio_column or "audio"
    if chosen not in columns:
        error = CorpusError(f"{name} has several columns of audio ({some(columns)}); choose one with --audio-column")
        raise with_remedies(error, *(["--audio-column", column] for column in columns[:4]))
    corpus.note(f"`{chosen}` is packed, of the columns of audio {some(columns)} (--audio-column overrides this)")
    return chosen


def _samples(corpus: Corpus, path: str) -> Iterator[Sample]:
    file, split, table = corpus.name(path), _split(corpus, path), _open(corpus, path)
    if isinstance(table, str):
        yield Sample(Fault("damaged_container", table), None, "", file, 0, split)
        return
    if (audio := _audio_column(corpus, table)) is None:
        yield Sample(Fault("missing_audio", "the file has no column of audio; remove it"), None, "", file, 0, split)
        return
    columns = [name for name in table.plain_columns() if name != audio]
    if rest := [name for name in table.schema.names if name not in (audio, *columns)]:
        corpus.note(f"columns of bytes or arrays are not kept: {some(rest)}")
    partition = dict(part.split("=", 1) for part in unquote(dirname(file)).split("/") if "=" in part)  # Hive's
    line = 0
    for line, row in enumerate(table.rows(audio, columns), start=1):
        yield _sample(row, partition, path, file, line, split)
    if not table.is_whole:
        detail = f"the file is cut short or damaged after {line:,} rows, and the others are lost; fetch it again"
        yield Sample(Fault("damaged_container", detail), None, "", file, 0, split)


def _sample(row: TableRow, partition: dict[str, str], path: str, file: str, line: int, split: str | None) -> Sample:
    if row.columns is None:
        return Sample(Fault("corrupt", _DAMAGED), None, "", file, line, split)
    on_disk = AudioName(row.path, dirname(path)) if row.path else None
    audio = row.audio or on_disk or Fault("missing_audio", "the row has no audio; remove it")
    columns: dict[str, Any] = partition | row.columns
    if isinstance(columns.get("json"), dict):  # the Hub's Parquet copy of WebDataset shards has a column for each field
        columns |= columns.pop("json")
    if "txt" in columns and not names_text(columns):
        columns["text"] = columns.pop("txt")
    name = str(columns.pop("__key__", None) or audio_stem(row.path or ""))
    return Sample(audio, columns, name, file, line, split)
