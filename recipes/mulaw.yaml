# 8-bit mu-law codes at 16 kHz, for WaveNet and similar models.
# Follows torchaudio's mu_law_encoding, where 0.0 is code 128. `rounding: floor` is Tacotron-2's and r9y9's
# (0.0 is 127); `rounding: ceil` is librosa's mu_compress, plus 128.
# `text` is language-neutral characters, not any model's own tokenizer.
audio:
  sample_rate: 16000
streams:
  audio: {kind: codes, mu: 255, levels: 256, rounding: round}
  text: {}
inputs: audio
