# Tacotron-2 (Rayhane Mama): its text ids, mels, linear spectra and waveform, as in training.
# Follows Rayhane-mamah/Tacotron-2, hparams.py. Checkpoints from paper_hparams.py need other settings.
# `text` is the model's own English table: other characters are dropped, and counted.
audio:
  sample_rate: 22050
  trim: {top_db: 40, win: 2048, hop: 512}
  preemphasis: 0.97
  normalize: 0.999
filters:
  max_frames: 900
streams:
  text:
    steps: [{regex: {'(?i)\bmrs\.': misess}}, numbers_tacotron, abbreviations, transliterate_tacotron, collapse_whitespace]
    language: en-us
    arpabet: true  # its table has no phones, so {HH AH0} is dropped
    symbols: [_, "~",
      A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T, U, V, W, X, Y, Z,
      a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z,
      "!", "'", '"', "(", ")", ",", "-", ".", ":", ";", "?", " "]
    pad: _
    end: "~"
    unknown: null
  mel:
    <<: &spectrum
      win: 1100
      hop: 275
      n_fft: 2048
      pad: [550, 550]
      pad_mode: zeros
      power: 2
      # 20 log10 of power, less 20 dB, with -100..0 dB spread over -4..4
      log: log10
      floor: 1e-5
      gain: 1.6
      offset: 2.4
      clip: [-4, 4]
    n_mels: 80
    fmin: 55
    fmax: 7600
  linear: *spectrum
  audio: {kind: waveform, align: mel}
inputs: text
