"""Draws the held-out parts. Test takes groups from one end of the hash order, and dev from the other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from speechpack.bundle.groups import Groups
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError
from speechpack.core.sizes import Size

TRAIN, TEST, DEV, LEFT_OUT, FREE = 0, 1, 2, -1, -2
NAMES = {TRAIN: "train", TEST: "test", DEV: "dev"}
_TIES = np.array([TEST, DEV, TRAIN])
"""Of parts that are equally likely, the first is taken."""


@dataclass(frozen=True)
class PartSize:
    """The requested size of a held-out part."""

    amount: float
    weights: Array
    """What each utterance counts for: 1 or its seconds, and 0 if it is left out."""

    @property
    def share(self) -> float:
        return self.amount / float(self.weights.sum())


def targets(
    sizes: Mapping[int, Size], indices: Array, is_kept: Array, durations: Array | None, multiple: int
) -> dict[int, PartSize]:
    found, kept = {}, indices[is_kept]
    if not len(kept):
        raise SpeechpackError("no utterance is left to train on")
    for part, size in sizes.items():
        if size.unit != "seconds":
            count = size.amount if size.unit == "count" else max(1, math.floor(size.amount * len(kept) + 0.5))
            if count < multiple:
                raise SpeechpackError(
                    f"--{NAMES[part]} gives {count:g} utterances, fewer than --multiple-of {multiple}"
                )
            found[part] = PartSize(count // multiple * multiple, is_kept.astype(float))
        elif durations is None:
            raise SpeechpackError(f"--{NAMES[part]}: this file does not say how long its utterances last; give a count")
        else:
            found[part] = PartSize(size.amount, durations[indices] * is_kept)
    return found


def first_draw(
    groupings: Sequence[Groups], wanted: Mapping[int, PartSize], speakers: Array | None, multiple: int, what: str
) -> Array:
    """Each utterance's part. ``speakers`` are given to stratify, and ``what`` names the groups of ``--by``."""
    if sum(target.share for target in wanted.values()) >= 1:
        count = np.count_nonzero(next(iter(wanted.values())).weights)
        raise SpeechpackError(f"the held-out parts would take all {count} utterances and leave none to train on")
    groups = groupings[-1]
    if len(groupings) == 2:
        parts = draw_crossed(groupings[0], groups, wanted, what)
    elif speakers is not None:
        parts = draw_stratified(groups, wanted, speakers)[groups.of]
    else:
        parts = draw(groups, wanted, what or "utterances", exact=not what)[groups.of]
    if empty := [NAMES[part] for part in (TRAIN, *wanted) if part not in parts]:
        raise SpeechpackError(f"too few speakers or sentences are left for {empty[0]}; change the sizes or --by")
    before = parts.copy()
    round_down(parts, groups, list(wanted), multiple)
    if len(groupings) == 2:  # moving these utterances to train would put their speakers in two parts
        parts[parts != before] = LEFT_OUT
    return parts


def fill(
    groupings: Sequence[Groups],
    wanted: Mapping[int, PartSize],
    speakers: Array | None,
    multiple: int,
    earlier: Array,
    is_settled: Array,
    likely: Array,
) -> Array:
    """Each utterance's part, where some have an ``earlier`` one. Those that are not settled follow their groups.

    A group that is all new takes the part that is ``likely`` for most of it. The other new ones fill the held-out parts
    up to their sizes, and the rest go to train.
    """
    groups = groupings[0]
    owners = _owners(groups, earlier, is_settled)
    votes = np.array([groups.sums(likely == part) for part in _TIES])
    owners = np.where((owners == FREE) & votes.any(axis=0), _TIES[votes.argmax(axis=0)], owners)
    for part, target in wanted.items():
        sums, counts = groups.sums(target.weights), groups.sums(target.weights > 0).astype(int)
        is_held = np.where(is_settled, earlier, owners[groups.of]) == part
        lacking, count = target.amount - target.weights[is_held].sum(), int((target.weights[is_held] > 0).sum())
        free = np.flatnonzero(owners == FREE)[:: 1 if part == TEST else -1]
        taken = []
        for group in (free if speakers is None else _by_turns(free, groups, speakers, is_held)).tolist():
            if sums[group] < 2 * lacking and (sums[group] <= lacking or counts[group] > 1 or lacking % 1):
                taken.append(group)
                lacking, count = lacking - sums[group], count + counts[group]
        while taken and count % multiple:
            count -= counts[taken.pop()]
        owners[taken if count else free[:1]] = part
    parts = np.where(owners == FREE, TRAIN, owners)[groups.of]
    for sentences in groupings[1:]:
        own = _owners(sentences, earlier, is_settled)
        agreed = _owners(sentences, parts, np.ones(len(parts), bool))
        own = np.where(own != FREE, own, np.where(agreed == LEFT_OUT, TRAIN, agreed))
        parts[parts != own[sentences.of]] = LEFT_OUT
    return np.where(is_settled, earlier, np.where((earlier == FREE) | (earlier == parts), parts, LEFT_OUT))


