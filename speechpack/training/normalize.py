"""Which mean and std each stream is normalised by."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import INPUT_KEY
from speechpack.bundle.splits import is_official_selection, part_names, training_names
from speechpack.bundle.statistics import moments_of, moments_of_training
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, some
from speechpack.features.moments import Moments
from speechpack.formats.kaldi import key_for
from speechpack.formats.statistics import Scale, Scales, read_statistics
from speechpack.storage.files import PathLike

Normalize: TypeAlias = bool | PathLike | Mapping[str, Any]

_CONSTANT = 1e-6  # a std this small beside its mean is rounding noise


def resolve_scales(bundle: BundleReader, normalize: Normalize, names: list[str]) -> tuple[dict[str, Scales], list[str]]:
    """Read the statistics once, so that a sequence of batches depends on no other file.

    Returns the scales by stream, and a warning if a file has statistics that are not used.
    """
    usual = [name for name in names if bundle.streams[name].spectral or bundle.streams[name].has_gaps]
    remarks = []
    if isinstance(normalize, Mapping):
        found = {name: _given(bundle, name, choice) for name, choice in normalize.items() if choice is not False}
    elif isinstance(normalize, str | os.PathLike):
        stored = read_statistics(normalize)
        found = _from_file(bundle, normalize, stored, usual or [n for n in names if bundle.streams[n].dense])
        remarks = _passed_over(bundle, os.fspath(normalize), stored, names, list(found))
    elif isinstance(normalize, bool | np.bool_) or normalize is None:
        found = {name: _given(bundle, name, True) for name in usual if normalize}
        if normalize and not usual:
            raise UsageError(_nothing_spectral(bundle, names))
    else:
        raise UsageError("normalize takes True, a file, or a dict by stream, such as {'mel': (mean, std)}")
    checked = {
        name: {key: _checked(bundle, name, scale) for key, scale in scales.items()} for name, scales in found.items()
    }
    return checked, remarks


def _nothing_spectral(bundle: BundleReader, names: list[str]) -> str:
    choices = {name: True for name in names if bundle.streams[name].dense and not bundle.streams[name].holds_ids}
    advice = f"write normalize={choices}, or leave it out" if choices else "leave it out"
    return f"normalize=True does nothing here, since no stream of these batches ({some(names)}) is spectral; {advice}"


def _passed_over(
    bundle: BundleReader, path: str, stored: Mapping[str | None, Scales], names: list[str], applied: list[str]
) -> list[str]:
    """Warnings about the streams that a file leaves as they are. Models take sound and durations so anyway."""
    left = {name: bundle.streams[name] for name in names if name not in applied}
    unused = [
        name
        for name, stream in left.items()
        if name in stored and stream.dense and not (stream.holds_ids or stream.sound or stream.is_sequence)
    ]
    lacking = [name for name, stream in left.items() if stream.spectral and name not in stored]
    choices: dict[str, str | bool] = dict.fromkeys(applied, path)
    if lacking:
        raise UsageError(
            f"normalize: the file has no statistics for {some(lacking)}, so only {some(applied)} would be normalised; "
            f"write normalize={choices | dict.fromkeys(lacking, True)}, with False for a stream to leave as it is"
        )
    remark = (
        f"normalize: the file has statistics for {some(unused)} too, but a file alone applies to spectral streams "
        f"only; write normalize={choices | dict.fromkeys(unused, path)}, with False for a stream to leave as it is"
    )
    return [remark] if unused else []


def _given(bundle: BundleReader, name: str, choice: Any) -> Scales:
    stream = bundle.stream(name)
    if not stream.dense or stream.holds_ids:
        raise UsageError(f"normalize: stream {name!r} holds ids, which have no mean")
    if choice is True:
        moments = bundle.train_moments().get(name) or _measured_for_training(bundle, name)
        return {None: _as_batched(bundle, name, Scale(moments.mean, moments.std))}
    if isinstance(choice, str | os.PathLike):
        return _from_file(bundle, choice, read_statistics(choice), [name])[name]
    try:
        mean, std = (choice["mean"], choice["std"]) if isinstance(choice, Mapping) else choice
        return {None: Scale(np.asarray(mean, np.float64), np.asarray(std, np.float64))}
    except (TypeError, ValueError, KeyError) as error:
        raise UsageError(f"normalize: give stream {name!r} True, a file, or a pair of mean and std") from error


def _measured_for_training(bundle: BundleReader, name: str) -> Moments:
    """Parts, and selections from official splits, have those of the training utterances in their files."""
    if not any(part_names(bundle)) and not is_official_selection(bundle):
        return moments_of(bundle, name)
    if not training_names(bundle):
        raise UsageError(
            f"normalize: {bundle.name} is no training part, and has no statistics of one for stream {name!r}; "
            "write them with `speechpack stats TRAINING_PART -o FILE`, and give normalize=FILE"
        )
    return moments_of_training(bundle, name)


def _as_batched(bundle: BundleReader, name: str, scale: Scale) -> Scale:
    """Statistics describe stored values, and a batch holds int16 waveforms in -1..1."""
    unit = bundle.streams[name].full_scale
    return Scale(scale.mean / unit, scale.std / unit)


def _from_file(
    bundle: BundleReader, path: PathLike, stored: Mapping[str | None, Scales], names: list[str]
) -> dict[str, Scales]:
    found = {}
    for key, scales in stored.items():
        width = next((scale.mean.size for scale in scales.values()), 0)
        is_unnamed = key is None or (key == INPUT_KEY and key not in bundle.streams)
        fitting = [n for n in names if n == key or (is_unnamed and bundle.streams[n].width == width)]
        if len(fitting) > 1:
            raise UsageError(f"normalize: {path} fits {some(fitting)}; say which, as in {{{fitting[0]!r}: FILE}}")
        for name in fitting:
            found[name] = {owner: _as_batched(bundle, name, scale) for owner, scale in scales.items()}
    if not found:
        raise UsageError(f"normalize: {path} has no statistics with the name or width of {some(names) or 'a stream'}")
    return found


def _checked(bundle: BundleReader, name: str, scale: Scale) -> Scale:
    shape = bundle.streams[name].shape
    if not {scale.mean.size, scale.std.size} <= {1, bundle.streams[name].width}:
        raise UsageError(f"normalize: stream {name!r} has rows of {shape}, and its mean has {scale.mean.size} values")
    mean, std = (np.broadcast_to(v.reshape(shape if v.size > 1 else ()), shape) for v in scale)
    if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std >= 0).all()):
        raise UsageError(f"normalize: the mean or std of stream {name!r} is negative or not finite")
    return Scale(mean.astype(np.float32), np.where(std > _CONSTANT * np.abs(mean) + 1e-30, std, 1).astype(np.float32))


def scales_for(bundle: BundleReader, scales: Scales, utterances: Array) -> Scale:
    """The mean and std for each utterance, or one pair for all."""
    if scales.keys() == {None}:
        return Scale(scales[None].mean[None], scales[None].std[None])
    own = []
    for utterance in (bundle[index] for index in utterances.tolist()):
        speaker = utterance.speaker or ""
        keys = (speaker, key_for(speaker), utterance.id, key_for(utterance.id), None)
        if (scale := next((scales[key] for key in keys if key in scales), None)) is None:
            raise UsageError(f"normalize: the file has no statistics for {utterance.id!r} or its speaker")
        own.append(scale)
    return Scale(*map(np.stack, zip(*own, strict=True)))
