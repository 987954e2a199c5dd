# StyleTTS 2 log-mels: 80 bands at 24 kHz, of the sound with 5,000 zeros at each end, as in training.
# Follows yl4579/StyleTTS2, meldataset.py. For a reference at inference, set `pad: [600, 600]`, `pad_mode: reflect` and `row_multiple: 1`.
# `text` is language-neutral characters, not the model's own table of espeak phonemes.
audio:
  sample_rate: 24000
streams:
  mel:
    win: 1200
    hop: 300
    n_fft: 2048
    pad: [5600, 5600]  # the zeros, and half a window
    pad_mode: zeros
    power: 2
    n_mels: 80
    mel_scale: htk
    mel_norm: false
    mel_rate: 16000  # it leaves torchaudio's default in place
    log: ln
    log_eps: 1e-5
    floor: 1e-37
    gain: 0.25
    offset: 1
    row_multiple: 2
  text: {}
inputs: mel
