# lhotse filterbanks: 80 bands at 16 kHz, for training and inference.
# Follows lhotse's default Fbank, which icefall's models use.
# `text` is language-neutral characters, not those models' own subwords.
extends: kaldi-fbank
audio:
  scale: 1
streams:
  fbank:
    pad: [120, 200]  # snip_edges=False
    fmax: 7600
