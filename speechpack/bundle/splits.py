"""Which part of a split an utterance is in."""

import numpy as np

from speechpack.bundle import schema
from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.split_names import is_held_out, is_training


def part_names(bundle: BundleReader) -> list[str]:
    """The part that ``split`` gave each utterance, or an empty string."""
    names: list[str] = []
    for part in bundle.parts:
        of_files: list[str] = []
        for file in part.files:
            column = file.column(schema.PART_COLUMN)
            of_files += [(file.header and file.header.part) or ""] * len(file) if column is None else column
        names += of_files if part.positions is None else map(of_files.__getitem__, part.positions.tolist())
    return names


def split_names(bundle: BundleReader) -> list[str]:
    """Each utterance's part, or else the corpus's own split, or else an empty string."""
    official = bundle.texts("split") or [""] * len(bundle)
    return [part or own for part, own in zip(part_names(bundle), official, strict=True)]


def are_held_out(bundle: BundleReader) -> Array:
    """For each utterance, whether its name in ``split_names`` is a held-out one."""
    splits = split_names(bundle)
    held_out = set(filter(is_held_out, set(splits)))
    return np.array([split in held_out for split in splits], bool)


def is_official_selection(bundle: BundleReader) -> bool:
    """Whether it is selected from files that are no parts, and have both a training split and a held-out one."""
    if bundle.is_whole or any(part_names(bundle)):
        return False
    return bool(training_names(bundle)) and bool(are_held_out(bundle.unselected()).any())


def training_names(bundle: BundleReader) -> set[str]:
    """Those of ``split_names`` that are for training.

    If no name says so, it is the only one that is not held out, such as ``tr`` beside ``eval``. The training part may
    also just be missing, so where its moments are stored, they must be of as many frames as that one has.
    """
    whole = bundle.unselected()
    splits = split_names(whole)
    names = set(splits) - {""}
    if named := set(filter(is_training, names)):
        return named
    others = {name for name in names if not is_held_out(name)}
    if len(others) != 1:
        return set()
    if stored := whole.train_moments():
        are_own = [split in others for split in splits]
        is_trained = any(moments.frames == whole.lengths[name][are_own].sum() for name, moments in stored.items())
    else:
        is_trained = others != names
    return others if is_trained else set()
