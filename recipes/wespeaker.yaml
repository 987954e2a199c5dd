# WeSpeaker filterbanks: Kaldi's with a Hamming window, each less its utterance's mean, as at inference.
# Follows wenet-e2e/wespeaker. Its training adds dither, and takes the mean of each crop.
# `text` is language-neutral characters. For speakers' ids, add the stream `speaker`.
extends: kaldi-fbank
streams:
  fbank:
    window: hamming
    standardize: {variance: false}
