"""The record that describes one kind of stream."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from speechpack.bundle.schema import Trait
from speechpack.core.arrays import Array
from speechpack.core.settings import Conflicts, StreamSettings
from speechpack.features.chain_settings import Audio
from speechpack.streams.labeller import Labeller
from speechpack.streams.maker import Maker
from speechpack.streams.recipe import Recipe

S = TypeVar("S", bound=StreamSettings)


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[S]):
    """All that speechpack knows about a kind of stream. Each module in ``kinds`` defines one, as ``KIND``."""

    settings: type[S]
    maker: Callable[[str, S, Recipe], Maker] | type[Labeller[S]]
    """A ``Maker`` for a stream made from audio, or a ``Labeller`` for one made from the corpus's other data."""
    traits: frozenset[Trait] = frozenset()
    revision: int = 1
    """Raise it with any change to this kind's stored values, so that no old row is reused."""
    conflicts: Callable[[S, Recipe], Conflicts] = lambda settings, recipe: iter(())
    """Checks the settings against each other, and against the rest of the recipe."""
    tools: Callable[[S], dict[str, str]] = lambda settings: {}
    """Checks that extras are installed, and gives the versions of outside programs that decide the rows."""
    stores_integer_samples: Callable[[S], bool] = lambda settings: False
    inverse: Callable[[Array, S, Audio], Array] | None = None
    """Turns stored rows back into float32 samples."""
    fidelity: int = 0
    """Among a bundle's streams, the inverse of the one with the highest sounds most like the recording."""

    @property
    def name(self) -> str:
        return self.settings.__name__.lower()
