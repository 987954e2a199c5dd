"""Changes to each utterance before it is padded, for the `transform` of `speechpack.batches`."""

from speechpack.training.sound_transforms import Features, Gain, Noise, Speed
from speechpack.training.spectral_transforms import Normalize, SpecAugment

__all__ = ["Features", "Gain", "Noise", "Normalize", "SpecAugment", "Speed"]
