"""``speechpack.mix``."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np

from speechpack.api.bundle import Bundle, BundleLike, reader_of, recipe_of
from speechpack.bundle.differences import recipe_conflict
from speechpack.bundle.mix import CannotMix, Ingredient, extended_tables, mix_of
from speechpack.bundle.namesakes import refuse_namesakes
from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import UsageError, hint, some
from speechpack.storage.remote import Access

_MAX_REPEAT = 1000
_OWN_AUDIO_KEYS = ("trim", "channel", "gate", "normalize")  # each corpus may need its own
_SYMBOL_KEYS = ("units", "pad", "start", "end", "blank", "output")


def mix(
    corpora: Mapping[str, BundleLike],
    *,
    repeat: Mapping[str, float] | None = None,
    temperature: float = 1,
    same_speakers: bool = False,
) -> Bundle:
    """Read several corpora as one bundle, whose ids are `NAME/ID`. Nothing is copied, so keep them open.

    It is a bundle like any other, which can also be split, exported and copied with `import_bundle`.
    It has the streams that all of them have, whose features must be made in the same way. Vocabularies and speakers
    are united: the first corpus keeps its class ids, and the new symbols of the others follow.

    Args:
        corpora: For each name, an open bundle, its path, or a list of these.
        repeat: How often an epoch of `batches` uses a corpus. With 0.5 it takes half, and the other half next time.
        temperature: Evens the corpora out. Each one's share of an epoch follows its hours to the power of
            1 / temperature, and an epoch keeps the hours of all together. `repeat` multiplies that.
        same_speakers: Whether speakers of one name in different corpora are one person. By default they are
            not, and each is `NAME/SPEAKER`.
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
    if not isinstance(temperature, Real) or not float(temperature) > 0:
        raise UsageError(f"mix: temperature must be above 0, not {temperature!r}; 1 leaves the shares as they are")
    with ExitStack() as stack:
        bundles = {name: stack.enter_context(reader_of(source, Access())) for name, source in corpora.items()}
        for bundle in () if same_speakers else bundles.values():
            refuse_namesakes(bundle)
        first = next(iter(bundles.values()))
        shared = [stream for stream in first.streams if all(stream in bundle.streams for bundle in bundles.values())]
        if not shared:
            raise UsageError(f"mix: {some(bundles)} have no stream in common; prepare them with one recipe")
        _refuse_other_features(bundles, shared)
        evened = _evened(bundles, temperature) if temperature != 1 else dict.fromkeys(bundles, 1.0)
        ingredients = [
            Ingredient(
                repr(name), own, f"{name}/", "" if same_speakers else f"{name}/", repeat.get(name, 1) * evened[name]
            )
            for name, own in bundles.items()
        ]
        try:
            owned = [resource for bundle in bundles.values() for resource in bundle.owned]
            mixed = mix_of(ingredients, f"the mix of {some(bundles)}", owned)
        except CannotMix as error:
            raise UsageError(f"mix: {error}") from None
        left = sorted({name for bundle in bundles.values() for name in bundle.streams} - set(shared))
        remarks = [f"only some of the corpora have {some(left)}, so the mix has not"] if left else []
        for remark in (*remarks, *extended_tables(mixed)):
            warnings.warn(f"mix: {remark}", stacklevel=2)
        stack.pop_all()
    return Bundle(mixed)


def _evened(bundles: Mapping[str, BundleReader], temperature: float) -> dict[str, float]:
    """How often an epoch uses each corpus. Utterances count in place of hours where those are not known."""
    seconds = [own.durations for own in bundles.values() if own.durations is not None]
    is_timed = len(seconds) == len(bundles)
    sizes = np.array([own.sum() for own in seconds] if is_timed else list(map(len, bundles.values())), float)
    shares = (sizes / sizes.max()) ** (1 / temperature)
    times = shares / shares.sum() * sizes.sum() / sizes
    if times.max() > _MAX_REPEAT:
        name = list(bundles)[times.argmax()]
        raise UsageError(f"mix: this temperature repeats {name!r} over {_MAX_REPEAT} times in an epoch; lower it")
    return dict(zip(bundles, times.tolist(), strict=True))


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
