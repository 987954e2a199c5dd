"""The rows of a Parquet file or an Arrow stream, each with the place of its audio. No audio is read here."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from speechpack.core.errors import CorpusError, require
from speechpack.storage.cells import Cell, column_values, open_parquet, table_errors
from speechpack.storage.locations import Location
from speechpack.storage.members import Member

_AUDIO_NAMES = ("audio", "wav", "flac", "mp3", "opus", "speech", "audio_bytes", "bytes")
_ROWS_AT_ONCE = 1024
_INLINE = 12  # a view holds so many bytes in itself, which are too few for audio


class TableRow(NamedTuple):
    columns: dict[str, Any] | None
    """None where the file is damaged."""
    audio: Member | Cell | None = None
    """None where the row has only a path."""
    path: str | None = None


class Table(ABC):
    """A file of rows. Opening it raises one of ``table_errors`` if even its columns cannot be read."""

    schema: Any
    is_whole = True
    """After ``rows``, whether every row was at least counted."""

    def __init__(self, file: Member) -> None:
        self.file = file
        self._arrow = require("pyarrow", "parquet", f"reading {file.path}")

    @cached_property
    def features(self) -> dict[str, dict[str, Any]]:
        """Hugging Face's description of each column, if it wrote the file."""
        with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
            features = json.loads(self.schema.metadata[b"huggingface"])["info"]["features"]
            return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
        return {}

    def _is_binary(self, type: Any) -> bool:
        return str(type) in ("binary", "large_binary", "binary_view")

    def fields_of(self, column: str) -> dict[str, Any]:
        """The types inside a column that is a struct."""
        type = self.schema.field(column).type
        return {field.name: field.type for field in type} if self._arrow.types.is_struct(type) else {}

    def audio_columns(self) -> list[str]:
        """Those that hold whole audio files: by Hugging Face's description, or else by their type."""

        def holds_files(field: Any) -> bool:
            kind, inner = self.features.get(field.name, {}).get("_type"), self.fields_of(field.name).get("bytes")
            if inner is not None:
                return (self._is_binary(inner) or self._arrow.types.is_null(inner)) and kind in ("Audio", None)
            return self._is_binary(field.type) and field.name.lower() in _AUDIO_NAMES

        return [field.name for field in self.schema if holds_files(field)]

    def plain_columns(self) -> list[str]:
        """Those that hold text or single numbers. Bytes and arrays of numbers would swell every bundle."""
        types = self._arrow.types

        def is_plain(type: Any, in_list: bool = False) -> bool:
            if types.is_struct(type):
                return all(is_plain(field.type) for field in type)
            if types.is_nested(type):
                return all(is_plain(type.field(number).type, True) for number in range(type.num_fields))
            is_number = types.is_integer(type) or types.is_floating(type)
            return not self._is_binary(type) and not types.is_fixed_size_binary(type) and not (in_list and is_number)

        return [field.name for field in self.schema if is_plain(field.type)]

    def _path(self, column: str, number: int) -> str:
        return f"{self.file.path}/{column}/{number}"

    def _plain_rows(self, batch: Any, columns: list[str], audio: str) -> Iterator[tuple[dict[str, Any], str | None]]:
        """Each row's columns, with class labels by their names, and the path that its audio had."""
        rows = batch.select(columns).to_pylist() if columns else [{} for _ in range(len(batch))]
        for column in columns:
            if isinstance(names := self.features.get(column, {}).get("names"), list):
                labels = dict(enumerate(names))
                for row in rows:
                    row[column] = labels.get(row[column])
        has_paths = audio in batch.schema.names and "path" in self.fields_of(audio)
        paths = batch.column(audio).field("path").to_pylist() if has_paths else [None] * len(rows)
        return zip(rows, (path if isinstance(path, str) else None for path in paths), strict=True)

    @abstractmethod
    def rows(self, audio: str, columns: list[str]) -> Iterator[TableRow]: ...


