"""The registry of kinds of stream."""

from typing import Any

from speechpack.core.settings import StreamSettings
from speechpack.streams.kind import Kind
from speechpack.streams.kinds.alignment import ALIGNMENT
from speechpack.streams.kinds.pitch import PITCH
from speechpack.streams.kinds.sound import CODES, WAVEFORM
from speechpack.streams.kinds.speaker import SPEAKER
from speechpack.streams.kinds.spectral import ENERGY, LINEAR, MEL, MFCC
from speechpack.streams.kinds.text import TEXT

_ALL: list[Kind[Any]] = [LINEAR, MEL, MFCC, ENERGY, PITCH, WAVEFORM, CODES, TEXT, SPEAKER, ALIGNMENT]
KINDS = {kind.name: kind for kind in _ALL}


def kind_of(settings: StreamSettings) -> Kind[Any]:
    return KINDS[type(settings).__name__.lower()]
