"""``speechpack.Writer``: a bundle from arrays of your own."""

import json
import math
import warnings
from array import array
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from speechpack.bundle.columns import Texts, fixed_width
from speechpack.bundle.copying import Contents, Copy
from speechpack.bundle.finishing import finish
from speechpack.bundle.guarding import check_output
from speechpack.bundle.schema import StreamInfo, check_stream_names, plain_stream
from speechpack.bundle.shards import parse_shard_size
from speechpack.bundle.spool import Spool
from speechpack.core.errors import BundleError, Fault, UsageError, at_least, hint, some
from speechpack.core.limits import MAX_CLASSES, check_id, check_text
from speechpack.inference.reader import BundleLike, Stream, info_of, opened
from speechpack.interop.frame_rates import WHISPER_WINDOW_S, contradicting_rate
from speechpack.storage.files import PathLike
from speechpack.storage.publishing import Workspace, real_output
from speechpack.streams.kinds import KINDS

_KEYS = ("dim", "dtype", "sparse", "labels", "frame_rate", "pad", "kind")
_PLAIN_KINDS = ("features", "classes")
_TEXTS = ("transcript", "speaker", "split", "extra")
_EARLY_CHECK = 100  # frame rates are checked after so many utterances too, so that a long run fails soon
_EARLY_LENGTHS = 10  # with fewer different lengths than this, the rows may yet turn out to be padded


def _declare(name: str, declared: Mapping[str, Any] | Stream) -> StreamInfo:
    if isinstance(declared, Stream):
        return info_of(declared)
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


