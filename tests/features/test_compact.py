"""The codec of `store: compact`, in the kernel and in numpy."""

import numpy as np
import pytest
from helpers import needs_kernel
from hypothesis import given, settings
from hypothesis import strategies as st

from speechpack import kernel
from speechpack.features import compact


def by_each_engine(action, *arguments):
    results = []
    for engine in (kernel.choices()[0], kernel.NUMPY):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(kernel.VARIABLE, engine)
            try:
                results.append(action(*arguments))
            except ValueError:
                results.append(None)
    return results


def random_levels(count, width, bits, seed):
    levels = np.random.default_rng(seed).integers(-(1 << bits), (1 << bits) + 1, (count, width), np.intc)
    levels *= np.random.default_rng(seed).random((count, width)) < (0.02, 1)[seed % 2]
    return levels.astype(np.intc)  # on Windows, they came as `long`


LEVELS = st.builds(random_levels, st.integers(1, 50), st.integers(1, 90), st.integers(0, 23), st.integers(0, 99))


def test_a_block_is_as_the_manual_specifies(either_engine):
    # The errors are 3 and -2, then 1 and 1 - (5 * 4 + 6 * 1 - 3 * 3 + 4) // 8 = -1. So the codes are 6, 3, 2 and 1.
    data, sizes = compact.encode(np.array([[3, 1], [4, 1]], np.intc))
    assert data.tolist() == [2, 0, 0b1110, 0b10100110] and sizes.tolist() == [4]


@needs_kernel
@given(LEVELS)
def test_both_engines_write_the_same_bytes_and_read_the_levels_back(levels):
    (data, sizes), (other_data, other_sizes) = by_each_engine(compact.encode, levels)
    assert np.array_equal(data, other_data) and np.array_equal(sizes, other_sizes)
    assert all(np.array_equal(own, levels) for own in by_each_engine(compact.decode, data, sizes, *levels.shape))


@needs_kernel
@settings(max_examples=200)
@given(LEVELS, st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 7)), min_size=1, max_size=3))
def test_both_engines_make_the_same_of_damaged_bytes(levels, flips):
    data, sizes = compact.encode(levels)
    for place, bit in flips:
        data[int(place * len(data))] ^= 1 << bit
    ours, theirs = by_each_engine(compact.decode, data, sizes, *levels.shape)
    assert (ours is None and theirs is None) or np.array_equal(ours, theirs)
