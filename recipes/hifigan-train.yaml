# HiFi-GAN training pairs: log-mels and their waveform, at a peak of 0.95.
# Follows jik876/hifi-gan, config_v1, in training and validation. For inference, see hifigan.
extends: hifigan
audio:
  normalize: 0.95
streams:
  audio: {kind: waveform, align: mel}
  text: null
