"""Which streams are loaded, and which of them measures time."""

from collections.abc import Sequence
from typing import NamedTuple

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import first_timed
from speechpack.core.errors import UsageError, hint
from speechpack.training.frames import labels_frames
from speechpack.training.transform import Function, Streams, made_by
from speechpack.training.transforming import stages


class Choice(NamedTuple):
    loaded: list[str]
    hidden: list[str]
    """Those of them that only the transforms get."""
    sort_by: str
    untouched: list[str]
    """Those of them that no transform replaces or removes."""


def choose_stored(bundle: BundleReader, wanted: Sequence[str], sort_by: str | None, has_frames: bool) -> Choice:
    sort_by = sort_by or bundle.main_of(wanted) or bundle.main_stream
    for name in (*wanted, sort_by):
        bundle.stream(name)
    names = [name for name, stream in bundle.streams.items() if stream.kind != "strings"]
    names = list(wanted) or [name for name in names if not has_frames or labels_frames(bundle, name, sort_by)]
    return Choice(names, [], sort_by, names)


def choose_transformed(
    bundle: BundleReader, wanted: Sequence[str], sort_by: str | None, transforms: Sequence[Function]
) -> Choice:
    """``wanted`` may name streams that the transforms make. The waveform is then loaded for them."""
    made = made_by(transforms)
    for name in (*wanted, *filter(None, [sort_by])):
        if name not in bundle.streams and name not in made:
            raise UsageError(f"batches: there is no stream {name!r}; {hint(name, [*made, *bundle.streams])}")
    loaded = [name for name in wanted if name in bundle.streams]
    loaded = loaded if wanted else [name for name, stream in bundle.streams.items() if stream.kind != "strings"]
    needed = [bundle.own_waveform if made else None, sort_by]
    hidden = [name for name in dict.fromkeys(needed) if name in bundle.streams and name not in loaded and name]

    def after(names: list[str]) -> Streams:
        return stages({name: bundle.streams[name] for name in bundle.streams if name in names}, transforms)[-1]

    streams = after(loaded + hidden)
    sort_by = sort_by or first_timed(streams)
    if not sort_by:
        sort_by = bundle.main_stream
        hidden += [] if sort_by in loaded else [sort_by]
        streams = after(loaded + hidden)
    for name in (*wanted, *made, sort_by):
        if name not in streams:
            raise UsageError(
                f"batches: after Speed, or Features that trim, {name!r} no longer fits; leave it out of streams, or "
                "make it with Features after them"
            )
    loaded = [name for name in bundle.streams if name in (*loaded, *hidden)]
    return Choice(loaded, hidden, sort_by, [name for name in loaded if name in streams and name not in made])
