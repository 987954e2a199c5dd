# Kaldi MFCCs: 13 cepstra at 16 kHz, for training and inference.
# Follows compute-mfcc-feats --dither=0. For add-deltas, set `deltas: 2`.
# For mfcc_hires.conf, set `n_mels: 40`, `n_ceps: 40`, `fmax: 7600` and `energy_c0: false`.
# `text` is language-neutral characters, not a Kaldi lexicon.
audio:
  sample_rate: 16000
  scale: 32768  # Kaldi works on 16-bit values
streams:
  mfcc:
    win: 400
    hop: 160
    n_fft: 512
    pad: [0, 0]
    pad_mode: symmetric
    remove_dc: true
    frame_preemphasis: 0.97
    window: povey
    power: 2
    n_mels: 23
    fmin: 20
    fmax: null  # half the rate
    mel_scale: htk
    mel_slope: mel
    mel_norm: false
    log: ln
    floor: 1.1920928955078125e-7  # float32's epsilon
    n_ceps: 13
    lifter: 22
    energy_c0: true
  text: {}
inputs: mfcc