def _owners(groups: Groups, earlier: Array, is_settled: Array) -> Array:
    """Each group's one earlier part: that of its settled utterances, else of its others. With several, LEFT_OUT."""
    owners = np.full(groups.total, FREE)
    for counts in (~is_settled, is_settled):
        has = {part: groups.sums(counts & (earlier == part)) > 0 for part in NAMES}
        for part, is_owned in has.items():
            owners[is_owned] = part
        owners[np.sum(list(has.values()), axis=0) > 1] = LEFT_OUT
    return owners


def _by_turns(free: Array, groups: Groups, speakers: Array, is_held: Array) -> Array:
    """Free groups, those first whose speaker the part has least of. A new speaker's last one stays for train."""
    speaker_of = np.zeros(groups.total, np.int64)
    speaker_of[groups.of] = speakers
    totals, turns = np.bincount(speakers), []
    held, sizes = np.bincount(speakers, is_held), np.bincount(groups.of)
    for group in free.tolist():
        speaker = speaker_of[group]
        turns.append(held[speaker] and held[speaker] / totals[speaker])
        held[speaker] += sizes[group]
        turns[-1] = np.inf if held[speaker] >= totals[speaker] else turns[-1]
    return np.asarray(free[np.argsort(turns, kind="stable")][: np.isfinite(turns).sum()])


def _free(owners: Array, part: int) -> Array:
    """The groups that train still has, in the order in which this part takes them."""
    return np.flatnonzero(owners == TRAIN)[:: 1 if part == TEST else -1]


def _take(sums: Array, amount: float, spare: int, *, exact: bool) -> Array:
    """Choose groups in order, to get close to ``amount``. Takes at least one, but leaves ``spare`` groups."""
    most = len(sums) - spare
    if most < 1:
        return np.arange(0)
    reached = np.cumsum(sums[:most])
    count = int(np.searchsorted(reached, amount, side="right"))
    lacking = amount - (reached[count - 1] if count else 0)
    taken = list(range(count))
    if exact:  # skip groups that would overshoot
        for group in range(count, len(sums)):
            if lacking < 1 or len(taken) == most:
                break
            if sums[group] <= lacking:
                taken.append(group)
                lacking -= sums[group]
    elif count < most and sums[count] < 2 * lacking:
        taken.append(count)
    return np.array(taken or [0])


def draw(groups: Groups, wanted: Mapping[int, PartSize], what: str, *, exact: bool = False) -> Array:
    """The part of each group."""
    if groups.total <= len(wanted):
        raise SpeechpackError(
            f"{len(wanted) + 1} parts need as many {what}, and there {'is' if groups.total == 1 else 'are'} only "
            f"{groups.total} (those that share sound count once); ask for fewer parts, or group by something else"
        )
    owners = np.full(groups.total, TRAIN)
    for number, (part, target) in enumerate(wanted.items()):
        free, is_count = _free(owners, part), bool((target.weights == 1).all())
        sums, spare = groups.sums(target.weights)[free], len(wanted) - number
        # A group much larger than the part stays in train, if other groups can fill the part.
        if not exact and sums[fits := sums <= 2 * target.amount].sum() >= target.amount / 2 and not fits.all():
            free, sums, spare = free[fits], sums[fits], max(0, spare - int((~fits).sum()))
        taken = _take(sums, target.amount, spare, exact=exact and is_count)
        owners[free[taken]] = part
    return owners


