"""Pack a speech corpus into HDF5 bundles for training, and read them back as batches.

The names in ``__all__`` are the public API. They load on first use, which keeps the command line quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speechpack.batching.prefetching import prefetch
    from speechpack.batching.sequence import batches
    from speechpack.bundle.reader import open_bundle as open
    from speechpack.bundle.writer import Writer
    from speechpack.errors import SpeechpackError
    from speechpack.interop.exporting import export_bundle
    from speechpack.interop.importing import import_bundle
    from speechpack.pipeline.inference import FrontEnd
    from speechpack.pipeline.run import prepare
    from speechpack.recipe.loading import load_recipe
    from speechpack.report.inspection import inspect
    from speechpack.splits.run import split
    from speechpack.statistics.run import stats

__version__ = "0.1.0"
__all__ = [
    "FrontEnd",
    "SpeechpackError",
    "Writer",
    "batches",
    "export_bundle",
    "import_bundle",
    "inspect",
    "load_recipe",
    "open",
    "prefetch",
    "prepare",
    "split",
    "stats",
]

_HOMES = {
    "FrontEnd": "pipeline.inference",
    "SpeechpackError": "errors",
    "Writer": "bundle.writer",
    "batches": "batching.sequence",
    "export_bundle": "interop.exporting",
    "import_bundle": "interop.importing",
    "inspect": "report.inspection",
    "load_recipe": "recipe.loading",
    "open": "bundle.reader",
    "prefetch": "batching.prefetching",
    "prepare": "pipeline.run",
    "split": "splits.run",
    "stats": "statistics.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'speechpack' has no attribute {name!r}")
    return getattr(import_module(f"speechpack.{_HOMES[name]}"), "open_bundle" if name == "open" else name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
