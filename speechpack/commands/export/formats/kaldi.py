"""A Kaldi data directory: an ark and an scp for each stream, with text, utt2spk and spk2utt."""

from collections import defaultdict

from speechpack.commands.export.formats.folder import ExportFolder, file_keys
from speechpack.formats import ark


def write(target: ExportFolder) -> None:
    bundle, speakers = target.bundle, target.speaker_keys()
    # Kaldi sorts by key and needs each speaker's utterances together, so keys begin with the speaker.
    keys = list(map(ark.key_for, bundle.ids))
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
                file.write(ark.encode(target.read(name, index)))
        target.write_table(f"{stem}.scp", places)
        target.files[name] = f"{stem}.scp"
    target.write_transcripts("text")
    owners = [speaker or key for speaker, key in zip(speakers, prefixed, strict=True)]
    target.write_table("utt2spk", owners)
    by_speaker = defaultdict(list)
    for index in order:
        by_speaker[owners[index]].append(prefixed[index])
    target.write_lines("spk2utt", (" ".join([speaker, *own]) for speaker, own in sorted(by_speaker.items())))
