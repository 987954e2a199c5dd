"""What the name of a split, or of a part of one, says about its use."""

import re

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


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))
