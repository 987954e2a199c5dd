# Kaldi filterbanks: 80 bands at 16 kHz, for training and inference.
# Follows compute-fbank-feats --num-mel-bins=80 --dither=0.
# For snip-edges=false, set `pad: [120, 200]`. For add-deltas, set `deltas: 2`.
# `text` is language-neutral characters, not a Kaldi lexicon.
audio:
  sample_rate: 16000
  scale: 32768  # Kaldi works on 16-bit values
streams:
  fbank:
    kind: mel
    win: 400
    hop: 160
    n_fft: 512
    pad: [0, 0]
    pad_mode: symmetric
    remove_dc: true
    frame_preemphasis: 0.97
    window: povey
    power: 2
    n_mels: 80
    fmin: 20
    fmax: null  # half the rate
    mel_scale: htk
    mel_slope: mel
    mel_norm: false
    log: ln
    floor: 1.1920928955078125e-7  # float32's epsilon
  text: {}
inputs: fbank
