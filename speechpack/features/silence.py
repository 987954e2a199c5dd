"""Finds where the sound in a clip starts and ends."""

from math import gcd
from typing import Annotated

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.core.settings import Settings, described
from speechpack.features.framing import as_frames, padded_slice

_BLOCK_FRAMES = 4096


class Trim(Settings, frozen=True, kw_only=True):
    """Cuts the silence off both ends."""

    top_db: Annotated[float, described("Frames this far below the loudest are silence.", gt=0, le=200)] = 40.0
    win: Annotated[int, described("Samples in a frame.", ge=2, le=1 << 16)] = 2048
    hop: Annotated[int, described("Samples between frames.", ge=1, le=1 << 16)] = 512
    keep_ms: Annotated[float, described("A margin of silence to keep at each end.", ge=0, le=60_000)] = 0.0


def trim_bounds(samples: Array, settings: Trim, sample_rate: int) -> tuple[int, int]:
    """The samples to keep, as librosa 0.5 finds them: its frames are centred, and reflect at the ends."""
    win, hop, half = settings.win, settings.hop, settings.win // 2
    if len(samples) <= half:
        return 0, len(samples)
    piece = gcd(win, hop)  # frames overlap, so each piece is squared once and frames add pieces up
    energies = []
    for first, stop in spans(1 + (len(samples) + 2 * half - win) // hop, _BLOCK_FRAMES):
        block = padded_slice(samples, first * hop - half, (stop - 1) * hop - half + win, "reflect")
        pieces = block.reshape(-1, piece)
        sums = np.einsum("ij,ij->i", pieces, pieces).astype(np.float64)
        energies.append(as_frames(sums, win // piece, hop // piece).sum(axis=1))
    energy = np.maximum(np.concatenate(energies) / win, 1e-10)
    loud = np.flatnonzero(energy > energy.max() * 10 ** (-settings.top_db / 10))
    margin = round(settings.keep_ms * sample_rate / 1000)
    return max(0, int(loud[0]) * hop - margin), min(len(samples), (int(loud[-1]) + 1) * hop + margin)