class Writer:
    """Writes a bundle from utterances that are added one at a time, in any order.

    Use it as a context manager. The bundle appears only if the `with` block ends without an exception.

    Args:
        output: The bundle to write; with `shard_size`, a folder.
        streams: A declaration for each stream's name. `{"dim": 80}` is dense, and `{"labels": [...]}` or
            `{"sparse": True}` holds class ids. `dtype`, `frame_rate`, `pad` and `kind` are optional. A `Stream` of
            another bundle serves too. A `frame_rate` that the utterances' durations contradict is refused.
        inputs: The stream that RETURNN calls `data`. The default is the base's, or else the first.
        base: A bundle to copy, with these streams added. Every utterance of it must then be added.
        shard_size: Write a folder of shards of about this size, such as `"2GB"`.
        force: Replace what is at `output`.
    """

    def __init__(
        self,
        output: PathLike,
        streams: Mapping[str, Any],
        *,
        inputs: str | None = None,
        base: BundleLike | None = None,
        shard_size: str | int | None = None,
        force: bool = False,
    ) -> None:
        self._output, self._inputs, self._source, self._force = real_output(output), inputs, base, force
        self._shard_bytes = parse_shard_size(shard_size)
        self._streams = {name: _declare(name, declared) for name, declared in streams.items()}
        if not self._streams:
            raise UsageError("declare at least one stream")
        self._spools: dict[str, Spool] = {}

    def __enter__(self) -> "Writer":
        with ExitStack() as stack:
            self._base = None if self._source is None else stack.enter_context(opened(self._source))
            inherited = self._base.streams if self._base else {}
            if taken := inherited.keys() & self._streams.keys():
                raise UsageError(f"the base has a stream {min(taken)!r} already; choose another name")
            names = [*inherited, *self._streams]
            self._inputs = self._inputs or (self._base.inputs if self._base else names[0])
            if self._inputs not in (None, *names):
                raise UsageError(f"inputs: there is no stream {self._inputs!r}; {hint(self._inputs, names)}")
            check_stream_names(names, self._inputs)
            self._workspace = stack.enter_context(Workspace(self._output, is_folder=bool(self._shard_bytes)))
            check_output(self._output, sharded=bool(self._shard_bytes), force=self._force)
            for name, stream in self._streams.items():
                self._spools[name] = stack.enter_context(Spool(name, stream, self._workspace.folder))
            self._facts: dict[str, tuple[Any, ...]] = {}
            self._lengths = {name: array("q") for name, stream in self._streams.items() if stream.frame_rate}
            self._is_intact = True
            self._stack = stack.pop_all()
        return self

    def add(
        self,
        id: str,
        streams: Mapping[str, Any],
        *,
        transcript: str | None = None,
        speaker: str | None = None,
        split: str | None = None,
        duration: float | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add one utterance. If it is refused, others can still be added.

        Args:
            id: A name that no other utterance has.
            streams: An array for each declared stream, with time on the first axis.
            transcript: Its text. With a `base`, this and the following come from there.
            speaker: Its speaker's name.
            split: The split that it belongs to, such as `train`.
            duration: Its length in seconds. By default that follows from a stream's `frame_rate`.
            extra: Other columns, as values that JSON can hold.
        """
        if not self._spools:
            raise UsageError("a Writer works inside its `with` block")
        try:
            texts = (
                transcript,
                None if speaker is None else str(speaker),
                split,
                json.dumps(dict(extra)) if extra else None,
            )
            facts = (*(text or None for text in texts), None if duration is None else float(duration))
            check_id(id)
            for what, text in zip(_TEXTS, texts, strict=True):
                check_text(text or "", what)
            if id in self._facts:
                raise Fault("duplicate_id", "it was added already")
            if set(streams) != set(self._spools):
                raise Fault("bad_shape", f"give the streams {some(self._spools)}, not {some(streams)}")
            rows = {name: spool.conform(streams[name]) for name, spool in self._spools.items()}
        except (Fault, TypeError, ValueError) as error:
            raise UsageError(f"utterance {id!r:.80}: {error}") from error
        if self._base:
            id = self._base[id].id
            if any(fact is not None for fact in facts):
                raise UsageError(f"utterance {id!r}: a copy keeps the base's transcript and other facts")
        if len(self._facts) == _EARLY_CHECK:
            self._check_rates([name for name, lengths in self._lengths.items() if len(set(lengths)) >= _EARLY_LENGTHS])
        self._is_intact = False  # a write that fails half way spoils the spools
        for name, spool in self._spools.items():
            spool.add(rows[name])
        for name, lengths in self._lengths.items():
            lengths.append(len(rows[name]))
        self._facts[id], self._is_intact = facts, True

    def _check_rates(self, names: list[str]) -> None:
        """Refuse a frame rate that the durations of the utterances so far contradict."""
        windows_s = [WHISPER_WINDOW_S]
        if self._base is None:
            durations = np.array([facts[-1] for facts in self._facts.values()], float)
        elif self._base.durations is None:
            return
        else:
            durations = self._base.durations[[self._base.index(id) for id in self._facts]]
            audio = (self._base.recipe or {}).get("audio", {})
            if audio.get("length"):
                windows_s.append(audio["length"] / audio["sample_rate"])
        for name in names:
            declared = self._streams[name].frame_rate
            assert declared
            if implied := contradicting_rate(np.array(self._lengths[name]), durations, declared, windows_s):
                raise UsageError(
                    f"stream {name!r}: its frame_rate is {declared:g}, but by the utterances' durations it has about "
                    f"{implied:.4g} rows a second; correct it, or leave it out if the rows do not follow time"
                )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        spools, self._spools = self._spools, {}
        with self._stack:
            if error is None:
                contents = self._contents(spools)
                copy = Copy(contents, np.arange(len(contents.tags)), self._workspace.folder / "new", self._shard_bytes)
                for stray in finish(self._workspace, [copy.as_bundle(self._output, "writer")]):
                    warnings.warn(stray.detail, stacklevel=2)

    def _contents(self, spools: Mapping[str, Spool]) -> Contents:
        if not self._is_intact:
            raise BundleError(f"{self._output} was not written, because an earlier `add` failed while it was writing")
        if not self._facts:
            raise BundleError(f"{self._output} was not written, because no utterance was added")
        if self._lengths:
            self._check_rates(list(self._lengths))
        rows = {name: spool.rows() for name, spool in spools.items()}
        if self._base is None:
            contents = Contents(fixed_width(self._facts), rows, self._inputs)
            *texts, durations = zip(*self._facts.values(), strict=True)
            contents.table = {name: Texts.of(values) for name, values in zip(_TEXTS, texts, strict=True) if any(values)}
            if any(durations):
                contents.table["duration"] = np.array(durations, float)
            return contents
        if missing := [id for id in self._base.ids if id not in self._facts]:
            raise BundleError(
                f"{self._output} was not written: {len(missing)} utterances were not added ({some(missing)})"
            )
        arrival = {id: number for number, id in enumerate(self._facts)}
        order = np.array([arrival[id] for id in self._base.ids])
        contents = Contents.of(self._base)
        contents.rows |= {name: added.take(order) for name, added in rows.items()}
        contents.inputs, contents.train_moments = self._inputs, self._base.train_moments()
        return contents
