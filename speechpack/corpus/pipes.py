"""Parses the simple decoding commands of a ``wav.scp`` without running them."""

import os
import re
import shlex
from collections.abc import Callable

from speechpack.core.errors import Fault

_SHELL = re.compile(r"[|;&<>()*?]|[$`]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
# Options that change only the form of the output, with the number of values that each takes.
_SOX_OUTPUT = {"-t": 1, "-r": 1, "-b": 1, "-e": 1, "--type": 1, "--rate": 1, "--bits": 1, "--encoding": 1}
_SOX_QUIET = dict.fromkeys(("-q", "-R", "-D", "-V0", "-V1", "-V2", "--no-dither", "--ignore-length"), 0)
_FFMPEG = dict.fromkeys(("-ar", "-f", "-acodec", "-c:a", "-sample_fmt", "-ab", "-v", "-loglevel", "-threads"), 1)
_FFMPEG_QUIET = dict.fromkeys(("-nostdin", "-hide_banner", "-nostats", "-y", "-vn", "-", "pipe:", "pipe:1"), 0)

_FileAndChannel = tuple[str, int | None] | None


def _without(options: dict[str, int], words: list[str]) -> list[str]:
    kept, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word in options:
            del rest[: options[word]]
        else:
            kept.append(word)
    return kept


def _flac(words: list[str]) -> _FileAndChannel:
    plain = re.compile(r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)")
    match [word for word in words if not plain.fullmatch(word)]:
        case [file] if any(re.fullmatch(r"-\w*d\w*|--decode", word) for word in words):
            return file, None
    return None


def _sph2pipe(words: list[str]) -> _FileAndChannel:
    match _without({"-f": 1, "-p": 0}, words):
        case [file]:
            return file, None
        case ["-c", ("1" | "2") as channel, file] | [file, "-c", ("1" | "2") as channel]:
            return file, int(channel) - 1
    return None


def _sox(words: list[str]) -> _FileAndChannel:
    words = _without(_SOX_QUIET, words)
    if words[:1] == ["-t"] and words[1:2] != ["raw"]:
        words = words[2:]
    match words[:1] + _without(_SOX_OUTPUT | {"rate": 1}, words[1:]):
        case [file, "-"] | [file, "-c", "1", "-"] | [file, "-", "channels", "1"]:
            return file, None
        case [file, "-", "remix", n] | [file, "-c", "1", "-", "remix", n] if re.fullmatch(r"[1-9]\d?", n):
            return file, int(n) - 1
    return None


def _ffmpeg(words: list[str]) -> _FileAndChannel:
    before = words[: words.index("-i")] if "-i" in words else words
    if "-f" in before or "-ar" in before:  # these would change how the input is read
        return None
    match _without(_FFMPEG | _FFMPEG_QUIET, words):
        case ["-i", file] | ["-i", file, "-ac", "1"] if "://" not in file:
            return file, None
        case ["-i", file, "-map_channel", n] if re.fullmatch(r"0\.0\.\d\d?", n):
            return file, int(n[4:])
    return None


_PROGRAMS: dict[str, Callable[[list[str]], _FileAndChannel]] = {
    "flac": _flac,
    "sph2pipe": _sph2pipe,
    "sox": _sox,
    "ffmpeg": _ffmpeg,
}


def understand(command: str) -> tuple[str, int | None]:
    """The file and channel that a command would decode.

    >>> understand("sph2pipe -f wav -p -c 2 audio/call3.sph |")
    ('audio/call3.sph', 1)
    """
    command = command.strip().removesuffix("|")
    try:
        program, *words = shlex.split(command[:4096])
    except ValueError:
        program, words = "", []
    read = _PROGRAMS.get(program := os.path.basename(program))
    is_plain = len(command) <= 4096 and not _SHELL.search(_QUOTED.sub("", command))
    if read and is_plain and (found := read(words)) and not found[0].startswith("-"):
        return found
    raise Fault(
        "unsupported_command",
        f"commands are never run, and this one ({program[:40]}) is not plain decoding by flac, sox, sph2pipe or "
        "ffmpeg; run it yourself, and list the file that it writes",
    )
