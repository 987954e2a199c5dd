"""The streams that a user declares, and the check of their frame rates against the utterances' durations."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speechpack.api.bundle import Stream, info_of
from speechpack.bundle.schema import StreamInfo, plain_stream
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, UsageError, at_least, hint
from speechpack.core.limits import MAX_CLASSES, check_text
from speechpack.streams.kinds import KINDS

WHISPER_WINDOW_S = 30.0

_KEYS = ("dim", "dtype", "sparse", "shape", "labels", "frame_rate", "pad", "kind")
_PLAIN_KINDS = ("features", "classes")
_ENDS_S = 0.1  # tools differ in how they frame the two ends
_ENDS_FRAMES = 2
_ROUNDING = 0.03  # of a rate, as in "49 frames a second"


def declare(name: str, declared: Mapping[str, Any] | Stream) -> StreamInfo:
    if isinstance(declared, Stream):
        return info_of(declared).stored_as("plain")
    if not isinstance(declared, Mapping):
        raise UsageError(f"stream {name!r}: declare it as a mapping, such as {{'dim': 80}} or {{'labels': [...]}}")
    if key := next((key for key in declared if key not in _KEYS), None):
        raise UsageError(f"stream {name!r}: unknown key {key!r}; {hint(key, _KEYS)}")
    labels = None if declared.get("labels") is None else [str(label) for label in declared["labels"]]
    sparse, dim = declared.get("sparse", labels is not None), declared.get("dim", len(labels or ()))
    at_least(0 if sparse else 1, **{f"the dim of stream {name!r}": dim})
    try:
        dtype = np.dtype(declared.get("dtype", "int32" if sparse else "float32"))
        known = {key: float(declared[key]) for key in ("frame_rate", "pad") if declared.get(key) is not None}
        check_text("".join(set("".join(labels or ()))), "list of labels")
    except (TypeError, ValueError, Fault) as error:
        raise UsageError(f"stream {name!r}: {error}") from error
    if (
        dtype.kind not in ("iu" if sparse else "fiu")
        or dim > MAX_CLASSES
        or (labels and (len(labels) != dim or not sparse))
    ):
        raise UsageError(f"stream {name!r}: a sparse stream has integers and a label for each id; a dense one, numbers")
    if not 0 <= known.get("frame_rate", 0) < math.inf:
        raise UsageError(f"stream {name!r}: frame_rate counts rows per second, and cannot be {known['frame_rate']}")
    if declared.get("shape"):
        return _with_codebooks(name, declared, dtype, known)
    known |= _declared_kind(name, declared.get("kind"), dtype)
    return plain_stream(dtype, () if sparse else (dim,), dim, labels=labels, **known)


def _declared_kind(name: str, kind: str | None, dtype: np.dtype[Any]) -> dict[str, Any]:
    if kind is None:
        return {}
    if kind in _PLAIN_KINDS:
        return {"kind": kind}
    if str(kind) not in KINDS:
        raise UsageError(f"stream {name!r}: unknown kind {kind!r}; {hint(kind, [*_PLAIN_KINDS, *KINDS])}")
    if "ids" in KINDS[kind].traits and dtype.kind == "f":
        raise UsageError(f"stream {name!r}: the kind {kind!r} holds ids; declare it sparse, or give an integer dtype")
    return {"kind": kind, "traits": KINDS[kind].traits}


def _with_codebooks(name: str, declared: Mapping[str, Any], dtype: np.dtype[Any], known: dict[str, Any]) -> StreamInfo:
    shape = np.ravel(declared["shape"]).tolist()
    if (
        len(shape) != 1
        or not declared.get("sparse")
        or declared.get("labels")
        or declared.get("kind") not in (None, "classes")
    ):
        example = "{'sparse': True, 'dim': 1024, 'shape': [8]}"
        raise UsageError(f"stream {name!r}: `shape` counts the codebooks of ids without labels, as in {example}")
    at_least(1, **{f"the shape of stream {name!r}": shape[0]})
    levels = declared.get("dim") or None
    return StreamInfo("classes", dtype, (shape[0],), shape[0], levels=levels, traits=frozenset({"ids"}), **known)


def contradicting_rate(lengths: Array, durations: Array, rate: float, windows_s: Sequence[float] = ()) -> float | None:
    """The rate that the durations imply, if they contradict ``rate``. A duration of NaN is unknown.

    ``windows_s`` are lengths to which audio is known to be padded or cut.

    >>> contradicting_rate(np.array([100, 250]), np.array([1.0, 2.5]), 50)
    100.0
    >>> contradicting_rate(np.array([500, 500]), np.array([1.0, 2.5]), 50)
    """
    known = np.isfinite(durations) & (durations > 0)
    lengths, durations = lengths[known], durations[known]
    allowed_s = _ENDS_S + _ENDS_FRAMES / rate + _ROUNDING * durations
    off = np.abs(lengths / rate - durations) > allowed_s
    if durations[off].sum() <= durations.sum() / 2:  # a few odd utterances say nothing about the rate
        return None
    if _differ_by_a_constant(lengths, durations, rate) or _fill_windows(lengths[off], durations[off], rate, windows_s):
        return None
    return float(lengths.sum() / durations.sum())


def _differ_by_a_constant(lengths: Array, durations: Array, rate: float) -> bool:
    """Whether short and long utterances lack, or add, the same number of rows, as with a long analysis window."""
    expected = durations * rate
    return bool(np.ptp(expected) > 5 * _ENDS_FRAMES and np.ptp(lengths - expected) <= _ENDS_FRAMES)


def _fill_windows(lengths: Array, durations: Array, rate: float, windows_s: Sequence[float]) -> bool:
    """Whether the rows were padded or cut to one length, or padded to multiples of one."""
    window = int(np.gcd.reduce(lengths))
    padded = np.ceil(durations * rate / window) * window
    if not ((lengths == window) | (lengths == padded)).all():
        return False
    if any(abs(window - seconds * rate) <= _ENDS_FRAMES for seconds in windows_s):
        return True
    # Rows that follow the durations at some other rate were not padded.
    at_other_rate = durations * lengths.sum() / durations.sum()
    return bool(np.abs(lengths - at_other_rate).max() > _ENDS_FRAMES)
