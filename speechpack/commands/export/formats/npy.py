"""A folder of ``.npy`` files for each stream, with Kaldi-style files of transcripts and speakers."""

from speechpack.commands.export.formats.folder import ExportFolder, file_keys


def write(target: ExportFolder) -> None:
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
