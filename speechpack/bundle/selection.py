"""The utterances of a bundle that meet a condition, and the values that a condition can name."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, option
from speechpack.core.where import NAMES, Condition
from speechpack.features.measures import MEASURES


def measure(bundle: BundleReader, name: str) -> Array | None:
    """One of the ``MEASURES`` for each utterance, if the bundle has it."""
    if name != "snr_db":
        return bundle.numbers(name)
    speech, noise = bundle.numbers("speech_db"), bundle.numbers("noise_db")
    return None if speech is None or noise is None else speech - noise


def extras_of(bundle: BundleReader) -> Iterator[dict[str, Any]]:
    """The corpus's own columns, for each utterance."""
    texts = bundle.texts("extra")
    for index in range(len(bundle)):
        try:
            yield dict(json.loads(texts[index] or "{}")) if texts else {}
        except (ValueError, TypeError, RecursionError):
            yield bundle[index].extra  # it raises the error for a damaged file


def matching(bundle: BundleReader, condition: Condition) -> Array:
    """The positions of the utterances that meet a condition. There must be some."""
    own: dict[str, Any] = {"id": bundle.ids}
    has_measures = not set(condition.names).isdisjoint(MEASURES)
    listed = {name for extra in extras_of(bundle) for name in extra} if has_measures else set()
    for name in set(condition.names) - {"id"} - listed.intersection(MEASURES):  # the corpus's own column comes first
        if name in MEASURES or name == "duration":
            values = bundle.durations if name == "duration" else measure(bundle, name)
            own |= {} if values is None else {name: values.tolist()}
        elif name in NAMES:
            own[name] = bundle.texts(name) or [None] * len(bundle)
    needs_extras = not own.keys() >= set(condition.names)
    if needs_extras:
        measured = [name for name in MEASURES if measure(bundle, name) is not None]
        known = [name for name in NAMES if name != "duration" or bundle.durations is not None]
        condition.check_names([*known, *measured, *sorted({name for extra in extras_of(bundle) for name in extra})])
    extras = extras_of(bundle) if needs_extras else ({} for _ in range(len(bundle)))
    rows = (extra | {name: values[index] for name, values in own.items()} for index, extra in enumerate(extras))
    indices = np.flatnonzero(np.fromiter(map(condition, rows), bool, len(bundle)))
    if not len(indices):
        raise SpeechpackError(f"{option('where', condition.text[:200])} is true of no utterance in {bundle.name}")
    return indices
