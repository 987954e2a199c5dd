"""Enters in the ledger what a corpus's archives may be hiding."""

from collections.abc import Sequence

from speechpack.core.errors import Fault, some
from speechpack.core.ledger import WHOLE_CORPUS, Ledger
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.tree import basename, dirname


def _lost_rows(corpus: Corpus, path: str, problem: str) -> ListedUtterance:
    """One entry that stands for the utterances of a damaged file, whose number is not known."""
    return ListedUtterance("", Fault("damaged_container", problem), file=corpus.name(path))


def report_damage(corpus: Corpus, lists: Sequence[str], ledger: Ledger) -> list[ListedUtterance]:
    """Warn of each damaged archive, and return an entry for each place where utterances were lost unseen."""
    lost = []
    for path, index in corpus.archives.indexes.items():
        for remark in index.remarks:
            ledger.warn(WHOLE_CORPUS, "odd_members", f"{corpus.name(path)}: {remark}")
        if not index.problems:
            continue
        problem = "; ".join(index.problems)
        ledger.warn(WHOLE_CORPUS, "damaged_container", f"{corpus.name(path)}: {problem}")
        has_list_above = any(path.startswith(f"{dirname(name)}/") and not path.startswith(name) for name in lists)
        if not has_list_above and path not in corpus.explained:
            lost.append(_lost_rows(corpus, path, problem))
    if corpus.damaged and corpus.archives.indexes:
        reported = {utterance.file for utterance in corpus.listed}
        problem = "the file is missing, cut short or damaged, so none of its rows are read; fetch it again"
        unseen = (path for path in sorted(corpus.damaged) if corpus.name(path) not in reported)
        lost += [_lost_rows(corpus, path, problem) for path in unseen]
    return lost


def report_closed_archives(corpus: Corpus, ledger: Ledger) -> None:
    """An archive beside audio that is unpacked is usually its download, if it is named like one of its folders."""
    closed = [corpus.name(path) for path in corpus.closed_archives if path not in corpus.explained]
    if not closed:
        return
    what = f"{some(closed, 3)} lie beside other audio, and were not read"
    folders = {basename(corpus.tree.root), *map(basename, corpus.tree.audio_folders)}
    are_unpacked = all(ARCHIVE_NAME.sub("", basename(name)) in folders for name in closed)
    if not are_unpacked or any(not u.transcript or isinstance(u.audio, Fault) for u in corpus.listed):
        advice = "if they hold more of the corpus, unpack them too. For shards, --layout webdataset reads them"
        ledger.warn(WHOLE_CORPUS, "unread_archives", f"{what}; {advice}")
    else:
        corpus.note(what)
