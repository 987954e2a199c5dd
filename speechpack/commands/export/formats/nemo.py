"""NeMo's manifests: ``wavs/``, and for each part a file of JSON lines."""

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder


def write(target: ExportFolder) -> None:
    parts = speech.start(target, "wavs")
    counts = speech.write_wavs(target)
    for part, indices in parts.items():
        rows = (
            {"audio_filepath": speech.final_wav(target, index), **speech.row_of(target, index, counts[index])}
            for index in indices
        )
        name = f"{'val' if part == 'dev' else part}_manifest.json" if part else "manifest.json"
        target.write_lines(name, speech.json_lines(rows))
