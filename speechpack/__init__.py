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
    "align",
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
    "update",
]

_HOMES = {
    "Batch": "training.batch",
    "Batches": "training.batches",
    "Bundle": "api.bundle",
    "FrontEnd": "api.front_end",
    "SpeechpackError": "core.errors",
    "Stream": "api.bundle",
    "UsageError": "core.errors",
    "Utterance": "bundle.reader",
    "Writer": "writer.writer",
    "align": "commands.align",
    "batches": "training.batches",
    "export_bundle": "commands.export.command",
    "import_bundle": "commands.import_.command",
    "inspect": "commands.inspect.command",
    "load_recipe": "recipe.loader",
    "mix": "api.mix",
    "open": "api.bundle",
    "prefetch": "training.batches",
    "prepare": "commands.prepare.command",
    "segment": "commands.segment.command",
    "split": "commands.split.command",
    "stats": "commands.stats",
    "update": "commands.update",
}

if TYPE_CHECKING:
    from speechpack import transforms as transforms
    from speechpack.api.bundle import Bundle, Stream, open
    from speechpack.api.front_end import FrontEnd
    from speechpack.api.mix import mix
    from speechpack.bundle.reader import Utterance
    from speechpack.commands.align import align
    from speechpack.commands.export.command import export_bundle
    from speechpack.commands.import_.command import import_bundle
    from speechpack.commands.inspect.command import inspect
    from speechpack.commands.prepare.command import prepare
    from speechpack.commands.segment.command import segment
    from speechpack.commands.split.command import split
    from speechpack.commands.stats import stats
    from speechpack.commands.update import update
    from speechpack.core.errors import SpeechpackError, UsageError
    from speechpack.recipe.loader import load_recipe
    from speechpack.training.batch import Batch
    from speechpack.training.batches import Batches, batches, prefetch
    from speechpack.writer.writer import Writer
else:  # a type checker must not see this function, or it would accept any name

    def __getattr__(name: str) -> object:
        if name == "transforms":
            return import_module(f"{__name__}.transforms")
        if name not in _HOMES:
            raise AttributeError(f"module 'speechpack' has no attribute {name!r}")
        return getattr(import_module(f"speechpack.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
