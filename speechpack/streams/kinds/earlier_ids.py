"""Finds texts in streams that were made with the same settings, so that they need not be cleaned and split again."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
import xxhash
from zlib_ng.zlib_ng import crc32

from speechpack.bundle.files import BundleFile
from speechpack.bundle.schema import CRC
from speechpack.core.arrays import Array, boundaries, steps_within
from speechpack.core.columns import Texts
from speechpack.core.errors import BundleError, Fault
from speechpack.text.tokenizer import Vocabulary


def keys_of(texts: Iterable[bytes], languages: Iterable[str | Fault]) -> Array:
    """A digest of each text in its language. One without a language has an empty key, which matches none."""
    pairs = zip(texts, languages, strict=False)
    joined = (None if isinstance(language, Fault) else text + b"\0" + language.encode() for text, language in pairs)
    return np.fromiter((xxhash.xxh3_128_digest(own) if own else b"" for own in joined), "S16")


class EarlierIds:
    """The ids that one stream has for some wanted texts. They are in its own table, whose symbols alone count."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = name, vocabulary
        self._dtype = np.min_scalar_type(len(vocabulary.symbols))
        self._is_used = np.zeros(len(vocabulary.symbols), bool)
        self._found: list[tuple[Array, Texts]] = []

    def take_from(self, file: BundleFile, keys: Array, wanted: Array, order: Array, is_found: Array) -> None:
        """``keys`` are those of the file's texts. ``order`` sorts the ``wanted`` ones, and ``is_found`` marks them."""
        with suppress(BundleError):
            ids, usable = self._read(file.opened())
            own, firsts = np.unique(keys[usable], return_index=True)
            starts, stops = (np.searchsorted(wanted, own, side, order) for side in ("left", "right"))
            counts = np.where(own == b"", 0, stops - starts)
            positions = order[starts.repeat(counts) + steps_within(counts)]
            indices, is_new = usable[firsts].repeat(counts), ~is_found[positions]
            in_order = np.argsort(positions[is_new])
            positions, taken = positions[is_new][in_order], ids.take(indices[is_new][in_order])
            is_found[positions], self._is_used[taken.data.view(self._dtype)] = True, True
            self._found.append((positions, taken))

    def _read(self, file: BundleFile) -> tuple[Texts, Array]:
        """All of a file's ids, and the utterances whose ids are undamaged and have no unknown symbol."""
        extents, crcs = file.extents(self._name, np.array([0, len(file) - 1])), file.read_column(f"{CRC}/{self._name}")
        if extents is None or not isinstance(crcs, np.ndarray):
            raise BundleError(f"{file.hdf} does not hold the rows")
        ids = file.hdf.read_bytes(0, extents[0].item(0), extents[1].item(-1)).view(file.streams[self._name].dtype)
        bounds, view = boundaries(file.lengths[self._name]), ids.data
        pieces = (view[start:stop] for start, stop in pairwise(bounds.tolist()))
        is_whole = np.fromiter(map(crc32, pieces), np.uint32) == crcs
        unknown = np.flatnonzero(ids == self._vocabulary.special.get("unknown", -1))
        is_whole[np.searchsorted(bounds, unknown, "right") - 1] = False
        small = Texts(ids.astype(self._dtype).view(np.uint8), bounds[1:] * self._dtype.itemsize)
        return small, np.flatnonzero(is_whole)

    def symbols(self) -> list[str]:
        """Those that the found texts have, without the special ones."""
        return self._vocabulary.decode(np.flatnonzero(self._is_used))

    def translated(self, vocabulary: Vocabulary, dtype: np.dtype[np.generic]) -> Iterator[Iterable[tuple[int, bytes]]]:
        """Runs of the found texts' positions, each in order and with its ids in another table."""
        new_ids = {symbol: number for number, symbol in enumerate(vocabulary.symbols)}
        table = np.array([new_ids.get(symbol, 0) for symbol in self._vocabulary.symbols], dtype)
        while self._found:
            positions, ids = self._found.pop()
            ends = ids.ends // self._dtype.itemsize * dtype.itemsize
            new = Texts(table[ids.data.view(self._dtype)].view(np.uint8), ends)
            yield zip(map(int, positions), new.encoded(), strict=True)
