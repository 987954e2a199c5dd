"""Finds where the sound in a clip starts and ends."""

from math import gcd

import numpy as np

from speechpack.arrays import Array, spans
from speechpack.features.framing import as_frames, padded_slice
from speechpack.recipe.settings import Trim

_BLOCK_FRAMES = 4096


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
