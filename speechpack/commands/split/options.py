"""How a bundle is to be split: what a run is given, on top of what the folder's earlier split was given."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from speechpack.commands.split import draw
from speechpack.core.errors import UsageError, at_least
from speechpack.core.sizes import Size, parse_size


@dataclass(frozen=True)
class SplitOptions:
    test: str | float | None = None
    dev: str | float | None = None
    by: list[str] = field(default_factory=list)
    stratify: bool = False
    seed: int = 0
    multiple_of: int = 1
    official: bool = False
    ignore_official: bool = False
    where: str | None = None
    has_lists: bool = False

    @classmethod
    def of(cls, stored: Mapping[str, Any], *, has_lists: bool) -> "SplitOptions":
        return cls(**{own.name: stored[own.name] for own in fields(cls) if own.name in stored}, has_lists=has_lists)

    @property
    def method(self) -> Literal["lists", "official", "draw"] | None:
        return "lists" if self.has_lists else "official" if self.official else "draw" if self.sizes else None

    @property
    def sizes(self) -> dict[int, Size]:
        asked = {draw.TEST: self.test, draw.DEV: self.dev}
        return {part: parse_size(size, f"--{draw.NAMES[part]}") for part, size in asked.items() if size is not None}

    def stored(self) -> dict[str, Any]:
        """Those that are not the default. The lists themselves are in the record."""
        defaults = asdict(SplitOptions(has_lists=self.has_lists))
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def after(self, earlier: "SplitOptions") -> "SplitOptions":
        """What is not given stays as it was. Another method keeps only the condition, and ``""`` removes that."""
        is_alike = self.method in (None, earlier.method)
        values = (earlier.stored() if is_alike else {"where": earlier.where}) | self.stored()
        if earlier.method == "draw" and self.method == "official":  # what was drawn stays beside the corpus's own
            values = {name: own for name, own in earlier.stored().items() if name != "ignore_official"} | values
        if earlier.method is None and self.sizes and not self.stratify:  # a split of 0.2.0 shows no more than this
            values.setdefault("by", earlier.by)
        values["where"] = (values.get("where") or "").strip() or None
        return SplitOptions.of(values, has_lists=self.has_lists or (is_alike and earlier.has_lists))

    def check(self) -> None:
        if self.method is None:
            raise UsageError("say how to split with --test SIZE, --dev SIZE, --official or --part NAME=IDS_FILE")
        if self.has_lists and (self.official or self.sizes):
            raise UsageError("--part names every part's ids, so it goes with none of --official, --test and --dev")
        if self.official and self.ignore_official:
            raise UsageError("--official keeps the corpus's own splits, and --ignore-official pools them; give one")
        if not self.sizes and (self.by or self.stratify or self.multiple_of != 1):
            raise UsageError("--by, --stratify and --multiple-of go with --test or --dev")
        if self.stratify and "speaker" in self.by:
            raise UsageError("--stratify shares every speaker between the parts, so it excludes --by speaker")
        if any(not size.amount for size in self.sizes.values()):
            raise UsageError("a part cannot be empty; give --test and --dev a size above 0")
        at_least(1, multiple_of=self.multiple_of)
