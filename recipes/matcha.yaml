# Matcha-TTS: HiFi-GAN's log-mels, less the mean and over the std that its LJSpeech model was trained with.
# Follows shivammehta25/Matcha-TTS, configs/data/ljspeech.yaml. For other statistics, `gain` is 1 / std, and `offset` is -mean / std.
# `text` is language-neutral characters, not the model's own table of espeak phonemes.
extends: hifigan
streams:
  mel:
    gain: 0.4725672357  # 1 / 2.116101
    offset: 2.6164261536  # 5.536622 / 2.116101
