"""Checks that two bundles from different systems have the same ids, texts, sources and values."""

import sys

import numpy as np

import speechpack

with speechpack.open(sys.argv[1]) as first, speechpack.open(sys.argv[2]) as second:
    assert first.ids == second.ids and first.streams == second.streams
    assert speechpack.inspect(second, verify=True)["ok"]
    for ours, theirs in zip(first, second, strict=True):
        sources = [speechpack.inspect(bundle, id=ours.id)["utterance"]["source"] for bundle in (first, second)]
        assert ours.transcript == theirs.transcript and sources[0] == sources[1]
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name])
