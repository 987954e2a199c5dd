# Vocos log-mels: 100 bands at 24 kHz, as at inference.
# Follows gemelo-ai/vocos. Its training sets a random peak of -6 to -1 dBFS, which is left to the trainer.
# `text` is language-neutral characters; the vocoder has no tokenizer.
audio:
  sample_rate: 24000
streams:
  mel:
    win: 1024
    hop: 256
    n_fft: 1024
    pad: [512, 512]  # centred frames
    pad_mode: reflect
    power: 1
    n_mels: 100
    fmin: 0
    fmax: 12000
    mel_scale: htk
    mel_norm: false
    log: ln
    floor: 1e-7
  text: {}
inputs: mel
