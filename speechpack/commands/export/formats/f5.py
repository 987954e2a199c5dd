"""F5-TTS's input for fine-tuning: ``wavs/``, and CSV with pipes under the header ``audio_file|text``."""

import csv

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder


def write(target: ExportFolder) -> None:
    speech.require_text(target, "f5")
    lists = speech.remember_lists(target, speech.start(target, "wavs"))
    speech.write_wavs(target)
    for name, indices in lists.items():
        with (target.folder / name).open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            writer = csv.writer(file, delimiter="|", lineterminator="\n")
            writer.writerow(["audio_file", "text"])
            writer.writerows((speech.final_wav(target, index), target.text_on_one_line(index)) for index in indices)
