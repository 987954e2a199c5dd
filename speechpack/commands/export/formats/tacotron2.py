"""Tacotron-2's ``training_data`` folder."""

import numpy as np

from speechpack.commands.export.formats.folder import ExportFolder
from speechpack.commands.import_.formats.tacotron2 import STREAMS
from speechpack.core.arrays import as_samples
from speechpack.core.errors import SpeechpackError


def write(target: ExportFolder) -> None:
    bundle, chosen = target.bundle, {}
    for name in reversed(target.streams):
        stream = bundle.streams[name]
        role = "audio" if stream.sound else "mel" if stream.kind == "features" and stream.spectral else stream.kind
        if role in STREAMS and (role != "audio" or stream.width == 1):
            chosen[role] = name
    if "mel" not in chosen:
        raise SpeechpackError(f"Tacotron-2 needs mels, and {bundle.name} has none; prepare it with -r tacotron2")
    if lacking := [role for role in STREAMS if role not in chosen]:
        target.notes.append(f"the bundle has no {' or '.join(lacking)}, which Tacotron-2's own feeders expect")
    for role, name in chosen.items():
        folder = target.files[name] = STREAMS[role][1]
        (target.folder / folder).mkdir()
        for index, key in enumerate(target.keys):
            rows = target.read(name, index)
            if role == "audio":
                rows = rows.astype(np.int16) if bundle.streams[name].sparse else as_samples(rows)
            target.write_array(folder, f"{role}-{key}.npy", rows)
    frames = bundle.lengths[chosen["mel"]]
    samples = bundle.lengths[chosen["audio"]] if "audio" in chosen else np.zeros_like(frames)
    lines = (
        f"audio-{key}.npy|mel-{key}.npy|linear-{key}.npy|{samples[n]}|{frames[n]}|{target.pipe_free_text(n)}"
        for n, key in enumerate(target.keys)
    )
    target.write_lines("train.txt", lines)
