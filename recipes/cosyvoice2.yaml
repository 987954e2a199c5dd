# CosyVoice 2 log-mels: 80 bands at 24 kHz, 50 frames a second, as its flow model takes them at inference.
# Follows FunAudioLLM/CosyVoice, cosyvoice2.yaml. Its training first adds zeros up to a multiple of 960 samples.
# For CosyVoice 3, set `fmax: null`. `text` is language-neutral characters, not the model's own tokenizer.
extends: hifigan
audio:
  sample_rate: 24000
streams:
  mel:
    win: 1920
    hop: 480
    n_fft: 1920
    pad: [720, 720]
