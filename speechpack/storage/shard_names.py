"""Sets of numbered shards, and the gaps that their names show."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from speechpack.storage.paths import basename

_MOST_SHARDS = 100_000
SHARD_NAME = re.compile(r".*\.(parquet|arrow|tar|tgz|zip)[.\w]*")
_NUMBERINGS = (  # the first that fits a shard's name finds its number
    re.compile(r"(?P<number>\d+)[-_]?of[-_]?(?P<count>\d+)(?!.*/)"),
    re.compile(r"(?:^|/|\bpart-)(?P<number>0\d{3,})(?=[-_][^/]*$)"),
    re.compile(r"(?P<number>\d+)\.[a-z][a-z.2]*$"),
)
_NOT_A_COUNT = re.compile(r"(?i:speaker|spk|actor|(19|20)\d\d([-_]\d\d)?)[-_]?$")  # a person's number, or a date
_DIGEST = re.compile(r"-[0-9a-f]{8}[-0-9a-f]{8,}(?=[-.])")
_COPY_NUMBER = re.compile(r" ?\(\d+\)(?=\.[^/]*$)")  # as a browser names a second download


class _Series(NamedTuple):
    """What the names of one set of shards share: all but their number, and a digest."""

    before: str
    after: str
    stated: int | None
    """Their count."""


def _by_series(files: Iterable[str]) -> dict[_Series, dict[str, str]]:
    """The files of each set, by their numbers as written."""
    found = defaultdict[_Series, dict[str, str]](dict)
    for file in filter(SHARD_NAME.fullmatch, sorted(files)):
        name = _COPY_NUMBER.sub("", file)
        if match := next(filter(None, (numbering.search(name) for numbering in _NUMBERINGS)), None):
            (start, stop), count = match.span("number"), match.groupdict().get("count")
            series = _Series(name[:start], _DIGEST.sub("-*", name[stop:]), int(count) if count else None)
            found[series][match["number"]] = file
    return found


def missing_shards(
    files: Collection[str], exists: Callable[[str], bool], unfinished: Iterable[str]
) -> Iterator[tuple[str, list[str]]]:
    """For each numbered set with gaps, one of its files and those that it lacks.

    >>> files = ["a-001-of-002.arrow", "b-000.tar", "b-002.tar", "c2019.tar", "c2023.tar"]
    >>> list(missing_shards(files, files.__contains__, ["b-003.tar"]))
    [('a-001-of-002.arrow', ['a-000-of-002.arrow']), ('b-000.tar', ['b-001.tar', 'b-003.tar'])]
    """
    sets = _by_series(files)
    begun = _by_series(unfinished) if sets else {}
    held = [int(number) for series, members in sets.items() if not series.stated for number in members]
    of_all = set(held) if len(set(held)) == len(held) else set()  # one count may run through train and test
    for series, members in sets.items():
        numbers, lowest = set(map(int, members)), min(members, key=int)
        last = max([*numbers, *map(int, begun.get(series, ()))])
        is_counted = lowest.startswith("0") and not _NOT_A_COUNT.search(basename(series.before))
        is_counted |= "shard" in basename(series.before)
        if series.stated:
            expected = range(first := int(series.stated in numbers), first + series.stated)
        elif len(held) > 1 and is_counted:
            expected = range(int(min(held) == 1 or int(lowest) == 1), last + 1)
        else:
            expected = range(int(lowest), last + 1 if is_counted else 0)
        lacking = (
            number
            for number in expected[:_MOST_SHARDS]
            if number not in (numbers if series.stated else of_all or numbers)
        )
        width = len(lowest) * lowest.startswith("0")
        names = (f"{series.before}{str(number).zfill(width)}{series.after}" for number in lacking)
        if missing := [own for own in names if not exists(own)]:  # one without rows is not among the files
            yield members[lowest], missing


def states_count(name: str) -> bool:
    return bool(_NUMBERINGS[0].search(name))
