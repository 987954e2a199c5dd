"""F0 by YIN (de Cheveigné and Kawahara, 2002), with a few candidates for each frame and Viterbi's path through them."""

import math

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.kernel import Kernel

_LEAST_RATE, _SAMPLES_PER_PERIOD = 8000, 12  # the rate is lowered to the first, or what the highest pitch needs
_WINDOW_PERIODS = 1.5  # of the lowest pitch
_SMOOTHING = np.array([1, 4, 6, 4, 1], np.float32) / 16  # high harmonics make dips too narrow to be found between lags
_CANDIDATES = 5
_BLOCK_FRAMES = 512
# A candidate costs YIN's normalised difference, which is 0 for a periodic sound and about 1 for noise.
_UNVOICED_COST = 0.45
_LOW_COST = 0.015  # for each octave below the highest pitch, since twice the period fits as well as the period
_JUMP_COST, _VOICING_COST, _COST_STEP_S = 0.6, 0.25, 0.01  # of changes, for frames that are so far apart
_SILENCE_DB = 45  # below the loudest frame, all is unvoiced


def track_pitch(
    samples: Array, rate: int, centres: Array, hop: int, fmin: float, fmax: float, kernel: Kernel | None
) -> Array:
    """The float32 F0 in Hz at each of the ``centres``, which are ``hop`` samples apart. It is 0 where unvoiced."""
    import soxr

    own_rate = max(_LEAST_RATE, _SAMPLES_PER_PERIOD * math.ceil(fmax))
    num_lags = math.ceil(own_rate / fmin) + 2
    window = 16 * math.ceil(_WINDOW_PERIODS * own_rate / fmin / 16)
    margin = (window + num_lags) // 2 + 1
    resampled = samples if rate == own_rate else soxr.resample(samples, rate, own_rate, "HQ")
    padded = np.convolve(np.pad(resampled, margin), _SMOOTHING, "same")
    places = margin + np.clip(np.rint(centres * (own_rate / rate)), 0, len(resampled)).astype(np.intc)
    compare = kernel.compare_lags if kernel else compare_lags
    blocks = (
        compare(padded, places[start:stop], window, num_lags) for start, stop in spans(len(places), _BLOCK_FRAMES)
    )
    found = [_candidates(differences, own_rate / fmax) for differences in blocks]
    costs, periods, power = map(np.concatenate, zip(*found, strict=True))
    costs[power <= power.max() * 10 ** (-_SILENCE_DB / 10), 1:] = np.inf
    weight = _COST_STEP_S * rate / hop
    find_path = kernel.cheapest_path if kernel else cheapest_path
    path = find_path(costs, np.log2(periods), weight * _JUMP_COST, weight * _VOICING_COST)
    pitch = np.clip(own_rate / periods[np.arange(len(path)), path], fmin, fmax)
    return np.where(path > 0, pitch, 0).astype(np.float32)


def compare_lags(samples: Array, centres: Array, window: int, num_lags: int) -> Array:
    """For each frame and lag, the sum of squared differences of two windows that lie evenly around the centre."""
    first = int(centres[0]) - (window + num_lags) // 2
    stretch = samples[first : int(centres[-1]) + (window + num_lags) // 2]
    differences = np.empty((len(centres), num_lags), np.float32)
    for lag in range(num_lags):
        sums = np.append(0, np.cumsum(np.square(stretch[lag:] - stretch[: len(stretch) - lag]), dtype=np.float64))
        starts = centres - first - (window + lag) // 2
        differences[:, lag] = sums[starts + window] - sums[starts]
    return differences


def _candidates(differences: Array, least_period: float) -> tuple[Array, Array, Array]:
    """The (frames, states) costs and periods, of which state 0 is unvoiced, and each frame's power."""
    count, num_lags = differences.shape
    means = np.cumsum(differences, axis=1) / np.maximum(np.arange(num_lags, dtype=np.float32), 1)
    first = int(least_period)
    before, here, after = (differences[:, first + step : num_lags - 1 + step] for step in (-1, 0, 1))
    frames, places = np.nonzero((here < before) & (here <= after) & (here < 0.9 * means[:, first:-1]))
    before, here, after = (values[frames, places] for values in (before, here, after))
    # The parabola through a dip and its neighbours has its lowest point between two lags.
    shift = (before - after) / (2 * ((before - here) + (after - here)))
    lowest = np.maximum(here - (before - after) * shift / 4, 0)
    dip_periods = first + places + shift
    dip_costs = lowest / means[frames, first + places] + _LOW_COST * np.log2(dip_periods / least_period)

    order = np.lexsort((dip_costs, frames))
    states = 1 + np.arange(len(order)) - np.searchsorted(frames, frames)
    kept, states = order[states <= _CANDIDATES], states[states <= _CANDIDATES]
    costs, periods = (np.full((count, 1 + _CANDIDATES), value, np.float32) for value in (np.inf, 1))
    costs[:, 0] = _UNVOICED_COST
    costs[frames[kept], states], periods[frames[kept], states] = dip_costs[kept], dip_periods[kept]
    return costs, periods, means[:, -1].copy()


def cheapest_path(costs: Array, octaves: Array, jump_cost: float, voicing_cost: float) -> Array:
    origins, totals = np.zeros(costs.shape, np.uint8), costs[0].astype(np.float64)
    for frame in range(1, len(costs)):
        steps = np.float32(jump_cost) * np.abs(octaves[frame, :, None] - octaves[frame - 1])
        steps[0], steps[:, 0], steps[0, 0] = voicing_cost, voicing_cost, 0
        ways = totals + steps
        origins[frame], totals = ways.argmin(axis=1), ways.min(axis=1) + costs[frame]
    path, state = np.zeros(len(costs), np.uint8), int(totals.argmin())
    for frame in reversed(range(len(costs))):
        path[frame], state = state, origins.item(frame, state)
    return path
