"""Mixtures of diagonal Gaussians, fitted to frames whose columns have a variance of about 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speechpack.core.arrays import Array

_PRIOR_FRAMES = 40.0
_PRIOR_VARIANCE = 0.9
_LEAST_VARIANCE = 0.05
_LEAST_FRAMES = 8  # of one Gaussian


class Mixture(NamedTuple):
    weights: Array
    means: Array
    variances: Array

    @classmethod
    def broad(cls, width: int) -> "Mixture":
        return cls(np.ones(1, np.float32), np.zeros((1, width), np.float32), np.ones((1, width), np.float32))

    def shares(self, frames: Array) -> Array:
        """For each frame, how much of it belongs to each Gaussian."""
        if len(self.weights) == 1:
            return np.ones((len(frames), 1), np.float32)
        precisions = 1 / self.variances
        constants = np.log(self.weights) - 0.5 * (np.log(self.variances) + self.means**2 * precisions).sum(axis=1)
        scores = frames @ (self.means * precisions).T - 0.5 * (frames * frames) @ precisions.T + constants
        shares: Array = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def refitted(self, frames: Array) -> "Mixture":
        """After one step of expectation and maximisation. Gaussians with next to no frames are dropped."""
        shares = self.shares(frames)
        counts = shares.sum(axis=0)
        is_kept = counts >= min(_LEAST_FRAMES, counts.max())
        shares, counts = shares[:, is_kept], counts[is_kept, None]
        means = shares.T @ frames / counts
        scatter = shares.T @ (frames * frames) - counts * means**2
        variances = (scatter + _PRIOR_FRAMES * _PRIOR_VARIANCE) / (counts + _PRIOR_FRAMES)
        return Mixture(counts[:, 0] / counts.sum(), means, np.maximum(variances, _LEAST_VARIANCE))

    def grown(self, size: int, random: np.random.Generator) -> "Mixture":
        """With its heaviest Gaussians split in two, towards ``size`` of them."""
        heaviest = np.argsort(-self.weights, kind="stable")[: max(size - len(self.weights), 0)]
        if not len(heaviest):
            return self
        steps = (
            0.2
            * np.sqrt(self.variances[heaviest])
            * random.choice(np.array([-1, 1], np.float32), self.means[heaviest].shape)
        )
        weights, means = self.weights.copy(), self.means.copy()
        weights[heaviest] /= 2
        means[heaviest] -= steps
        return Mixture(
            np.concatenate([weights, weights[heaviest]]),
            np.concatenate([means, self.means[heaviest] + steps]),
            np.concatenate([self.variances, self.variances[heaviest]]),
        )


def as_gaussians(mixtures: Sequence[Mixture]) -> Array:
    """The rows that ``score_states`` takes, one mixture after the other."""
    weights, means, variances = map(np.concatenate, zip(*mixtures, strict=True))
    scales = np.sqrt(0.5 / variances)
    constants = np.log(weights) - 0.5 * np.log(variances).sum(axis=1)
    return np.column_stack([scales, -means * scales, constants]).astype(np.float32)
