"""Gives the ids of a sparse stream new numbers, as they are copied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from speechpack.bundle.copying import Rows
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError

DELETED = -1


def renumbered(rows: Rows, new_ids: Sequence[int], labels: list[str], name: str) -> Rows:
    """Replace each id with ``new_ids[id]``. A frame whose label is deleted takes the label before it."""
    table = np.array(new_ids, np.int32)

    def blocks(index: int) -> Iterator[Array]:
        last = None
        for block in rows.blocks(index):
            if not 0 <= block.min() <= block.max() < len(table):
                wrong = block.min() if block.min() < 0 else block.max()
                raise SpeechpackError(
                    f"stream {name!r} has the id {wrong}, and only {len(table)} labels; name them all"
                )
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


def folded(rows: Rows, names: Sequence[str] | None, mapping: Mapping[str, str], name: str) -> Rows:
    """Name the labels, and fold them by a map. If all labels are numbers, each number is its own id."""
    old = names or rows.stream.labels or []
    new = [mapping.get(label, label) for label in old]
    labels = list(dict.fromkeys(filter(None, new)))
    if not labels:
        raise SpeechpackError("--label-map deletes every label; check it")
    if all(label.isascii() and label.isdigit() and label == str(int(label)) and len(label) < 7 for label in labels):
        labels = list(map(str, range(max(map(int, labels)) + 1)))
    ids = {label: number for number, label in enumerate(labels)}
    return renumbered(rows, [ids.get(label, DELETED) for label in new], labels, name)
