"""The registry of kinds of stream."""

from importlib import import_module
from typing import Any

from speechpack.core.settings import StreamSettings
from speechpack.streams.kind import Kind

_MODULES = (
    "linear",
    "mel",
    "mfcc",
    "energy",
    "pitch",
    "waveform",
    "codes",
    "text",
    "speaker",
    "alignment",
)

KINDS: dict[str, Kind[Any]] = {name: import_module(f"{__name__}.{name}").KIND for name in _MODULES}


def kind_of(settings: StreamSettings) -> Kind[Any]:
    return KINDS[type(settings).__name__.lower()]
