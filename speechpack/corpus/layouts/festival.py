"""Festival, CMU Arctic and Blizzard 2011: ``( id "text" )`` in ``etc/txt.done.data``, beside ``wav/``."""

import re
from collections.abc import Iterator

from speechpack.core.errors import Fault
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, malformed
from speechpack.storage.paths import basename, dirname

_LINE = re.compile(r'\(\s*([^\s"]+)\s*"(.*)"\s*\)$')
_ARCTIC = re.compile(r"cmu_[a-z]+_(\w+)_arctic")


def find(corpus: Corpus) -> list[str]:
    # A voice's folder keeps copies of its prompts under other names.
    return corpus.named(r"txt\.done\.data") or [path for path in corpus.lists if corpus.mostly(path, _LINE)]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    folder = dirname(path).removesuffix("/etc")
    speaker = voice[1] if (voice := _ARCTIC.fullmatch(basename(folder))) else None
    split = split_named(basename(path))
    # Other folders of a voice hold copies with a laryngograph's channel.
    inside = corpus.tree.relative(folder) or ""
    has_wav = f"{inside}/wav".lstrip("/") in corpus.tree.audio_folders
    for number, line in corpus.lines(path):
        if match := _LINE.match(line):
            id, text = match[1], re.sub(r'\\(["\\])', r"\1", match[2]).strip()
            audio: AudioName | Fault = AudioName(id, f"{folder}/wav" if has_wav else folder)
            if speaker and inside and inside not in corpus.tree.audio_folders:  # other voices have the same names
                audio = Fault("missing_audio", "this voice's folder holds no audio; add its wav/")
            yield ListedUtterance(
                f"{speaker}-{id}" if speaker else id, audio, text, speaker=speaker, split=split, line=number
            )
        elif not line.startswith(";"):
            yield malformed(number, 'expected ( id "text" ); fix the line')
