"""Changes to each utterance before it is padded, for the `transform` of `speechpack.batches`."""

from speechpack.training.transforms import Features, Gain, Noise, Normalize, Reverb, SpecAugment, Speed

__all__ = ["Features", "Gain", "Noise", "Normalize", "Reverb", "SpecAugment", "Speed"]
