"""What the name of a split, or of another division of a corpus, says about its use."""

import re
from collections.abc import Collection, Iterable, Mapping

_SPLITS = {
    "train": ("train", "training"),
    "dev": ("dev", "val", "valid", "validation", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_HELD_OUT = {*_SPLITS["dev"], *_SPLITS["test"], "tst", "testset", "devel", "devset", "devtest", "valset", "evalset"}
_ALSO_HELD_OUT = re.compile(r"h[eo]ld[-_ ]?out|(?<![a-z])(dt|et)\d\d")
_ALSO_TRAINING = re.compile(r"train|trn?(?![a-z])")
EMOTIONS = {"angry", "anger", "happy", "sad", "neutral", "surprise", "surprised", "fear", "fearful", "disgust", "calm"}
_CONDITIONS = EMOTIONS | {"clean", "other", "noisy", "read", "scripted", "unscripted", "spontaneous", "whisper"}
_CONDITIONS |= {"studio", "home", "phone", "telephone", "mobile", "iphone", "android"}
_CONDITIONS |= {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
_FROM_SPLIT_ON = re.compile(rf"(?i)(^|[\W_])({'|'.join(map('|'.join, _SPLITS.values()))})(?![a-z]).*")
_SUBDIVISION = re.compile(
    r"(?i:(sess?(ion)?|day|week|take|batch|part|book|chap(ter)?|dis[ck]|cd|vol(ume)?|mic|shard)[-_ ]?\d+)"
    r"|(?i:(chunk|data|audio|wavs?|clips)[-_ ]?\d{3,})"
    r"|(?i:\w*[-_]mic|mic[-_]\w*|headset)|\d{4}[-_]\d\d[-_]\d\d"
)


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
    >>> [name for name in ("held-out", "et05_real", "cv-valid-test", "cv-valid-train") if is_held_out(name)]
    ['held-out', 'et05_real', 'cv-valid-test']
    """
    words = _words(name) - ({"valid"} if name.lower().endswith("train") else set())  # Common Voice's first releases
    return bool(words & _HELD_OUT or _ALSO_HELD_OUT.search(name.lower()))


def is_training(name: str) -> bool:
    """
    >>> [name for name in ("train-clean-100", "si284_train", "train_dev", "other") if is_training(name)]
    ['train-clean-100', 'si284_train']
    """
    return bool(_ALSO_TRAINING.match(name.lower()) or _words(name) & set(_SPLITS["train"])) and not is_held_out(name)


def not_for_pooling(names: Collection[str]) -> list[str]:
    """The splits that are held out. Beside one for training, any other may be, whatever its name.

    >>> not_for_pooling(["tr", "cv", "tt", ""]), not_for_pooling(["news", "talks", "eval"])
    (['cv', 'tt'], ['eval'])
    """
    has_training = any(map(is_training, names))
    return sorted(name for name in names if is_held_out(name) or (has_training and name and not is_training(name)))


def split_options(counts: Mapping[str, int], total: int) -> list[str]:
    """The options of ``split`` that suit a corpus whose own splits have so many of its utterances.

    >>> split_options({}, 9), split_options({"train": 7, "test": 2}, 9), split_options({"test": 9}, 9)
    (['--test', '5%'], ['--official', '--dev', '5%'], [])
    """
    held_out = not_for_pooling(counts)
    if not held_out:
        return ["--test", "5%"]
    others = set(counts).difference(held_out)
    if not any(map(is_training, others)) and len(others) != 1 and sum(counts.values()) == total:
        return ["--official"] if others else []
    has_dev = any(word.startswith(("dev", "val")) for name in filter(is_held_out, held_out) for word in _words(name))
    return ["--official"] if has_dev else ["--official", "--dev", "5%"]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", name.lower()))


def is_subdivision(folder: str) -> bool:
    """Whether a folder's name says that it holds one sitting or one batch, and so names no corpus and no person."""
    return bool(_SUBDIVISION.fullmatch(folder))


def without_subdivisions(folders: Iterable[str]) -> str:
    """The path of a corpus, whichever split, sitting or condition of it these folders lead to.

    >>> without_subdivisions(["french", "train-clean", "session_2"]), without_subdivisions(["vctk_train"])
    ('french', 'vctk')
    """
    names = (_FROM_SPLIT_ON.sub("", name) for name in folders)
    return "/".join(name for name in names if name and not _is_a_condition(name) and not is_subdivision(name))


def _is_a_condition(folder: str) -> bool:
    return folder.lower() in _CONDITIONS or bool(re.fullmatch(r"20[0-4]\d([-_]\d\d)?", folder))


def is_local_name(speaker: str) -> bool:
    """Whether a speaker is only numbered, so that other corpora are likely to have one of the same name."""
    return bool(re.fullmatch(r"(?i:(speaker|spk)[ _-])?\d+", speaker))


KIND_FOLDER = re.compile(
    r"txts?|texts?|labs?|labels?|transcri(pts?|ptions?)|textgrids?|alignments?|mfa|jsons?"
    r"|subs|subtitles?|captions?|srts?|vtts?|videos?|wav(e?s?|\d+)|audios?|clips|flac|mp3|recordings?",
    re.IGNORECASE,
)
"""The names of folders that only say what kind of files they hold."""
