# Parakeet and NeMo's Conformers: 80 log-mels, each standardised over its utterance, as at inference.
# Follows transformers' ParakeetFeatureExtractor. For models with 128 bands, set `n_mels: 128`. NeMo's training adds dither.
# `text` is language-neutral characters, not the model's own tokenizer.
audio:
  sample_rate: 16000
  preemphasis: 0.97
streams:
  mel:
    win: 400
    hop: 160
    n_fft: 512
    pad: [200, 40]  # centred frames without the last, so there are samples // hop
    pad_mode: zeros
    window: symmetric_hann
    power: 2
    n_mels: 80
    fmin: 0
    fmax: null  # half the rate
    log: ln
    log_eps: 5.9604644775390625e-8  # 2 to the power of -24
    floor: 1e-37
    standardize: {ddof: 1, std_eps: 1e-5}
  text: {}
inputs: mel
