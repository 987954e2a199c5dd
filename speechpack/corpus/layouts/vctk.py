"""VCTK 0.80 and 0.92: ``txt/<speaker>/`` beside ``wav48/`` or ``wav48_silence_trimmed/``."""

from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.paths import basename, dirname


def find(corpus: Corpus) -> list[str]:
    return corpus.named(r"txt/([^/]+)/\1_\d+\.txt")


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    id, speaker, root = basename(path)[:-4], basename(dirname(path)), dirname(dirname(dirname(path)))
    # The two microphones recorded one take, so only one is packed.
    name = next((name for name in (f"{id}_mic1", id, f"{id}_mic2") if corpus.tree.knows(name)), id)
    facts = corpus.once(_speakers, root).get(speaker.removeprefix("p"))
    yield corpus.read_sidecar(
        ListedUtterance(id, AudioName(f"{speaker}/{name}", root), speaker=speaker, extra=facts), path
    )


def _speakers(corpus: Corpus, root: str) -> dict[str, str | None]:
    rows = (line.split(maxsplit=4) for line in corpus.optional_lines(f"{root}/speaker-info.txt"))
    names = ("age", "gender", "accent", "region")
    return {row[0].removeprefix("p"): extra(dict(zip(names, row[1:], strict=False))) for row in rows}
