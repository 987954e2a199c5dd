"""Pack a speech corpus into HDF5 bundles for training, and read them back as batches.

The names in ``__all__``, and those in ``speechpack.transforms``, are the public API.
They load on first use, which keeps the command line quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from speechpack.core.version import __version__ as __version__

__all__ = [
    "Batch",
    "Batches",
    "Bundle",
    "FrontEnd",
    "SpeechpackError",
    "Stream",
    "UsageError",
    "Utterance",
    "Writer",
    "batches",
    "export_bundle",
    "import_bundle",
    "inspect",
    "load_recipe",
    "mix",
    "open",
    "prefetch",
    "prepare",
    "segment",
    "split",
    "stats",
]

_HOMES = {
    "Batch": "batching.batch",
    "Batches": "batching.sequence",
    "Bundle": "inference.reader",
    "FrontEnd": "inference.front_end",
    "SpeechpackError": "core.errors",
    "Stream": "inference.reader",
    "UsageError": "core.errors",
    "Utterance": "bundle.utterance",
    "Writer": "interop.writing.writer",
    "batches": "batching.sequence",
    "export_bundle": "interop.exporting",
    "import_bundle": "interop.importing",
    "inspect": "inspection.inspect",
    "load_recipe": "recipe.loading",
    "mix": "inference.mixing",
    "open": "inference.reader",
    "prefetch": "batching.prefetching",
    "prepare": "packing.prepare",
    "segment": "segmenting.segment",
    "split": "splits.split",
    "stats": "statistics.stats",
}

if TYPE_CHECKING:
    from speechpack import transforms as transforms
    from speechpack.batching.batch import Batch
    from speechpack.batching.prefetching import prefetch
    from speechpack.batching.sequence import Batches, batches
    from speechpack.bundle.utterance import Utterance
    from speechpack.core.errors import SpeechpackError, UsageError
    from speechpack.inference.front_end import FrontEnd
    from speechpack.inference.mixing import mix
    from speechpack.inference.reader import Bundle, Stream, open
    from speechpack.inspection.inspect import inspect
    from speechpack.interop.exporting import export_bundle
    from speechpack.interop.importing import import_bundle
    from speechpack.interop.writing.writer import Writer
    from speechpack.packing.prepare import prepare
    from speechpack.recipe.loading import load_recipe
    from speechpack.segmenting.segment import segment
    from speechpack.splits.split import split
    from speechpack.statistics.stats import stats
else:  # a type checker must not see this function, or it would accept any name

    def __getattr__(name: str) -> object:
        if name == "transforms":
            return import_module(f"{__name__}.transforms")
        if name not in _HOMES:
            raise AttributeError(f"module 'speechpack' has no attribute {name!r}")
        return getattr(import_module(f"speechpack.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
