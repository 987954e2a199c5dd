"""Whatever happens to a log's file, it gives the records that are whole, and no others."""

import errno
import multiprocessing
import os
import random

import msgspec
import pytest
from helpers import START_METHODS

from speechpack.storage.log import Log


class Note(msgspec.Struct, array_like=True):
    number: int
    text: str = ""


NOTES = [Note(number, "é" * number) for number in range(4)]
LATER = Note(99, "after the damage")


@pytest.fixture
def path(tmp_path):
    for note in NOTES:
        Log(tmp_path / "log", Note).add(note)
    return tmp_path / "log"


def extents(path):
    """The bytes of each record."""
    starts = [offset for offset, _ in Log(path, Note).with_offsets()]
    return list(map(range, starts, [*starts[1:], path.stat().st_size]))


def assert_holds(path, data, notes):
    """A file with these bytes gives these notes, and also one that is added afterwards."""
    path.write_bytes(data)
    log = Log(path, Note)
    assert list(log) == notes
    log.add(LATER)
    assert list(log) == [*notes, LATER]


def test_records_come_back_in_order_and_by_their_offset(path):
    log = Log(path, Note)
    assert list(log) == [log.read(offset) for offset, _ in log.with_offsets()] == NOTES
    assert log.read(1) is log.read(path.stat().st_size) is None


def test_a_missing_file_is_empty_and_is_not_made_by_reading(tmp_path):
    with Log(tmp_path / "log", Note) as log:
        assert list(log) == [] and log.read(0) is None
    assert os.listdir(tmp_path) == []


def test_a_torn_tail_costs_only_its_record(path):
    data, places = path.read_bytes(), extents(path)
    for size in range(len(data)):
        assert_holds(path, data[:size], [note for note, own in zip(NOTES, places, strict=True) if own.stop <= size])


def test_a_flipped_bit_costs_only_its_record(path):
    data, places = path.read_bytes(), extents(path)
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        assert_holds(path, flipped, [note for note, own in zip(NOTES, places, strict=True) if bit // 8 not in own])


@pytest.mark.parametrize("count", [1, 16, 4096, *range(65_528, 65_539), 200_000])
def test_zeros_are_passed_over(path, count):
    data, middle = path.read_bytes(), extents(path)[2].start
    assert_holds(path, bytes(count) + data[:middle] + bytes(count) + data[middle:] + bytes(count), NOTES)


@pytest.mark.parametrize(
    "data",
    [b'\n[1, "JSON"]', b"\3\0\0\0" + msgspec.msgpack.encode(Note(1)), random.Random(0).randbytes(100_000)],
    ids=["lines", "another framing", "noise"],
)
def test_a_foreign_file_has_no_records(path, data):
    assert_holds(path, data, [])


@pytest.mark.parametrize(
    ("name", "fields", "values"),
    [
        ("Other", [("number", int), ("text", str)], (1, "a")),
        ("Note", [("count", int), ("text", str)], (1, "a")),
        ("Note", [("number", str), ("text", str)], ("1", "a")),
    ],
)
def test_records_of_another_type_are_not_taken_for_ours(path, name, fields, values):
    other = msgspec.defstruct(name, fields, array_like=True)
    Log(path, other).add(other(*values))
    assert_holds(path, path.read_bytes(), NOTES)


def test_held_records_are_written_at_the_end_even_after_an_error(tmp_path):
    with pytest.raises(KeyboardInterrupt), Log(tmp_path / "log", Note, hold_s=1000) as log:
        log.add(LATER)
        assert list(log) == []
        raise KeyboardInterrupt
    assert list(log) == [LATER]


def test_a_disk_that_fills_within_a_record_is_an_error(path, monkeypatch):
    sizes, write = [10], os.write

    def fill(descriptor, data):
        if not sizes:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data[: sizes.pop()])

    log = Log(path, Note)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "write", fill)
        log.add(Note(50))
    log.add(LATER)
    assert list(log) == [*NOTES, LATER]


def add_many(path, first):
    log = Log(path, Note)
    for number in range(first, first + 300):
        log.add(Note(number, "x" * 20 * (number % 300)))


@pytest.mark.slow
def test_processes_share_a_file(tmp_path):
    with multiprocessing.get_context(START_METHODS[0]).Pool(3) as pool:
        pool.starmap(add_many, [(tmp_path / "log", first) for first in (0, 300, 600)])
    assert sorted(note.number for note in Log(tmp_path / "log", Note)) == list(range(900))
