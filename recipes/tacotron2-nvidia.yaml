# Tacotron 2 (NVIDIA): its text ids and mels, for training and inference.
# Follows NVIDIA/tacotron2. These mels are not HiFi-GAN's: there is one more frame, and no eps.
# `text` is the model's own English table, with ARPAbet in braces: other characters are dropped, and counted.
extends: hifigan
streams:
  mel:
    pad: [512, 512]
    eps: 0
  text:
    steps: [{regex: {'(?i)\bmrs\.': misess}}, numbers_tacotron, abbreviations, transliterate_tacotron, lowercase, collapse_whitespace]
    language: en-us
    arpabet: true
    symbols: [_, "-", "!", "'", "(", ")", ",", ".", ":", ";", "?", " ",
      A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T, U, V, W, X, Y, Z,
      a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z,
      "@AA", "@AA0", "@AA1", "@AA2", "@AE", "@AE0", "@AE1", "@AE2", "@AH", "@AH0", "@AH1", "@AH2", "@AO",
      "@AO0", "@AO1", "@AO2", "@AW", "@AW0", "@AW1", "@AW2", "@AY", "@AY0", "@AY1", "@AY2", "@B", "@CH",
      "@D", "@DH", "@EH", "@EH0", "@EH1", "@EH2", "@ER", "@ER0", "@ER1", "@ER2", "@EY", "@EY0", "@EY1",
      "@EY2", "@F", "@G", "@HH", "@IH", "@IH0", "@IH1", "@IH2", "@IY", "@IY0", "@IY1", "@IY2", "@JH", "@K",
      "@L", "@M", "@N", "@NG", "@OW", "@OW0", "@OW1", "@OW2", "@OY", "@OY0", "@OY1", "@OY2", "@P", "@R",
      "@S", "@SH", "@T", "@TH", "@UH", "@UH0", "@UH1", "@UH2", "@UW", "@UW0", "@UW1", "@UW2", "@V", "@W",
      "@Y", "@Z", "@ZH"]
    pad: _
    unknown: null
inputs: text
