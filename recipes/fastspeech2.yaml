# FastSpeech 2: Tacotron 2's mels, with phones, their durations, pitch and energy. It needs --folder alignments=DIR.
# Follows ming024/FastSpeech2, LJSpeech's preprocess.yaml. `speechpack align` or MFA writes the folder.
# Unlike there, silence at the ends stays as the phone `sil`, pitch is YIN's, and nothing is normalised.
extends: hifigan
streams:
  mel:
    pad: [512, 512]
    eps: 0
  phones: {kind: alignment, output: labels, folder: alignments}
  durations: {kind: alignment, output: durations, folder: alignments}
  pitch: {}
  energy: {}
  phone_pitch: {kind: alignment, output: means, align: pitch, folder: alignments}
  phone_energy: {kind: alignment, output: means, align: energy, folder: alignments}
inputs: phones
