"""TIMIT: ``{TRAIN,TEST}/DR<n>/<speaker>/<sentence>.{WAV,TXT,PHN}``, in either case."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.paths import dirname


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"DR\d/[FM]\w+/S[AIX]\d+\.TXT")


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    subset, dialect, speaker, name = f"///{path}".split("/")[-4:]
    sentence = name.rpartition(".")[0]
    if sentence.upper().startswith("SA"):
        corpus.note("SA1 and SA2, which every speaker reads, are kept (--exclude takes a list of ids to leave out)")
    facts = extra({"gender": speaker[:1].upper(), "dialect": dialect.upper()})
    audio = AudioName(f"{sentence}.{'WAV' if name.isupper() else 'wav'}", dirname(path))
    utterance = ListedUtterance(f"{speaker}_{sentence}", audio, speaker=speaker, split=split_named(subset), extra=facts)
    corpus.read_sidecar(utterance, path)
    utterance.transcript = re.sub(r"^\d+\s+\d+\s*", "", utterance.transcript or "")
    yield utterance
