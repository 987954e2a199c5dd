"""``speechpack.mix``."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from speechpack.api.bundle import Bundle, BundleLike, reader_of, recipe_of
from speechpack.bundle.differences import recipe_conflict
from speechpack.bundle.mix import Mix, Part
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo, unite_vocabularies
from speechpack.bundle.shards import stream_difference
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, hint, some

_MAX_REPEAT = 1000
_OWN_AUDIO_KEYS = ("trim", "channel", "gate", "normalize")  # each corpus may need its own
_SYMBOL_KEYS = ("units", "pad", "start", "end", "blank", "output")


def mix(
    corpora: Mapping[str, BundleLike], *, repeat: Mapping[str, float] | None = None, same_speakers: bool | None = None
) -> Bundle:
    """Read several corpora as one bundle, whose ids are `NAME/ID`. Nothing is copied, so keep them open.

    It has the streams that all of them have, whose features must be made in the same way. Vocabularies and speakers
    are united: the first corpus keeps its class ids, and the new symbols of the others follow.

    Args:
        corpora: For each name, an open bundle, its path, or a list of these.
        repeat: How often an epoch of `batches` uses a corpus. With 0.5 it takes half, and the other half next time.
        same_speakers: Whether speakers of one name in different corpora are one person. With False, each is
            `NAME/SPEAKER`. By default they are one, with a warning.
    """
    if not isinstance(corpora, Mapping) or not corpora:
        raise UsageError("mix takes a name for each corpus, as in {'en': english, 'fr': french}")
    for name in corpora:
        if not isinstance(name, str) or not name or "/" in name or not name.isprintable():
            raise UsageError(f"mix: {name!r} cannot name a corpus; use a text without '/'")
    if not isinstance(repeat := repeat or {}, Mapping):
        raise UsageError("mix: repeat takes a number for each name, as in {'fr': 3}")
    for name, times in repeat.items():
        if name not in corpora:
            raise UsageError(f"mix: repeat names no corpus {name!r}; {hint(name, corpora)}")
        if not isinstance(times, Real) or not 0 < float(times) <= _MAX_REPEAT:
            raise UsageError(f"mix: the repeat of {name!r} must be above 0 and at most {_MAX_REPEAT}, not {times!r}")
    bundles = {name: reader_of(source) for name, source in corpora.items()}
    prefixes = {name: f"{name}/" if same_speakers is False else "" for name in bundles}
    first = next(iter(bundles.values()))
    shared = [stream for stream in first.streams if all(stream in bundle.streams for bundle in bundles.values())]
    if not shared:
        raise UsageError(f"mix: {some(bundles)} have no stream in common; prepare them with one recipe")
    _refuse_other_features(bundles, shared)
    streams, new_ids = {}, {name: dict[str, Array]() for name in bundles}
    for stream in shared:
        streams[stream], tables = _united(stream, bundles, prefixes)
        for name, table in tables.items():
            new_ids[name][stream] = table
    for remark in _remarks(bundles, shared, same_speakers):
        warnings.warn(remark, stacklevel=2)
    parts = [
        Part(name, own, float(repeat.get(name, 1)), prefixes[name], new_ids[name]) for name, own in bundles.items()
    ]
    return Bundle(Mix(parts, streams))


def _features_of(bundle: BundleReader, shared: list[str]) -> dict[str, Any] | None:
    """The part of its recipe that decides what a row means."""
    if (recipe := recipe_of(bundle)) is None:
        return None
    streams = {name: recipe["streams"].get(name) or {} for name in shared}
    for name in filter(lambda name: "symbolic" in bundle.streams[name].traits, shared):
        streams[name] = {key: value for key, value in streams[name].items() if key in _SYMBOL_KEYS}
    streams |= {name: "replaced by a Writer" for name in shared if name in bundle.replaced}
    audio = {key: value for key, value in recipe["audio"].items() if key not in _OWN_AUDIO_KEYS}
    return {"audio": audio, "streams": streams}


def _refuse_other_features(bundles: Mapping[str, BundleReader], shared: list[str]) -> None:
    known = [(name, features) for name, bundle in bundles.items() if (features := _features_of(bundle, shared))]
    for name, features in known[1:]:
        if conflict := recipe_conflict(known[0][1], features):
            raise UsageError(f"{known[0][0]!r} and {name!r} cannot be mixed: {conflict}; prepare them with one recipe")


def _united(
    stream: str, bundles: Mapping[str, BundleReader], prefixes: Mapping[str, str]
) -> tuple[StreamInfo, dict[str, Array]]:
    """A stream of the mix, and the new class ids for each corpus whose own ones differ."""
    infos = {name: bundle.streams[stream] for name, bundle in bundles.items()}
    (first_name, first), tables = next(iter(infos.items())), {}
    if any(info.model != first.model for info in infos.values()):
        raise UsageError(
            f"mix: stream {stream!r} has different subwords, which cannot be united; prepare the corpora with one "
            f"`streams.{stream}.vocabulary`"
        )
    vocabularies = {
        name: [prefixes[name] + label if info.kind == "speaker" else label for label in info.labels or ()]
        for name, info in infos.items()
    }
    has_names = all(info.sparse and not info.sound and len(info.labels or ()) == info.dim for info in infos.values())
    if has_names and any(own != first.labels for own in vocabularies.values()):
        labels, new_ids = unite_vocabularies(vocabularies.values())
        tables = {name: np.array(own, np.int32) for name, own in zip(vocabularies, new_ids, strict=True)}
        changes: dict[str, Any] = {"labels": labels, "dim": len(labels), "dtype": np.dtype(np.int32), "pad": first.pad}
        infos = {name: replace(info, **changes) for name, info in infos.items()}
    for name, info in infos.items():
        if difference := stream_difference(infos[first_name], info):
            raise UsageError(f"{first_name!r} and {name!r} cannot be mixed: {stream!r} differs in its {difference}")
    return infos[first_name], tables


def _remarks(bundles: Mapping[str, BundleReader], shared: list[str], same_speakers: bool | None) -> Iterator[str]:
    if left := sorted({name for bundle in bundles.values() for name in bundle.streams} - set(shared)):
        yield f"mix: only some of the corpora have {some(left)}, so the mix has not"
    counts = Counter(name for bundle in bundles.values() for name in set(bundle.texts("speaker") or ()) if name)
    if same_speakers is None and (twice := sorted(name for name, count in counts.items() if count > 1)):
        yield (
            f"mix: several corpora have the speakers {some(twice)}, and each counts as one person; "
            "write same_speakers=True if that is so, or False to keep them apart"
        )
