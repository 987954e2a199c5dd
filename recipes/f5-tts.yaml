# F5-TTS log-mels: 100 bands at 24 kHz, as in training.
# Follows SWivid/F5-TTS. Its inference first amplifies a quiet prompt to an RMS of 0.1; this recipe does not.
# `text` is language-neutral characters, not the model's own tokenizer.
extends: vocos-24k
streams:
  mel: {floor: 1e-5}
