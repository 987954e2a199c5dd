# HiFi-GAN log-mels: 80 bands at 22.05 kHz, as at inference and in fine-tuning.
# Follows jik876/hifi-gan, config_v1. Its training scales each clip to a peak of 0.95: see hifigan-train.
# `text` is language-neutral characters; the vocoder has no tokenizer.
audio:
  sample_rate: 22050
streams:
  mel:
    win: 1024
    hop: 256
    n_fft: 1024
    pad: [384, 384]  # so there are samples // hop frames
    pad_mode: reflect
    power: 1
    eps: 1e-9
    n_mels: 80
    fmin: 0
    fmax: 8000
    log: ln
    floor: 1e-5
  text: {}
inputs: mel