class ParquetTable(Table):
    def __init__(self, file: Member) -> None:
        super().__init__(file)
        self._parquet = open_parquet(file)
        self.schema = self._parquet.schema_arrow

    def rows(self, audio: str, columns: list[str]) -> Iterator[TableRow]:
        leaf, number = f"{audio}.bytes" if self.fields_of(audio) else audio, 0
        wanted = [*columns, f"{audio}.path"] if "path" in self.fields_of(audio) else columns
        for group in range(self._parquet.num_row_groups):
            count = self._parquet.metadata.row_group(group).num_rows
            if not 0 <= count <= self.file.size - number:
                self.is_whole = False
                return
            read: list[tuple[dict[str, Any], str | None, bool]] = []
            with suppress(*table_errors()):
                batches = self._parquet.iter_batches(_ROWS_AT_ONCE, [group], wanted, use_threads=False)
                plain = [row for batch in batches for row in self._plain_rows(batch, columns, audio)]
                plain = plain if wanted else [({}, None) for _ in range(count)]
                read = [(*row, has) for row, has in zip(plain, self._has_bytes(leaf, group, count), strict=True)]
            for position, (row, path, has_bytes) in enumerate(read):
                cell = Cell(self._path(audio, number + position + 1), self.file, leaf, group, position)
                yield TableRow(row, cell if has_bytes else None, path)
            yield from [TableRow(None)] * (count - len(read))
            number += count

    def _has_bytes(self, leaf: str, group: int, count: int) -> list[bool]:
        """Whether each row holds its audio. The footer usually tells, so that the audio need not be read."""
        chunks = self._parquet.metadata.row_group(group)
        for chunk in map(chunks.column, range(chunks.num_columns)):
            statistics = chunk.statistics if chunk.path_in_schema == leaf else None
            if statistics is not None and statistics.has_null_count and statistics.null_count in (0, count):
                return [not statistics.null_count] * count
        found: list[bool] = []
        with suppress(*table_errors()):
            for value in column_values(self._parquet, leaf, group):
                found.append(value is not None)
        return found + [True] * (count - len(found))  # reading those reports the damage


class ArrowTable(Table):
    """A stream is mapped into memory, which shows where each recording lies. Workers then read just those bytes."""

    def __init__(self, file: Member) -> None:
        super().__init__(file)
        self._mapped = self._arrow.memory_map(file.container).read_buffer().slice(file.offset, file.size)
        is_file_format = self._mapped[:6].to_pybytes() == b"ARROW1"  # which is a stream with a header and an index
        self._stream = self._arrow.ipc.open_stream(self._mapped[8:] if is_file_format else self._mapped)
        self.schema = self._stream.schema

    def rows(self, audio: str, columns: list[str]) -> Iterator[TableRow]:
        number = 0
        try:
            for batch in self._stream:
                if len(batch) > self.file.size:
                    raise ValueError("more rows than bytes")
                yield from self._rows_of(batch, audio, columns, number)
                number += len(batch)
        except table_errors():
            self.is_whole = False

    def _rows_of(self, batch: Any, audio: str, columns: list[str], first: int) -> list[TableRow]:
        try:
            batch.validate(full=True)
        except table_errors():
            return [TableRow(None)] * len(batch)
        column = batch.column(audio)
        values = column.field("bytes") if self.fields_of(audio) else column
        places, rows = self._places(values), []
        for position, (row, path) in enumerate(self._plain_rows(batch, columns, audio)):
            address, size = places[position]
            start = address - self._mapped.address
            if size and not 0 <= start <= self.file.size:
                raise CorpusError(f"{self.file.path} is compressed; write it again without compression, or as Parquet")
            member = Member(
                self._path(audio, first + position + 1), self.file.container, self.file.offset + start, size
            )
            rows.append(TableRow(row, member if size else None, path))
        return rows

    def _places(self, values: Any) -> list[tuple[int, int]]:
        """The address and the size of each value."""
        if values.null_count == len(values):
            return [(0, 0)] * len(values)
        _, index, *data = values.buffers()
        if str(values.type) == "binary_view":  # a size, four bytes of the value, a buffer, and an offset into it
            views = np.frombuffer(index, "<i4", 4 * len(values), 16 * values.offset).reshape(-1, 4).tolist()
            return [(data[number].address + at, size) if size > _INLINE else (0, 0) for size, _, number, at in views]
        dtype, base = "<i8" if str(values.type) == "large_binary" else "<i4", data[0].address if data[0] else 0
        ends = np.frombuffer(index, dtype, values.offset + len(values) + 1)[values.offset :].tolist()
        return [(base + start, stop - start) for start, stop in pairwise(ends)]


def open_table(file: Member) -> Table:
    return ArrowTable(file) if file.path.lower().endswith(".arrow") else ParquetTable(file)


def parquet_rows(location: Location) -> Iterator[tuple[int, dict[str, Any]]]:
    parquet = require("pyarrow.parquet", "parquet", location.path)
    try:
        with location.open() as file:
            batches = parquet.ParquetFile(io.BytesIO(file.read())).iter_batches(use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
    except (OSError, ValueError) as error:
        raise CorpusError(f"{location.path} is not a readable Parquet file; fetch it again") from error
