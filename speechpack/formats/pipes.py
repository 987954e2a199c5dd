"""Parses the simple decoding commands of a ``wav.scp`` without running them."""

import re
import shlex
from collections.abc import Callable
from typing import NamedTuple

from speechpack.core.errors import Fault
from speechpack.storage.paths import basename

_SHELL = re.compile(r"[|;&<>()*?]|[$`]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
# Options that change only the form of the output, with the number of values that each takes.
_SOX_OUTPUT = {"-t": 1, "-r": 1, "-b": 1, "-e": 1, "--type": 1, "--rate": 1, "--bits": 1, "--encoding": 1}
_SOX_QUIET = dict.fromkeys(("-q", "-R", "-D", "-V0", "-V1", "-V2", "--no-dither", "--ignore-length"), 0)
_FFMPEG = dict.fromkeys(("-ar", "-f", "-acodec", "-c:a", "-sample_fmt", "-ab", "-v", "-loglevel", "-threads"), 1)
_FFMPEG_QUIET = dict.fromkeys(("-nostdin", "-hide_banner", "-nostats", "-y", "-vn", "-", "pipe:", "pipe:1"), 0)

_SOX_INPUT = {  # options that only repeat what the header of ordinary audio says
    "-c": "1",
    "--channels": "1",
    "-b": "16",
    "--bits": "16",
    "-e": "signed(-integer)?",
    "--encoding": "signed(-integer)?",
    "-t": "(?!raw$).+",
    "--type": "(?!raw$).+",
}
_SEPARATOR = re.compile(r"\\(?=[\w.])")  # a backslash that escapes nothing, as in C:\audio\a7.wav
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


class Decoding(NamedTuple):
    """What a command would decode."""

    file: str
    channel: int | None = None
    mixes: bool = False
    """Whether it asks for a mix of all channels."""


def _without(options: dict[str, int], words: list[str]) -> list[str]:
    kept, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word in options:
            del rest[: options[word]]
        else:
            kept.append(word)
    return kept


def _flac(words: list[str]) -> Decoding | None:
    plain = re.compile(r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)")
    match [word for word in words if not plain.fullmatch(word)]:
        case [file] if any(re.fullmatch(r"-\w*d\w*|--decode", word) for word in words):
            return Decoding(file)
    return None


def _sph2pipe(words: list[str]) -> Decoding | None:
    match _without({"-f": 1, "-p": 0}, words):
        case [file]:
            return Decoding(file)
        case ["-c", ("1" | "2") as channel, file] | [file, "-c", ("1" | "2") as channel]:
            return Decoding(file, int(channel) - 1)
    return None


def _sox(words: list[str]) -> Decoding | None:
    words = _without(_SOX_QUIET | {"-s": 0}, words)  # -s is the old spelling of -e signed-integer
    while len(words) > 1 and words[0] in _SOX_INPUT and re.fullmatch(_SOX_INPUT[words[0]], words[1]):
        words = words[2:]
    match words[:1] + _without(_SOX_OUTPUT | {"rate": 1}, words[1:]):
        case [file, "-"]:
            return Decoding(file)
        case [file, "-c" | "--channels", "1", "-"] | [file, "-", "channels", "1"] | [file, "-", "remix", "-"]:
            return Decoding(file, mixes=True)
        case [file, "-", "remix", n] | [file, "-c" | "--channels", "1", "-", "remix", n]:
            return Decoding(file, int(n) - 1) if re.fullmatch(r"[1-9]\d?", n) else None
    return None


def _ffmpeg(words: list[str]) -> Decoding | None:
    before = words[: words.index("-i")] if "-i" in words else words
    if "-f" in before or "-ar" in before:  # these would change how the input is read
        return None
    match _without(_FFMPEG | _FFMPEG_QUIET, words):
        case ["-i", file]:
            return Decoding(file)
        case ["-i", file, "-ac", "1"]:
            return Decoding(file, mixes=True)
        case ["-i", file, "-map_channel", n] if re.fullmatch(r"0\.0\.\d\d?", n):
            return Decoding(file, int(n[4:]))
    return None


_PROGRAMS: dict[str, Callable[[list[str]], Decoding | None]] = {
    "flac": _flac,
    "sph2pipe": _sph2pipe,
    "sox": _sox,
    "ffmpeg": _ffmpeg,
}


def refuse_url(name: str) -> None:
    if url := _URL.match(name):
        raise Fault("unsupported_source", f"the audio is at a URL ({url[0][:20]}...); download it, and list the file")


def understand(command: str) -> tuple[str, int | None]:
    r"""The file and channel that a command would decode.

    >>> understand("sph2pipe -f wav -p -c 2 audio/call3.sph |")
    ('audio/call3.sph', 1)
    >>> understand(r"C:\sox\sox.exe D:\audio\my\ call.flac -t wav - |")
    ('D:/audio/my call.flac', None)
    """
    decoding = parse_command(command)
    return decoding.file, decoding.channel


def parse_command(command: str) -> Decoding:
    command = command.strip().removesuffix("|")
    try:
        program, *words = shlex.split(_SEPARATOR.sub("/", command[:4096]))
    except ValueError:
        program, words = "", []
    read = _PROGRAMS.get(program := basename(program).removesuffix(".exe"))
    is_plain = len(command) <= 4096 and not _SHELL.search(_QUOTED.sub("", command))
    if read and is_plain and (found := read(words)) and not found.file.startswith("-"):
        refuse_url(found.file)
        return found
    raise Fault(
        "unsupported_command",
        f"commands are never run, and this one ({program[:40]}) is not plain decoding by flac, sox, sph2pipe or "
        "ffmpeg; run it yourself, and list the file that it writes",
    )
