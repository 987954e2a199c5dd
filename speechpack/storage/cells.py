"""The location of a binary cell in a Parquet file. There is no cheap way to reach one, so they are read in order."""

import io
import os
import threading
from collections.abc import Iterator
from typing import IO, Any

from msgspec import Struct

from speechpack.core.errors import require
from speechpack.storage.files import Damaged, Version
from speechpack.storage.locations import Content, InMemory
from speechpack.storage.members import Member

_BUFFER_BYTES = 1 << 20
_ROWS_AT_ONCE = 4
_per_thread = threading.local()


def table_errors() -> tuple[type[Exception], ...]:
    """What pyarrow raises on a damaged file."""
    arrow = require("pyarrow", "parquet", "reading Parquet and Arrow files")
    return arrow.ArrowException, OSError, ValueError, OverflowError, IndexError, KeyError


def open_parquet(table: Member) -> Any:
    """Reads a page at a time, so that a row group of any size takes little memory."""
    parquet = require("pyarrow.parquet", "parquet", f"reading {os.path.basename(table.path)}")
    return parquet.ParquetFile(
        table.open(), buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def column_values(file: Any, column: str, group: int) -> Iterator[bytes | None]:
    """A row group's values of a binary column, or of ``NAME.bytes`` inside a struct."""
    for batch in file.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False):
        values = batch.column(0)
        yield from (values.flatten()[0] if values.type.num_fields else values).to_pylist()


class Cell(Struct, frozen=True, gc=False):
    path: str
    table: Member
    column: str
    group: int
    row: int
    """Its position in the row group."""

    is_sequential = True

    @property
    def container(self) -> str:
        return self.table.container

    @property
    def order(self) -> tuple[str, int, int]:
        return self.table.path, self.group, self.row

    def version(self) -> Version:
        return self.table.version()

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._value())

    def content(self) -> Content:
        value = self._value()
        return InMemory(value, len(value), self._value)

    def _value(self) -> bytes:
        """Each thread keeps its place in the row group that it read last."""
        key = self.table, self.column, self.group, self.version(), os.getpid()
        cursor: _Cursor | None = getattr(_per_thread, "cursor", None)
        if cursor is None or cursor.key != key or cursor.row > self.row:
            cursor = _per_thread.cursor = _Cursor(self, key)
        return cursor.advance_to(self.row)


class _Cursor:
    """A position in one row group."""

    def __init__(self, cell: Cell, key: object) -> None:
        self.key, self.row = key, -1
        self._value: bytes | None = None
        self._values = self._read(cell)

    @staticmethod
    def _read(cell: Cell) -> Iterator[bytes | None]:
        """The file stays open for its next group, since its footer describes them all."""
        key = cell.table, cell.version(), os.getpid()
        if getattr(_per_thread, "file_key", None) != key:
            _per_thread.file, _per_thread.file_key = open_parquet(cell.table), key
        yield from column_values(_per_thread.file, cell.column, cell.group)

    def advance_to(self, row: int) -> bytes:
        errors: tuple[type[Exception], ...] = (StopIteration, *table_errors())
        try:
            while self.row < row:
                self._value = next(self._values)
                self.row += 1
        except errors as error:
            raise Damaged("its row group is damaged") from error
        return self._value or b""
