# SampleRNN bins: 256 uniform steps from each clip's minimum to its maximum, at 16 kHz, as in training.
# Follows Kyle Kastner's kdllib. Set `frame_size` for rows of several samples.
# `text` is kdllib's own table, which drops spaces, digits and apostrophes. For language-neutral
# characters: --set streams.text=null --set 'streams.text={}'
audio:
  sample_rate: 16000
  normalize: minmax
streams:
  audio: {kind: codes, mu: 0, levels: 256, rounding: floor, frame_size: 1}
  text:
    steps: [lowercase]
    symbols: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z,
      ",", ".", "!", "?", <UNK>]
    pad: <UNK>  # kdllib has no pad id, and never emits this one
    unknown: null
inputs: audio
