# wav2vec 2.0: samples at 16 kHz, standardised over their utterance, and the letters of its English CTC models.
# Follows transformers' Wav2Vec2Processor for facebook/wav2vec2-base-960h.
# `text` is that model's own table. For another model, set `vocabulary` to its vocab.json, and `steps` to suit that.
audio:
  sample_rate: 16000
streams:
  audio:
    kind: waveform
    standardize: {variance_eps: 1e-7}
  text:
    steps:
      - nfc
      - numbers
      - abbreviations
      - {replace: {"’": "'", "-": " ", "–": " ", "—": " ", "/": " ", "|": " ", "&": " and ", "%": " percent ", "@": " at "}}
      - remove_punctuation
      - uppercase
      - collapse_whitespace
      - strip
    language: en-us
    symbols: [<pad>, <s>, </s>, <unk>, "|", E, T, A, O, N, I, H, S, R, D, L, U, M, W, C, F, G, Y, P, B, V, K, "'", X, J, Q, Z]
    space: "|"
inputs: audio
