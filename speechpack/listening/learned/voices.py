"""Clips that do not sound like their speaker, and names that seem to be one voice.

A clip's vector says how its frames lie off the means of a mixture of the whole corpus. It hears the room and the
microphone as well as the voice.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array, spans
from speechpack.features.filterbank import with_deltas
from speechpack.listening.learned.mixtures import Mixture
from speechpack.listening.learned.speech import NUM_CEPSTRA, Speech

_GAUSSIANS = 32
_SAMPLE_S, _MOST_SAMPLED = 1200, 40_000
_LEAST_FRAMES, _MOST_FRAMES = 20, 1500  # loud ones, of a clip
_LOUD = 0.3  # of the way from a clip's quietest frames to its loudest
_LEAST_RANGE = 26.0  # in the first cepstrum, which is about 4 dB. Steady noise has no more
_RELEVANCE = 8.0
_LEAST_CLIPS, _LEAST_OF_SPEAKER, _LEAST_FOR_STRANGER = 20, 4, 30
_LEAST_MARGIN = 0.27  # of that by which a clip is usually nearer to its own speaker than to another
_LEAST_SPREADS = 3.0
_ONE_VOICE = 0.04


class OtherVoice(NamedTuple):
    severity: float
    speaker: int | None
    """The one that it sounds like, if any."""


@dataclass
class Voices:
    others: dict[int, OtherVoice] = field(default_factory=dict)
    """By clip."""
    namesakes: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of speakers that seem to be one voice."""


def judge_voices(speech: Speech, is_named: Array) -> Voices:
    """``is_named`` says of each clip whether it has a speaker. If none has, the corpus counts as one voice."""
    clips, vectors, offsets, sizes = _vectors(speech, np.flatnonzero(is_named | (not is_named.any())))
    voices = Voices()
    if len(clips) < _LEAST_CLIPS:
        return voices
    speakers = speech.speakers[clips]
    order = np.argsort(speakers, kind="stable")
    groups = [
        own for own in np.split(order, np.flatnonzero(np.diff(speakers[order])) + 1) if len(own) >= _LEAST_OF_SPEAKER
    ]
    for rows in (own for own in groups if len(own) >= _LEAST_FOR_STRANGER):
        spreads = _strangeness(offsets[rows], sizes[rows])
        for row in np.flatnonzero(spreads > _LEAST_SPREADS).tolist():
            voices.others[clips.item(rows[row])] = OtherVoice(spreads.item(row) / _LEAST_SPREADS, None)
    if len(groups) > 1:
        _compare_speakers(voices, vectors, groups, clips, speakers)
    return voices


def _loud_frames(speech: Speech, index: int) -> Array:
    if speech.lengths[index] < _LEAST_FRAMES:
        return np.zeros((0, 25), np.float32)
    frames = with_deltas(speech.cepstra(index), 1)
    low, high = np.percentile(frames[:, 0], [3, 95])
    is_loud = (frames[:, 0] > low + _LOUD * (high - low)) & (high - low > _LEAST_RANGE)
    return np.asarray(frames[is_loud, 1:][:_MOST_FRAMES])


