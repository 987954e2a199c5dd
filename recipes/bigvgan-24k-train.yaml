# BigVGAN v2 training pairs: log-mels and their waveform, at a peak of 0.95.
# Follows NVIDIA/BigVGAN, bigvgan_v2_24khz_100band_256x, but scales the whole clip where its trainer
# scales each crop. For inference, see bigvgan-24k.
extends: bigvgan-24k
audio:
  normalize: 0.95
streams:
  audio: {kind: waveform, align: mel}
  text: null
