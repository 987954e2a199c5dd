"""What a corpus has lost with damaged or missing files, and how many utterances that probably was."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from speechpack.core.errors import Fault, some
from speechpack.core.ledger import CUT_OFF, WHOLE_CORPUS, Ledger
from speechpack.core.split_names import is_subdivision, split_named
from speechpack.corpus.files import Corpus
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.archive_index import why_not_an_archive
from speechpack.storage.archives import ARCHIVE_NAME
from speechpack.storage.paths import basename, dirname, parents
from speechpack.storage.shard_names import SHARD_NAME, missing_shards, states_count

_DAMAGED = "damaged_container"


_UNFINISHED = re.compile(r"(.+?)(\.(part|partial|crdownload|download|incomplete|aria2|tmp|\d)|[?@]download=true.*)")


class Loss(NamedTuple):
    """Utterances that no entry of the ledger stands for."""

    reason: str
    split: str | None
    utterances: float
    files: Sequence[str] = ()
    """Those that are missing."""


def _lost_rows(corpus: Corpus, path: str, problem: str) -> ListedUtterance:
    """One entry that stands for the utterances of a damaged file, whose number is not known."""
    return ListedUtterance("", Fault(_DAMAGED, problem), file=corpus.name(path))


def report_damage(corpus: Corpus, lists: Sequence[str], ledger: Ledger) -> list[ListedUtterance]:
    """Warn of each damaged archive, and return an entry for each place where utterances were lost unseen."""
    lost = []
    for path, index in corpus.archives.indexes.items():
        for remark in index.remarks:
            ledger.warn(WHOLE_CORPUS, "odd_members", f"{corpus.name(path)}: {remark}")
        if not index.problems:
            continue
        problem = "; ".join(index.problems)
        ledger.warn(WHOLE_CORPUS, _DAMAGED, f"{corpus.name(path)}: {problem}")
        has_list_above = any(path.startswith(f"{dirname(name)}/") and not path.startswith(name) for name in lists)
        if not has_list_above and path not in corpus.explained:
            lost.append(_lost_rows(corpus, path, problem))
    if corpus.damaged and corpus.archives.indexes:
        reported = {utterance.file for utterance in corpus.listed}
        problem = "the file is missing, cut short or damaged, so none of its rows are read; fetch it again"
        unseen = (path for path in sorted(corpus.damaged) if corpus.name(path) not in reported)
        lost += [_lost_rows(corpus, path, problem) for path in unseen]
    return lost


def estimate_losses(corpus: Corpus, utterances: Sequence[ListedUtterance], ledger: Ledger) -> list[Loss]:
    """A lost shard is taken to be as large as the others of its split. This also warns of the missing ones."""
    archives_inside = map(corpus.name, corpus.archives.indexes)
    volumes = {*corpus.tree.volumes, *(name for name in archives_inside if is_subdivision(ARCHIVE_NAME.sub("", name)))}
    files = {top if (top := own.file.partition("/")[0]) in volumes else own.file: own.split for own in utterances}
    damaged = [own for own in utterances if isinstance(own.audio, Fault) and own.audio.reason == _DAMAGED]
    missing = [] if corpus.given else list(missing_shards(files, partial(_is_there, corpus), _unfinished(corpus)))
    named = {name for _, names in missing for name in names}
    begun = (name for name in _unfinished(corpus) if SHARD_NAME.fullmatch(name) and not _is_there(corpus, name))
    lone = [name for name in begun if name not in named and not corpus.given]  # no shard of their set is whole
    counted = missing_shards(list(filter(states_count, lone)), partial(_is_there, corpus), ())
    missing += [*((name, [name]) for name in lone), *counted]
    if not damaged and not missing:
        return []
    archives = {corpus.name(path): index for path, index in corpus.archives.indexes.items()}
    read = Counter(_container(corpus, own) for own in utterances if not isinstance(own.audio, Fault))
    whole = read.keys() - {own.file for own in damaged}

    def usual_size(file: str) -> float | None:
        alike = [name for name in whole if (name in archives) == (file in archives)]
        alike = [name for name in alike if files.get(name) == files.get(file)] or alike
        return fmean(read[name] for name in alike) if alike else None

    losses = []
    for own in damaged:
        if own.file in archives and (share := archives[own.file].lost_share) is not None:
            held = read[own.file] / (1 - share)
        elif (usual := usual_size(own.file)) is not None:
            held = usual
        else:  # where a lone file is cut is anyone's guess, and its lost list leaves its audio unlisted
            held = max(2 * read[own.file], read[own.file] + len(ledger.unlisted))
        losses.append(Loss(_DAMAGED, own.split, max(held - read[own.file] - 1, 0)))
    for present, names in missing:
        held = len(names) * (usual_size(present) or read[present] or read.total() / max(len(read), 1))
        what = f"shards are missing, or their downloads are unfinished or misnamed ({len(names)}: {some(names, 3)})"
        ledger.warn(WHOLE_CORPUS, "missing_shards", f"{what}, with about {held:.0f} utterances; fetch them")
        losses.append(Loss("missing_shards", files.get(present, split_named(present)), held, names))
    return losses


def emptied_lists(corpus: Corpus, lists: Sequence[str], ledger: Ledger) -> Iterator[Loss]:
    """A list that is named like those that were read, and was not fetched, held the unlisted audio below its folder."""
    names, suffixes = set(map(basename, lists)), {os.path.splitext(path)[1] for path in lists}
    for path in corpus.lists if ledger.unlisted and not corpus.given else ():
        is_named_alike = basename(path) in names or (
            split_named(basename(path)) and os.path.splitext(path)[1] in suffixes
        )
        lines = corpus.sample(path) if is_named_alike and path not in lists else None
        if lines is not None and ((why := why_not_an_archive("".join(lines[:1]).encode())) or len(lines) == 1):
            yield from _unlisted_below(corpus.name(path), why or "it is no list; fetch it again", ledger)


def cut_lists(corpus: Corpus, utterances: Sequence[ListedUtterance], ledger: Ledger) -> Iterator[Loss]:
    """A list that ends within a broken line was cut short, and held the unlisted audio below its folder."""
    for file, last in {own.file: own for own in utterances}.items() if ledger.unlisted else ():
        is_broken = isinstance(last.audio, Fault) and last.audio.reason == "malformed_line"
        is_broken |= "\0" in (last.transcript or "") or CUT_OFF in last.doubts
        path = corpus.given or f"{corpus.root}/{file}"
        if is_broken and corpus.archives.is_file(path) and corpus.file(path).ends_within_a_line():
            yield from _unlisted_below(file, "it ends in a broken line; mend it, or fetch it again", ledger)


def _unlisted_below(file: str, why: str, ledger: Ledger) -> Iterator[Loss]:
    if count := sum(f"/{audio}".startswith(f"{dirname(f'/{file}')}/") for audio in ledger.unlisted):
        ledger.warn(WHOLE_CORPUS, _DAMAGED, f"{count} recordings have no row in {file}: {why}")
        yield Loss(_DAMAGED, split_named(file), count)


def _container(corpus: Corpus, utterance: ListedUtterance) -> str:
    """The archive that holds an utterance's audio, or else the file that lists it."""
    archives = (path for path in parents(utterance.path) if path in corpus.archives.indexes)
    return corpus.name(archive) if corpus.archives.indexes and (archive := next(archives, None)) else utterance.file


def _is_there(corpus: Corpus, name: str) -> bool:
    return corpus.archives.is_file(f"{corpus.root}/{name}")


def _unfinished(corpus: Corpus) -> Iterator[str]:
    """The names that unfinished downloads would have had."""
    return (corpus.name(match[1]) for match in map(_UNFINISHED.fullmatch, corpus.other_files) if match)
