"""The runs of lines that have slipped, among clips that say one another's transcripts."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

_LEAST_SHIFTED = 3
_MAX_GAP = 4  # clips inside a run whose owners were not found


def shifted_runs(owners: Mapping[int, int], unowned: Collection[int]) -> Iterator[list[int]]:
    """Each run's clips, from one end to the other.

    Where the list had the bundle's order, a run takes in the ``unowned`` clips within it and at its ends: those that
    seem wrong, but whose owners were not found.
    """
    left = {index: owner for index, owner in owners.items() if owners.get(owner) != index}  # a swap is no shift
    for step in (1, -1):
        slipped = np.array(sorted(index for index, owner in left.items() if owner == index + step), int)
        for group in np.split(slipped, np.flatnonzero(np.diff(slipped) > _MAX_GAP + 1) + 1):
            if len(group) >= _LEAST_SHIFTED - 1:
                first, last = int(group[0]), int(group[-1])
                while first - 1 in unowned:
                    first -= 1
                while last + 1 in unowned:
                    last += 1
                inside = (index for index in range(first, last + 1) if index in unowned or index in left)
                run = sorted({*inside, *(group + step).tolist()})
                for index in run:
                    left.pop(index, None)
                yield run
    yield from _chains(left)


def _chains(owners: Mapping[int, int]) -> Iterator[list[int]]:
    """The chains in which each clip says the next one's transcript, from one end to the other."""
    sayers = {owner: index for index, owner in sorted(owners.items(), key=lambda pair: -abs(pair[0] - pair[1]))}
    following = {index: owner for owner, index in sayers.items()}
    for first in sorted(following, key=lambda index: (index in sayers, index)):  # the rings come last
        chain = [first]
        while chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        if chain[-1] == first:
            chain = sorted(set(chain))
        if len(chain) > _LEAST_SHIFTED:  # three that are not neighbours may be a swap and a namesake
            yield chain if chain[0] < chain[-1] else chain[::-1]
