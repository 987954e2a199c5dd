# W2v-BERT 2.0 and SeamlessM4T: Kaldi filterbanks, standardised over their utterance, with two frames in a row.
# Follows transformers' SeamlessM4TFeatureExtractor. An odd last frame, which that pads and masks, is dropped.
# `text` is language-neutral characters; the encoder has no tokenizer.
extends: kaldi-fbank
streams:
  fbank:
    standardize: {ddof: 1, variance_eps: 1e-7}
    stack: 2
