# 16-bit samples at 16 kHz, for models that learn their own features.
# Follows the input of wav2vec 2.0 and HuBERT, before their own normalisation.
# `text` is language-neutral characters, not those models' own tokenizer.
audio:
  sample_rate: 16000
streams:
  audio: {kind: waveform, dtype: int16}
  text: {}
inputs: audio
