# Tacotron-2 (Rayhane Mama) with mu-law codes for its WaveNet, as in training.
# Follows Rayhane-mamah/Tacotron-2 with input_type=mulaw-quantize, whose gate shortens the spectra too.
# `text` is the model's own English table: other characters are dropped, and counted.
extends: tacotron2
audio:
  gate: 2
streams:
  audio: {kind: codes, mu: 255, levels: 256, rounding: floor, align: mel}
