"""Changes to each utterance before it is padded, for the `transform` of `speechpack.batches`."""

from speechpack.batching.sound_transforms import Features, Gain, Noise, Speed
from speechpack.batching.spectral_transforms import Normalize, SpecAugment

__all__ = ["Features", "Gain", "Noise", "Normalize", "SpecAugment", "Speed"]
