"""Gives the ids of a sparse stream new numbers, as they are copied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from speechpack.bundle.copying import Rows
from speechpack.commands.import_.source import Entries
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, SpeechpackError, attempt
from speechpack.core.options import option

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
                    f"stream {name!r} has the id {wrong}, which is not among its {len(table)} labels, so it cannot "
                    "join another vocabulary; correct the source, or import it alone"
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


def folding(old: Sequence[str], mapping: Mapping[str, str]) -> tuple[list[int], list[str]]:
    """The new id of each old label, and the new labels. If all labels are numbers, each number is its own id."""
    new = [mapping.get(label, label) for label in old]
    labels = list(dict.fromkeys(filter(None, new)))
    if not labels:
        raise SpeechpackError(f"{option('label_map')} deletes every label; check it")
    if all(label.isascii() and label.isdigit() and label == str(int(label)) and len(label) < 7 for label in labels):
        labels = list(map(str, range(max(map(int, labels)) + 1)))
    ids = {label: number for number, label in enumerate(labels)}
    return [ids.get(label, DELETED) for label in new], labels


def in_vocabulary(entries: Entries, own: list[str], labels: list[str]) -> Entries:
    """Entries whose ids stand for the symbols ``own``, with the ids that those symbols have in ``labels``."""
    if own == labels:
        return entries
    ids = {label: number for number, label in enumerate(labels)}
    keeps_ids = own == labels[: len(own)]
    table = np.array(range(len(own)) if keeps_ids else [ids[label] for label in own], np.int32)

    def translate(rows: Array) -> Array:
        if rows.dtype.kind not in "iu":
            raise Fault("bad_labels", f"its ids are {rows.dtype}, not whole numbers; export it again")
        if rows.size and (rows.min() < 0 or rows.max() >= len(table)):
            detail = f"it has ids from {rows.min()} to {rows.max()}, and its source has {len(table)} labels"
            raise Fault("out_of_range", f"{detail}; export it again")
        translated: Array = table[rows]
        return translated

    return ((id, rows if isinstance(rows, Fault) else attempt(translate, rows)) for id, rows in entries)