def _vectors(speech: Speech, indices: Array) -> tuple[Array, Array, Array, Array]:
    """The clips that have enough loud frames, their vectors, their mean offsets, and the numbers of frames."""
    sample = np.concatenate([_loud_frames(speech, index) for index in speech.sample(indices, _SAMPLE_S)])
    if len(sample) < _LEAST_CLIPS * _LEAST_FRAMES:
        return np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0)
    mean, deviation = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    sample = (sample[:: 1 + len(sample) // _MOST_SAMPLED] - mean) / deviation
    mixture, random = Mixture.broad(sample.shape[1]).refitted(sample), np.random.default_rng(0)
    for _ in range(_GAUSSIANS.bit_length()):
        mixture = mixture.grown(_GAUSSIANS, random).refitted(sample).refitted(sample).refitted(sample)
    scales = np.sqrt(mixture.weights[:, None] / mixture.variances)
    vectors, clips, sizes = np.zeros((len(indices), scales.size), np.float16), list[int](), []
    offsets = np.zeros((len(indices), NUM_CEPSTRA - 1))
    for index in indices.tolist():
        if len(frames := (_loud_frames(speech, index) - mean) / deviation) >= _LEAST_FRAMES:
            shares = mixture.shares(frames)
            counts = shares.sum(axis=0)[:, None]
            sums = shares.T @ frames - counts * mixture.means
            vectors[len(clips)] = (sums / (counts + _RELEVANCE) * scales).ravel()
            offsets[len(clips)] = (sums / mixture.variances).sum(axis=0)[: NUM_CEPSTRA - 1] / len(frames)
            clips.append(index)
            sizes.append(len(frames))
    return np.array(clips, int), vectors[: len(clips)], offsets[: len(clips)], np.array(sizes)


def _strangeness(offsets: Array, sizes: Array) -> Array:
    """How far each of one speaker's clips is from the others, in the spreads of clips of about its length."""
    offsets = offsets - np.median(offsets, axis=0)
    weighted = offsets * np.minimum(sizes, 300)[:, None] ** 0.4  # short clips scatter more
    squares = _squared_distances(weighted, weighted)
    distances = np.log(_squared_distances(offsets, weighted[squares <= np.quantile(squares, 0.9)]) + 1e-9)
    lengths, is_usual = np.vander(np.log(sizes), 3), np.ones(len(sizes), bool)
    for _ in range(2):
        residuals = distances - lengths @ np.linalg.lstsq(lengths[is_usual], distances[is_usual])[0]
        residuals -= np.median(residuals)
        spreads = residuals / max(1.4826 * np.median(np.abs(residuals)), 0.02)
        is_usual = spreads < 2.5
    return np.asarray(spreads)


def _squared_distances(rows: Array, usual: Array) -> Array:
    """Mahalanobis's. With few usual rows, the covariance is drawn towards its diagonal."""
    scatter = usual.T @ usual
    covariance = (scatter + np.diag(np.diag(scatter) * 2 * len(scatter) / len(usual) + 1e-9)) / len(usual)
    return np.asarray((np.linalg.solve(covariance, rows.T).T * rows).sum(axis=1))


def _compare_speakers(voices: Voices, vectors: Array, groups: list[Array], clips: Array, speakers: Array) -> None:
    """Give each clip that is clearly nearer to another speaker than to its own that speaker."""
    # Each speaker counts once. Else one who has most clips would lie at the centre, and have no direction.
    centre = np.mean([vectors[rows].mean(axis=0, dtype=np.float32) for rows in groups], axis=0)

    def directions(rows: Array) -> Array:
        own = vectors[rows].astype(np.float32) - centre
        return np.asarray(own / (np.linalg.norm(own, axis=1, keepdims=True) + 1e-9))

    counts, sums = np.array(list(map(len, groups))), np.array([directions(rows).sum(axis=0) for rows in groups])
    means = sums / counts[:, None]
    squares = (means**2).sum(axis=1)
    scatters = (1 - squares) * counts / (counts - 1)
    centres = means / np.sqrt(squares + 1e-9)[:, None]
    found, usual_margins = [], []
    for number, rows in enumerate(groups):
        # The means of two samples of one voice differ by what their clips' scatter leaves in them.
        gaps = (
            squares
            + squares[number]
            - 2 * means @ means[number]
            - scatters / counts
            - scatters[number] / counts[number]
        )
        is_same = gaps < _ONE_VOICE * (scatters + scatters[number]) / 2
        is_same[number] = True
        pair = speakers.item(rows[0]), *(speakers.item(groups[other][0]) for other in np.flatnonzero(is_same[:number]))
        voices.namesakes += [(other, pair[0]) for other in pair[1:]]
        for first, stop in spans(len(rows), 1024) if not is_same.all() else ():
            own = directions(rows[first:stop])
            rest = sums[number] - own
            to_own = (own * rest).sum(axis=1) / (np.linalg.norm(rest, axis=1) + 1e-9)
            to_others = np.where(is_same, -np.inf, own @ centres.T)
            usual_margins.append(to_own - to_others[:, ~is_same].mean(axis=1))
            nearest, margins = to_others.argmax(axis=1), to_others.max(axis=1) - to_own
            found += [(rows[first + n], margins.item(n), nearest[n]) for n in np.flatnonzero(margins > 0)]
    least = _LEAST_MARGIN * max(float(np.median(np.concatenate(usual_margins))), 0.2) if usual_margins else 0
    for row, margin, other in (own for own in found if own[1] > least):
        voices.others[clips.item(row)] = OtherVoice(margin / least, speakers.item(groups[other][0]))
