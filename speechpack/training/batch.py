"""One batch: a dict of arrays, so that a DataLoader turns them all into tensors."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from speechpack.core.errors import at_least

_LISTS = ("ids", "transcripts", "reference_ids")


class Padding(NamedTuple):
    """How the streams of a batch are laid out."""

    main: str
    """The stream that measures time."""
    ratios: Mapping[str, Fraction]
    """The rows for each frame of ``main``, of the streams that follow time."""
    reduction_factor: int
    window: int | None
    time_first: bool
    fixed: Mapping[str, int]
    """The length of the streams that are always padded to the same."""

    def widths(self, longest: Mapping[str, int]) -> dict[str, int]:
        """The padded length of each stream, given its longest row."""
        fixed = self.window or self.fixed.get(self.main)
        frames = fixed or longest[self.main] + -longest[self.main] % self.reduction_factor
        widths = dict(longest)
        for name in widths.keys() & self.ratios.keys():
            if fixed or self.reduction_factor > 1:
                widths[name] = max(longest[name], math.ceil(frames * self.ratios[name]))
        return widths | {name: self.fixed[name] for name in widths.keys() & self.fixed.keys()}


class Batch(dict[str, Any]):
    """One padded batch: a dict of arrays. Each stream is there as `NAME`, `NAME_lengths` and `NAME_mask`.

    Attributes:
        ids: The utterance of each row.
        transcripts: With `transcripts=True`, the text of each.
        columns: With `columns`, a list for each name, with the value of each row.
        reference_ids: With `reference`, the utterance of each row of the `reference_NAME` arrays.
    """

    ids: list[str]
    transcripts: list[str | None]
    columns: dict[str, list[Any]]
    reference_ids: list[str]
    _padding: Padding | None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            for key in self:
                if isinstance(key, _Key) and name in key.attributes:
                    return key.attributes[name]
            raise AttributeError(f"this batch has no attribute {name!r}")

    @property
    def lengths(self) -> Mapping[str, Any]:
        """For each stream, the length of each row without its padding."""
        return _Suffixed(self, "_lengths")

    @property
    def masks(self) -> Mapping[str, Any]:
        """For each stream, an array that is true where a row has data."""
        return _Suffixed(self, "_mask")

    def divide(self, devices: int) -> list["Batch"]:
        """Divide the rows into smaller batches, each padded to its own longest row. None of them is empty.

        Args:
            devices: The number of parts. There are fewer if the batch has fewer rows.
        """
        at_least(1, devices=devices)
        count = min(devices, len(self.ids))
        return [self._part(slice(len(self.ids) * n // count, len(self.ids) * (n + 1) // count)) for n in range(count)]

    def _part(self, rows: slice) -> "Batch":
        padding, cuts = getattr(self, "_padding", None), dict[str, tuple[slice, slice]]()
        if padding:
            longest = {name: int(lengths[rows].max()) for name, lengths in self.lengths.items()}
            widths: dict[str, int | None] = dict.fromkeys(longest)
            if padding.main in longest:
                widths |= padding.widths(longest)
            else:  # without the stream that sets their padding, those that follow it stay as they are
                widths |= {
                    name: width for name, width in longest.items() if name not in (*padding.ratios, *padding.fixed)
                }
            widths["stop_tokens"] = widths.get(padding.main)
            for name, width in widths.items():
                cut = (slice(width), rows) if padding.time_first else (rows, slice(width))
                cuts[name] = cuts[f"{name}_mask"] = cut
        arrays = {key: values[cuts.get(key, rows)] if values.ndim else values for key, values in self.items()}
        lists: dict[str, Any] = {name: getattr(self, name)[rows] for name in _LISTS if hasattr(self, name)}
        if hasattr(self, "columns"):
            lists["columns"] = {name: values[rows] for name, values in self.columns.items()}
        return new_batch(arrays, padding, **lists)


class _Key(str):
    """A key that carries its batch's attributes.

    To move a batch to a device, Lightning, DDP and the Hugging Face Trainer build a new one from its keys and values.
    """

    attributes: Mapping[str, Any]


def new_batch(arrays: Mapping[str, Any], padding: Padding | None = None, **lists: Any) -> Batch:
    batch, attributes = Batch(), lists | {"_padding": padding}
    vars(batch).update(attributes)
    for name, values in arrays.items():
        key = _Key(name)
        key.attributes, batch[key] = attributes, values
    return batch


class _Suffixed(Mapping[str, Any]):
    def __init__(self, batch: Batch, suffix: str) -> None:
        self._batch, self._suffix = batch, suffix

    def __getitem__(self, name: str) -> Any:
        return self._batch[name + self._suffix]

    def __iter__(self) -> Iterator[str]:
        return (key.removesuffix(self._suffix) for key in self._batch if key.endswith(self._suffix))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))
