"""The formats that hold stored streams: Kaldi's, Tacotron-2's and plain ``.npy`` files."""

import numpy as np

from speechpack.commands.export.folder import ExportFolder, file_keys
from speechpack.core.arrays import as_samples
from speechpack.core.errors import SpeechpackError
from speechpack.formats import kaldi
from speechpack.formats.npy import TACOTRON2_STREAMS


def write_kaldi(target: ExportFolder) -> None:
    bundle, speakers = target.bundle, target.speaker_keys()
    # Kaldi sorts by key and needs each speaker's utterances together, so keys begin with the speaker.
    keys = list(map(kaldi.key_for, bundle.ids))
    prefixes = (speaker and f"{speaker}-" for speaker in speakers)
    prefixed = [prefix + key.removeprefix(prefix) for key, prefix in zip(keys, prefixes, strict=True)]
    if len(set(prefixed)) < len(keys):
        prefixed = [f"{speaker}-{key}-{n}" for n, (key, speaker) in enumerate(zip(keys, speakers, strict=True))]
    target.keys = prefixed
    order = sorted(range(len(bundle)), key=prefixed.__getitem__)
    names = [
        name
        for name in target.streams
        if bundle.streams[name].kind != "strings" and len(bundle.streams[name].shape) < 2
    ]
    features = next((name for name in names if bundle.streams[name].dense), None)
    stems = dict(zip(names, file_keys(["feats", "wav", *names])[2:], strict=True))  # wav.scp has another meaning
    for name in names:
        stem, places = "feats" if name == features else stems[name], [""] * len(bundle)
        with (target.folder / f"{stem}.ark").open("wb") as file:
            for index in order:
                file.write(f"{prefixed[index]} ".encode())
                places[index] = f"{target.final_folder / stem}.ark:{file.tell()}"
                file.write(kaldi.encode(target.read(name, index)))
        target.write_table(f"{stem}.scp", places)
        target.files[name] = f"{stem}.scp"
    target.write_transcripts("text")
    target.write_speaker_tables([speaker or key for speaker, key in zip(speakers, prefixed, strict=True)])


def write_npy(target: ExportFolder) -> None:
    bundle = target.bundle
    names = [name for name in target.streams if bundle.streams[name].kind != "strings"]
    for name, folder in zip(names, file_keys(["transcripts", "utt2spk", "export.json", *names])[3:], strict=True):
        (target.folder / folder).mkdir()
        for index, key in enumerate(target.keys):
            target.write_array(folder, f"{key}.npy", target.read(name, index))
        target.files[name] = folder
    target.write_transcripts("transcripts")
    if any(speakers := target.speaker_keys()):
        target.write_table("utt2spk", speakers)


def write_tacotron2(target: ExportFolder) -> None:
    bundle, chosen = target.bundle, {}
    for name in reversed(target.streams):
        stream = bundle.streams[name]
        role = "audio" if stream.sound else "mel" if stream.kind == "features" and stream.spectral else stream.kind
        if role in TACOTRON2_STREAMS and (role != "audio" or stream.width == 1):
            chosen[role] = name
    if "mel" not in chosen:
        raise SpeechpackError(f"Tacotron-2 needs mels, and {bundle.name} has none; prepare it with -r tacotron2")
    if lacking := [role for role in TACOTRON2_STREAMS if role not in chosen]:
        target.notes.append(f"the bundle has no {' or '.join(lacking)}, which Tacotron-2's own feeders expect")
    for role, name in chosen.items():
        folder = target.files[name] = TACOTRON2_STREAMS[role][1]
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