def draw_stratified(groups: Groups, wanted: Mapping[int, PartSize], speakers: Array) -> Array:
    """Each part gets one group of every speaker, and then more in proportion to the speaker's size."""
    speaker_of = np.zeros(groups.total, np.int64)
    speaker_of[groups.of] = speakers
    owners = np.full(groups.total, TRAIN)
    for part, target in wanted.items():
        free = _free(owners, part)
        _, inverse, totals = np.unique(speaker_of[free], return_inverse=True, return_counts=True)
        by_speaker = np.argsort(inverse, kind="stable")
        ranks = np.empty(len(free), np.int64)
        ranks[by_speaker] = np.arange(len(free)) - np.repeat(np.cumsum(totals) - totals, totals)
        can_go = ranks < totals[inverse] - 1  # train keeps one of each speaker
        turns = np.where(ranks == 0, 0, (ranks + 0.5) / totals[inverse])[can_go]
        free, firsts = free[can_go][np.argsort(turns, kind="stable")], int((turns == 0).sum())
        sums = groups.sums(target.weights)[free]
        taken = _take(sums, target.amount, 0, exact=False)
        if not firsts or len(taken) < firsts:
            raise SpeechpackError(
                f"--stratify needs two utterances of a speaker, and room in --{NAMES[part]} for each of {firsts} "
                "speakers; raise its size"
            )
        owners[free[taken]] = part
    return owners


def draw_crossed(speakers: Groups, sentences: Groups, wanted: Mapping[int, PartSize], what: str) -> Array:
    """Assign utterances to parts so that no speaker or sentence is in two parts. Conflicting ones are left out.

    Where speakers read the same sentences, a part that has a share s of the speakers and of the sentences gets
    only s² of the utterances, so it takes more speakers than its size alone would need.
    """
    pairs = np.unique(sentences.of * speakers.total + speakers.of)
    common = float((np.bincount(pairs // speakers.total)[sentences.of] > 1).mean())
    widened = {
        part: PartSize(target.amount / (1 - common + common * math.sqrt(target.share)), target.weights)
        for part, target in wanted.items()
    }
    parts = draw(speakers, widened, what)[speakers.of]
    held = {part: np.bincount(sentences.of, parts == part, sentences.total) > 0 for part in (TRAIN, *wanted)}
    is_disputed = np.sum(list(held.values()), axis=0) > 1
    owners = np.full(sentences.total, TRAIN)
    for number, (part, target) in enumerate(wanted.items()):
        sums = sentences.sums(target.weights * (parts == part))
        owners[held[part] & ~is_disputed] = part
        free = _free(np.where(held[part] & is_disputed, owners, part), part)
        if (lacking := target.amount - sums[owners == part].sum()) > 0:
            spare = 0 if (held[TRAIN] & ~is_disputed).any() else max(len(wanted) - number, len(free) // 3)
            owners[free[_take(sums[free], lacking, spare, exact=False)]] = part
    for part in wanted:  # a sentence that train's speakers never read is of no use to it
        owners[(owners == TRAIN) & ~held[TRAIN] & held[part]] = part
    return np.where(owners[sentences.of] == parts, parts, LEFT_OUT)


def round_down(parts: Array, groups: Groups, held_out: Sequence[int], multiple: int) -> None:
    """Move as few utterances as possible to train, in whole groups, so that each held-out size is a multiple."""
    for part in held_out:
        sizes = np.bincount(groups.of[parts == part], minlength=groups.total)
        excess = int(sizes.sum()) % multiple
        ways: dict[int, tuple[int, tuple[int, ...]]] = {0: (0, ())}  # by remainder: a size, and its groups
        for group in np.flatnonzero(sizes)[:: -1 if part == TEST else 1].tolist():
            if ways.get(excess, (-1,))[0] == excess:
                break
            for size, chosen in list(ways.values()):
                size += int(sizes[group])
                if size < ways.get(size % multiple, (math.inf,))[0]:
                    ways[size % multiple] = size, (*chosen, group)
        if ways[excess][0] == sizes.sum():
            raise SpeechpackError(
                f"no whole groups of {NAMES[part]} ({sizes.sum()} utterances) make a multiple of {multiple}; "
                "change --multiple-of, the size or the seed"
            )
        parts[(parts == part) & np.isin(groups.of, ways[excess][1])] = TRAIN
