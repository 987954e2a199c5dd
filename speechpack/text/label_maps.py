"""Maps that fold one set of labels into a smaller one."""

from speechpack.core.errors import UsageError
from speechpack.storage.files import PathLike
from speechpack.storage.textfiles import filled_lines


def _folding(groups: dict[str, str]) -> dict[str, str]:
    return {old: new for new, olds in groups.items() for old in olds.split()}


# Lee and Hon (1989). The glottal stop is deleted.
_TIMIT_48 = _folding(
    {"ax": "ax-h", "er": "axr", "hh": "hv", "m": "em", "n": "nx", "ng": "eng", "uw": "ux", "": "q"}
    | {"cl": "pcl tcl kcl", "vcl": "bcl dcl gcl", "sil": "h# pau"}
)
_48_TO_39 = _folding({"aa": "ao", "ah": "ax", "ih": "ix", "l": "el", "n": "en", "sh": "zh", "sil": "cl vcl epi"})
BUILT_IN = {
    "timit48": _TIMIT_48,
    "timit39": _48_TO_39 | {old: _48_TO_39.get(new, new) for old, new in _TIMIT_48.items()},
}


def read_label_map(source: PathLike) -> dict[str, str]:
    """Read a built-in map or a file. A line maps its first word to its last; a word alone on a line is deleted.

    >>> read_label_map("timit39")["ax-h"]
    'ah'
    """
    if str(source) in BUILT_IN:
        return dict(BUILT_IN[str(source)])
    pairs: dict[str, str] = {}
    for number, line in filled_lines(source):
        old, *rest = line.split()
        new = rest[-1] if rest else ""
        if pairs.setdefault(old, new) != new:
            raise UsageError(f"{source}:{number}: {old!r} is mapped twice; keep one of the lines")
    if not pairs:
        raise UsageError(f"{source} maps no labels; write a label and its new name on each line")
    return pairs
