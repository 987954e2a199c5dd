"""A list of ids and texts: separated by tabs, colons, commas or the like, or in a workbook."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from speechpack.core.errors import CorpusError, SpeechpackError, some, with_remedies
from speechpack.corpus.checks import SPEAKER_FILE_NAME, TRANSCRIPT_FILE_NAME
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.layouts import sidecar, stm, timed
from speechpack.corpus.lists.columns import by_names
from speechpack.corpus.lists.delimited import sniff
from speechpack.corpus.lists.tables import WORKBOOK, is_workbook, names_audio, read_table, read_workbook, sheets
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.paths import basename, clean_path, dirname, without_audio_suffix

_WORD, _DIGEST = re.compile(r"[^\W\d]"), re.compile(r"[0-9a-f]{32,}")


def find(corpus: Corpus) -> list[str]:
    if corpus.given:
        return [] if corpus.is_json(corpus.given) or stm.find(corpus) or timed.find(corpus) else [corpus.given]
    found = {path: sniffed.matches for path in corpus.lists if (sniffed := sniff(corpus, path))}
    well_named = [path for path in found if TRANSCRIPT_FILE_NAME.search(basename(path))]
    with_words = {path for path in found if found[path] and _holds_words(corpus, path)}
    lists = [path for path in well_named if path in with_words]
    # Beside a transcript for each recording, a list's name must show that it holds transcripts.
    if not lists and not sidecar.find(corpus) and not timed.find(corpus):
        lists = [path for path in found if path in with_words and 2 * found[path] >= len(corpus.sample(path))]
        lists = lists or _workbooks(corpus) or [path for path in well_named if found[path] or corpus.tree.audio]
    names = set(map(basename, lists))
    if others := sorted(corpus.name(path) for path in found.keys() - set(lists) if basename(path) in names):
        corpus.note(f"not read, since none of their audio is there: {some(others)}")
    return distinct_lists(corpus, lists)


def _workbooks(corpus: Corpus) -> list[str]:
    """Those that can be read, and that name audio. The check of the reading reports the others."""
    found = []
    for path in corpus.named(WORKBOOK):
        with suppress(SpeechpackError):
            if any(names_audio(corpus, rows) for rows in corpus.once(sheets, path).values()):
                found.append(path)
    return found


def _holds_words(corpus: Corpus, path: str) -> bool:
    """Whether a list holds text. Lists of checksums, durations and speakers also name the audio, but do not."""
    lines = corpus.sample(path)[-20:]
    cells = ([cell for cell in re.split(r'[\s|;,:"*]+', line) if not corpus.tree.knows(cell)] for line in lines)
    with_words = sum(any(_WORD.search(cell) and not _DIGEST.fullmatch(cell) for cell in row) for row in cells)
    return 2 * with_words > len(lines) and not SPEAKER_FILE_NAME.search(basename(path))


def distinct_lists(corpus: Corpus, lists: list[str]) -> list[str]:
    """Return the lists that make up the corpus. If two in one folder name the same audio, the user must choose one."""
    lists = [path for path in lists if not path.endswith(".cleaned")] or lists
    owners: dict[tuple[str, str], str] = {}
    sizes: dict[str, int] = {}
    for path in lists:
        cells = (re.split(r"[\t|;,: ]", line.strip('" '))[0] for line in corpus.sample(path))
        names = {without_audio_suffix(clean_path(cell)) for cell in cells if corpus.tree.knows(cell)}
        sizes[path] = len(names)
        for other, shared in Counter(owners.setdefault((dirname(path), name), path) for name in names).items():
            if other != path and 2 * shared > min(sizes[other], sizes[path]) and not _cuts_segments(corpus, path):
                raise same_audio(corpus, other, path)
    return lists


def same_audio(corpus: Corpus, first: str, second: str) -> CorpusError:
    problem = f"{corpus.name(first)} and {corpus.name(second)} list the same audio; choose one with --prompts"
    return with_remedies(CorpusError(f"{corpus.root}: {problem}"), ["--prompts", first], ["--prompts", second])


def _cuts_segments(corpus: Corpus, path: str) -> bool:
    """Lists of segments may well share their recordings, as a train and a test list do."""
    names = re.split(r"[\t|;,]", "".join(corpus.sample(path)[:1]))
    return "start" in by_names(names, {}, has_chosen_text=False) and bool(split_named(basename(path)))


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    if not corpus.given and not TRANSCRIPT_FILE_NAME.search(basename(path)):
        corpus.note(f"the transcripts are from {corpus.name(path)} (--prompts names another list)")
    return read_workbook(corpus, path) if is_workbook(path) else read_table(corpus, path)
