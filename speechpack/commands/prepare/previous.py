"""The output of an earlier run, and whether this run may replace it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speechpack.bundle import shards
from speechpack.bundle.columns import fixed_width
from speechpack.bundle.comparing import describe_changes
from speechpack.bundle.guarding import check_output
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.verifying import is_unmodified
from speechpack.commands.prepare.reuse import open_donor
from speechpack.core.errors import BundleError, SpeechpackError, some, with_remedies
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger
from speechpack.corpus.corrections import decisions_in
from speechpack.storage.handles import OpenFiles
from speechpack.storage.paths import quoted
from speechpack.storage.publishing import refuse_existing
from speechpack.streams.recipe import Recipe
from speechpack.streams.stored import with_defaults

_LEAST_SHARE_KEPT = 0.9


@dataclass(frozen=True)
class PreviousOutput:
    bundle: BundleReader
    path: Path
    is_named: bool
    """Whether ``--reuse`` names it, which permits replacing it."""

    @classmethod
    def open(cls, output: Path, *, sharded: bool, force: bool, is_named: bool) -> "PreviousOutput | None":
        """Open what is at ``output``. Without ``force`` or ``is_named``, it must be ``prepare``'s own, unmodified."""
        has_bundle = (output / shards.INDEX if sharded else output).is_file()
        check_output(output, sharded=sharded, force=force or has_bundle)
        if not has_bundle or (force and not is_named):
            return None
        try:
            bundle = open_donor(output, OpenFiles()) if is_named else _open_own(output)
        except BundleError as error:
            if force:
                return None
            raise refuse_existing(output, "exists, and is not a readable bundle") from error
        made = (bundle.recipe or {}).get("streams", ())
        if not force and (added := [name for name in bundle.streams if name not in made]):
            raise refuse_existing(output, f"has streams that no recipe made, and they would be lost ({some(added)})")
        return cls(bundle, output, is_named)

    def check_recipe(self, recipe: Recipe) -> None:
        if self.is_named:
            return
        if changed := describe_changes(with_defaults(self.bundle.recipe or {}), recipe.document()):
            raise self._refusal(f"was made with another recipe ({changed})")

    def check_ids(self, ids: Iterable[str]) -> None:
        if self.is_named:
            return
        count, lost = len(self.bundle), int(np.isin(self.bundle.tags, fixed_width(ids), invert=True).sum())
        if count - lost < _LEAST_SHARE_KEPT * count:
            raise self._refusal(f"holds {count} utterances, of which this run would lose {lost}")

    def _refusal(self, why: str) -> SpeechpackError:
        error = SpeechpackError(
            f"{self.path} {why}. To replace it and compute only what changed, add --reuse {quoted(str(self.path))}; "
            "--force computes everything again. Or choose another output"
        )
        return with_remedies(error, ["--reuse", str(self.path)])

    def is_intact(self) -> bool:
        if not self.is_named:
            return True  # it was checked when it was opened
        return self.bundle.paths == [self.path.absolute()] and is_unmodified(self.bundle)

    def undone_corrections(self, ledger: Ledger) -> Iterator[Entry]:
        """Warn of a review that is lost because ``--corrections`` was forgotten."""
        changes = (id for id, action, text in decisions_in(self.bundle.ledger()) if text or action == "drop")
        if not decisions_in(ledger) and (undone := list(changes)):
            detail = f"{len(undone)} utterances were dropped or corrected before ({some(undone)}), and are not now"
            yield Entry(WHOLE_CORPUS, "corrections_undone", f"{detail}; give --corrections on every run")

    def renumbered(self, streams: Mapping[str, StreamInfo]) -> Iterator[Entry]:
        """Warn of symbols whose id changes, since a model trained on the old ids would misread the new."""
        for name in filter(self.bundle.streams.__contains__, streams):
            ids = {label: number for number, label in enumerate(streams[name].labels or ())}
            old = self.bundle.streams[name].labels or ()
            if moved := [label for number, label in enumerate(old) if ids.get(label, number) != number]:
                yield Entry(
                    WHOLE_CORPUS,
                    "vocabulary_changed",
                    f"{len(moved)} symbols of stream {name!r} have new ids, such as {moved[0]!r}. To pin the "
                    f"vocabulary, add --reuse {quoted(str(self.path))} --set streams.{name}.vocabulary=FILE, where "
                    "FILE is a bundle or split that has the old ids, or a list of symbols",
                )


def _open_own(output: Path) -> BundleReader:
    bundle = BundleReader([output])
    if not bundle.header or bundle.header.made_by != "prepare":
        raise refuse_existing(output, "was not written by `prepare`")
    if not is_unmodified(bundle):
        raise refuse_existing(output, "was modified or damaged after `prepare` wrote it")
    return bundle
