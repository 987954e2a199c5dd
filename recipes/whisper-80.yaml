# Whisper log-mels, 80 bands: the real frames only, for training and inference.
# Follows openai/whisper, up to large-v2. The encoder expects 3000 frames: `--set audio.length=480000` pads
# (or cuts) the audio to 30 s as its feature extractor does.
# `text` is language-neutral characters, not the model's own tokenizer.
audio:
  sample_rate: 16000
streams:
  mel:
    win: 400
    hop: 160
    n_fft: 400
    pad: [200, 40]  # centred frames without the last
    pad_mode: reflect
    power: 2
    n_mels: 80
    fmin: 0
    fmax: 8000
    log: log10
    floor: 1e-10
    top: 8
    gain: 0.25
    offset: 1
  text: {}
inputs: mel
