"""The labels of an import: reading, shifting, naming, folding and renumbering them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechpack.bundle.copy import Contents, Rows
from speechpack.commands.import_.arrays import leave_out
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, UsageError, attempt, option
from speechpack.core.limits import MAX_CLASSES
from speechpack.formats import kaldi
from speechpack.formats.arrays import FEATURES, LABELS, Entries, renamed
from speechpack.formats.frame_files import FORMATS
from speechpack.storage.hdf import decoded

DELETED = -1


def _folded(rows: Rows, new_ids: Sequence[int], labels: list[str]) -> Rows:
    """Replace each id with ``new_ids[id]``. A frame whose label is deleted takes the label before it."""
    table = np.array(new_ids, np.int32)

    def blocks(index: int) -> Iterator[Array]:
        last = None
        for block in rows.blocks(index):
            ids = table[block]
            if (ids == DELETED).any():
                ids = np.insert(ids, 0, next(iter(ids[ids != DELETED]), 0) if last is None else last)
                ids = ids[np.maximum.accumulate(np.where(ids == DELETED, 0, np.arange(len(ids))))][1:]
            last = ids[-1]
            yield ids

    pad = rows.stream.pad
    pad = max(int(table[int(pad)]), 0) if not isinstance(pad, list) and 0 <= pad < len(table) else 0
    stream = replace(rows.stream, dtype=table.dtype, dim=len(labels), labels=labels, pad=pad)
    return Rows(stream, rows.lengths, blocks)


def _folding(old: Sequence[str], mapping: Mapping[str, str]) -> tuple[list[int], list[str]]:
    """The new id of each old label, and the new labels. If all labels are numbers, each number is its own id."""
    new = [mapping.get(label, label) for label in old]
    labels = list(dict.fromkeys(filter(None, new)))
    if not labels:
        raise SpeechpackError(f"{option('label_map')} deletes every label; check it")
    if all(label.isascii() and label.isdigit() and label == str(int(label)) and len(label) < 7 for label in labels):
        labels = list(map(str, range(max(map(int, labels)) + 1)))
    ids = {label: number for number, label in enumerate(labels)}
    return [ids.get(label, DELETED) for label in new], labels


def with_new_ids(entries: Entries, table: Array) -> Entries:
    """Replace each id with ``table[id]``."""

    def translate(rows: Array) -> Array:
        if rows.dtype.kind not in "iu":
            raise Fault("bad_labels", f"its ids are {rows.dtype}, not whole numbers; export it again")
        if rows.size and (rows.min() < 0 or rows.max() >= len(table)):
            detail = f"it has ids from {rows.min()} to {rows.max()}, and its source has {len(table)} labels"
            raise Fault("out_of_range", f"{detail}; export it again")
        translated: Array = table[rows]
        return translated

    return ((id, rows if isinstance(rows, Fault) else attempt(translate, rows)) for id, rows in entries)


def read_labels(path: Path, sources: Sequence[Path]) -> Entries:
    """A Kaldi table, a folder of label files, or one label file for one feature file."""
    files = FORMATS["labels"]
    if path.is_dir():
        return files.read(path).streams[FEATURES]
    if len(sources) == 1 and files.claims(path) and not kaldi.is_kaldi(path):
        return renamed(files.read(path).streams[FEATURES], lambda _: sources[0].stem)
    return kaldi.read_table(path, as_labels=True)


def shifted(entries: Entries, offset: int) -> Iterator[tuple[str, Array | Fault]]:
    """Check that the entries are frame labels, and subtract ``offset`` from each."""
    for id, rows in entries:
        yield id, rows if isinstance(rows, Fault) else attempt(_shift, rows, offset)


def _shift(rows: Array, offset: int) -> Array:
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise Fault("bad_labels", "its labels are a matrix, not an alignment or posterior; check the file of labels")
    if not offset or not rows.size:
        return rows
    low, high = int(rows.min()) - offset, int(rows.max()) - offset
    if low < 0 or high >= MAX_CLASSES:
        raise Fault(
            "out_of_range",
            f"less the offset of {offset}, its labels run from {low} to {high}, not within 0..{MAX_CLASSES - 1}; "
            "correct the labels or the offset",
        )
    too_narrow = offset < 0 and rows.itemsize < 4  # a negative offset raises the labels
    result: Array = (rows.astype(np.int64) - offset).astype(np.int32 if too_narrow else rows.dtype)
    return result


def fold(contents: Contents, names: list[str] | None, mapping: dict[str, str]) -> None:
    """Name the ids of the stream of labels and fold them. An utterance with an id that has no name is skipped."""
    sparse = [name for name, rows in contents.rows.items() if rows.stream.sparse]
    name = next((name for name in (LABELS, "classes") if name in sparse), sparse[0] if len(sparse) == 1 else None)
    if name is None:
        raise UsageError(
            f"{option('label_names')} and {option('label_map')} need one stream of labels; "
            f"add it with {option('labels', 'FILE')}"
        )
    old = names or contents.rows[name].stream.labels or []
    if mapping and not mapping.keys() & set(old):
        raise UsageError(
            f"{option('label_map')} names none of the labels of {name!r}; "
            f"give their names with {option('label_names', 'FILE')}"
        )
    new_ids, labels = _folding(old, mapping)
    table, rows = np.array(new_ids), contents.rows[name]
    faults = {id: fault for index, id in enumerate(decoded(contents.tags)) if (fault := _fault_of(rows, index, table))}
    leave_out(contents, faults)
    contents.rows[name] = _folded(contents.rows[name], new_ids, labels)
    contents.header = replace(contents.header, numerics=None)  # these rows are no longer what the recipe makes


def _fault_of(rows: Rows, index: int, new_ids: Array) -> Fault | None:
    """Why an utterance's labels cannot be given their new ids, if so."""
    keeps_a_label = False
    for block in rows.blocks(index):
        if block.min() < 0 or block.max() >= len(new_ids):
            wrong = block.min() if block.min() < 0 else block.max()
            detail = f"it has the label {wrong}, and only 0..{len(new_ids) - 1} have names"
            return Fault("out_of_range", f"{detail}; name every label, or correct the labels or their offset")
        if (new_ids[block] != DELETED).any():
            keeps_a_label = True
    if rows.lengths[index] and not keeps_a_label:
        return Fault("bad_labels", "the label map deletes all of its labels; check its alignment")
    return None
