"""LJSpeech's layout, as Coqui and Piper both read it: ``wavs/``, and lines of ``name|raw text or speaker|text``."""

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder, one_line


def write(target: ExportFolder) -> None:
    speech.require_text(target, "ljspeech")
    lists = speech.remember_lists(target, speech.start(target, "wavs"))
    speech.write_wavs(target)
    has_speakers = len(set(target.remembered["speaker_of"].values())) > 1
    if has_speakers:
        target.notes.append("there are several speakers, so the second column is the speaker, as Piper reads it")

    def line(index: int) -> str:
        utterance, text = target.bundle[index], target.pipe_free_text(index)
        second = utterance.speaker if has_speakers else utterance.raw_transcript or text
        return f"{target.keys[index]}|{_cell(one_line(second).replace('|', ' '))}|{_cell(text)}"

    for name, indices in lists.items():
        target.write_lines(name, map(line, indices))


def _cell(text: str) -> str:
    """Piper takes a quote that begins a cell for CSV's, and Coqui knows no CSV. After a space, both keep it."""
    return f" {text}" if text.startswith('"') else text
