"""A text file that holds one transcript."""

from itertools import islice

from speechpack.core.errors import CorpusError, Fault
from speechpack.core.limits import MAX_TRANSCRIPT_CHARACTERS
from speechpack.storage.textfiles import TextFile


def read_transcript(file: TextFile, *, first_line: bool = False) -> str:
    lines, size = [], 0
    try:
        for _, line in islice(file.lines(), 1 if first_line else None):
            lines.append(line)
            if (size := size + len(line)) > MAX_TRANSCRIPT_CHARACTERS:
                break
    except CorpusError as error:
        advice = "save it as plain text in UTF-8, or give --encoding"
        raise Fault("bad_text", f"the transcript cannot be read or decoded; {advice}") from error
    if len(lines) > 1 and lines[0].startswith("Text:") and lines[1].startswith("Conf:"):  # LRS2 and LRS3
        return lines[0].removeprefix("Text:").strip()
    return " ".join(lines)
