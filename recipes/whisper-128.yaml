# Whisper log-mels, 128 bands: the real frames only, for training and inference.
# Follows openai/whisper, large-v3. `--set audio.length=480000` gives the encoder's 3000 frames.
# `text` is language-neutral characters, not the model's own tokenizer.
extends: whisper-80
streams:
  mel: {n_mels: 128}
