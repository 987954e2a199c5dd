"""Which utterances a recipe keeps."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from speechpack.core.errors import Fault
from speechpack.core.limits import LONG_DURATION_S
from speechpack.core.settings import Conflicts, Count, Settings, described

_Seconds: TypeAlias = Annotated[float, Meta(ge=0)]


_WORDINGS = {"duration_s": ("lasts", "s"), "frames": ("has", "frames"), "characters": ("has", "characters")}


class Filters(Settings, frozen=True, kw_only=True):
    """Which utterances to keep. The others are in the ledger, and do not count as faults."""

    min_duration_s: Annotated[_Seconds | None, described("Seconds, after trimming.")] = None
    max_duration_s: Annotated[_Seconds | None, described("Seconds, after trimming.")] = None
    min_frames: Annotated[Count | None, described("Rows of the first spectral stream, else of the sound.")] = None
    max_frames: Annotated[Count | None, described("Rows of the first spectral stream, else of the sound.")] = None
    min_characters: Annotated[Count | None, described("Characters of the transcript.")] = None
    max_characters: Annotated[Count | None, described("Characters of the transcript.")] = None

    def _bounds(self, unit: str) -> tuple[float | None, float | None]:
        return getattr(self, f"min_{unit}"), getattr(self, f"max_{unit}")

    def conflicts(self) -> Conflicts:
        for unit in _WORDINGS:
            least, most = self._bounds(unit)
            if least is not None and most is not None and least > most:
                yield f"min_{unit}", f"{least} is above max_{unit} ({most}), so nothing would be kept"

    def check(self, **measured: float) -> None:
        """Raise the fault of the first filter that these measures do not pass."""
        for unit, value in measured.items():
            least, most = self._bounds(unit)
            verb, name = _WORDINGS[unit]
            if most is not None and value > most:
                limit = f"over the limit of {most:g} {name} (filters.max_{unit})"
                if unit == "duration_s" and value > LONG_DURATION_S:
                    limit += "; `speechpack segment` cuts long recordings"
            elif least is not None and value < least:
                limit = f"under the minimum of {least:g} {name} (filters.min_{unit})"
            else:
                continue
            raise Fault(f"filtered_{unit.removesuffix('_s')}", f"it {verb} {round(value, 3):g} {name}, {limit}")
