"""What the name of a split, or of a part of one, says about its use."""

import re
from collections.abc import Mapping

_SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "val", "valid", "validation", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_HELD_OUT = {*_SPLITS["dev"], *_SPLITS["test"], "tst", "testset", "devset", "devtest", "heldout", "holdout"}


def split_called(name: str) -> str | None:
    """The split that a whole name means.

    >>> split_called("validation"), split_called("train-clean")
    ('dev', None)
    """
    return next((split for split, names in _SPLITS.items() if name.lower() in names), None)


def split_named(path: str) -> str | None:
    """The split named in a file's name, or else in the name of the nearest folder that has one.

    >>> split_named("ljs_val_filelist.txt"), split_named("training/a.csv"), split_named("contest.txt")
    ('dev', 'train', None)
    """
    for part in reversed(path.split("/")):
        if found := [split for split, names in _SPLITS.items() if _words(part) & set(names)]:
            return found[0] if len(found) == 1 else None
    return None


def is_held_out(name: str) -> bool:
    """
    >>> [name for name in ("dev-clean", "eval92", "train_dev", "train_nodev", "validated") if is_held_out(name)]
    ['dev-clean', 'eval92', 'train_dev']
    """
    return bool(_words(name) & _HELD_OUT)


def is_training(name: str) -> bool:
    """
    >>> [name for name in ("train-clean-100", "si284_train", "train_dev", "other") if is_training(name)]
    ['train-clean-100', 'si284_train']
    """
    return (name.lower().startswith("train") or split_named(name) == "train") and not is_held_out(name)


def split_options(counts: Mapping[str, int], total: int) -> list[str]:
    """The options of ``split`` that suit a corpus whose own splits have so many of its utterances.

    >>> split_options({}, 9), split_options({"train": 7, "test": 2}, 9), split_options({"test": 9}, 9)
    (['--test', '5%'], ['--official', '--dev', '5%'], [])
    """
    held_out = [name for name in counts if is_held_out(name)]
    if not held_out:
        return ["--test", "5%"]
    if not any(map(is_training, counts)) and sum(counts.values()) == total:
        return []
    has_dev = any(_words(name) & set(_SPLITS["dev"]) for name in held_out)
    return ["--official"] if has_dev else ["--official", "--dev", "5%"]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))
