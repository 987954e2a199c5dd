# VITS: the linear spectra that it encodes, the mels of its loss, and the waveform, as in training.
# Follows jaywalnut310/vits, ljs_base.
# `text` is language-neutral characters, not the model's own table of espeak phonemes.
audio:
  sample_rate: 22050
streams:
  linear:
    <<: &spectrum
      win: 1024
      hop: 256
      n_fft: 1024
      pad: [384, 384]
      pad_mode: reflect
      power: 1
      eps: 1e-6
    log: null
  mel:
    <<: *spectrum
    n_mels: 80
    fmin: 0
    fmax: null  # half the rate
    log: ln
    floor: 1e-5
  audio: {kind: waveform, align: linear}
  text: {}
inputs: linear
