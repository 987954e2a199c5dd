"""The names of audio files, as lists write them."""

import re

from speechpack.storage.paths import basename, nfc

AUDIO_SUFFIXES = (  # in order of preference, where one name has several
    *("wav", "wave", "flac", "sph", "wv1", "aif", "aiff", "aifc", "au", "snd", "w64", "rf64", "caf", "wv"),
    *("ogg", "oga", "opus", "mp3", "mp2", "m4a", "mp4", "aac", "webm", "mka", "wma", "amr", "raw", "pcm"),
    *("m4b", "mkv", "mov"),
)
_SUFFIX_SET = frozenset(AUDIO_SUFFIXES)


def clean_path(name: str) -> str:
    r"""A path as any system writes it, in the form in which we compare paths.

    >>> clean_path(".\\wavs\\a7.WAV")
    'wavs/a7.WAV'
    """
    return nfc(name.strip().replace("\\", "/").replace("//", "/").removeprefix("./"))


def without_audio_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and suffix.lower() in _SUFFIX_SET else name


def audio_stem(path: str) -> str:
    """A listed file's name, without its folders and its audio suffix."""
    return without_audio_suffix(basename(clean_path(path)))


_FILE = re.compile(rf"(\S+|.*[/\\].*)\.(txt|lab|trn|json|textgrid|np[yz]|pt|{'|'.join(AUDIO_SUFFIXES)})", re.IGNORECASE)


def is_file_name(value: str) -> bool:
    return len(value) < 1000 and "." in value[-9:] and bool(_FILE.fullmatch(value))


def is_audio_name(value: str) -> bool:
    return without_audio_suffix(value) != value
