# BigVGAN v2 log-mels: 100 bands at 24 kHz, as at inference and in fine-tuning.
# Follows NVIDIA/BigVGAN, bigvgan_v2_24khz_100band_256x. For training, see bigvgan-24k-train.
# `text` is language-neutral characters; the vocoder has no tokenizer.
extends: hifigan
audio:
  sample_rate: 24000
streams:
  mel: {n_mels: 100, fmax: 12000}
