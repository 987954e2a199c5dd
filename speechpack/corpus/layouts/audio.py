"""Audio with no text. Folders below the root are kept as labels."""

from collections.abc import Iterator

from speechpack.core.errors import some
from speechpack.corpus.files import Corpus, is_documentation, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra
from speechpack.storage.paths import basename, dirname


def find(corpus: Corpus) -> list[str]:
    return [corpus.tree.root] if next(corpus.tree.visible_audio(), None) and not corpus.given else []


def read(corpus: Corpus, root: str) -> Iterator[ListedUtterance]:
    if others := [path for path in corpus.tree.others if not is_documentation(path)]:
        corpus.note(f"no transcripts were recognised in {some(others)} (--prompts names a list)")
    for key, path in corpus.tree.audio.items():
        if not basename(key).startswith("._"):
            folder = basename(dirname(key))
            facts = None if split_named(folder) else extra({"label": folder})
            yield ListedUtterance(
                key, AudioName(f"{root}/{key}", root), split=split_named(dirname(key)), extra=facts, file=path
            )
