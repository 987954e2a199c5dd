# SpeechT5 log-mels: the 80 bands at 16 kHz that its decoder predicts, and that its HiFi-GAN takes.
# Follows the targets of transformers' SpeechT5FeatureExtractor.
# `text` is language-neutral characters, not the model's own tokenizer.
audio:
  sample_rate: 16000
streams:
  mel:
    win: 1024
    hop: 256
    n_fft: 1024
    pad: [512, 512]
    pad_mode: reflect
    power: 1
    n_mels: 80
    fmin: 80
    fmax: 7600
    log: log10
    floor: 1e-10
  text: {}
inputs: mel
