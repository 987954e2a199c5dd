"""``speechpack.Writer``: a bundle from arrays of your own."""

import copy
import json
import shutil
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechpack.api.bundle import BundleLike, opened
from speechpack.bundle.checksums import refuse_changed
from speechpack.bundle.copy import Contents, Copy, Rows, SealedBundle, finish
from speechpack.bundle.namesakes import refuse_namesakes
from speechpack.bundle.outputs import check_output, doubt_about
from speechpack.bundle.reader import BundleReader, Utterance
from speechpack.bundle.schema import FACTS_OF_STREAMS, check_stream_names
from speechpack.bundle.shards import parse_shard_size
from speechpack.bundle.spool import Spool, conform
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts, fixed_width
from speechpack.core.errors import BundleError, Fault, UsageError, hint, some
from speechpack.core.ledger import WHOLE_CORPUS, storable
from speechpack.core.limits import check_id, check_text
from speechpack.storage.files import PathLike
from speechpack.storage.ownership import refuse_existing
from speechpack.storage.workspace import Workspace, real_output
from speechpack.writer.cache import (
    DIGEST_COLUMN,
    SKIPPED,
    Submission,
    Submissions,
    blank_submissions,
    key_digest,
    made_under,
    utterance_digests,
)
from speechpack.writer.spare import SpareFile
from speechpack.writer.streams import WHISPER_WINDOW_S, contradicting_rate, declare

_EARLY_CHECK = 100  # frame rates are checked after so many utterances too, so that a long run fails soon
_EARLY_LENGTHS = 10  # with fewer different lengths than this, the rows may yet turn out to be padded


class _Facts(NamedTuple):
    """What the user says of an utterance that comes from no base."""

    transcript: str | None
    speaker: str | None
    split: str | None
    extra: str | None
    duration: float | None


class Writer:
    """Writes a bundle from utterances that are added one at a time, in any order.

    Use it as a context manager. The bundle appears only if the `with` block ends without an exception.

    Args:
        output: The bundle to write; with `shard_size`, a folder.
        streams: A declaration for each stream's name. `{"dim": 80}` is dense, and `{"labels": [...]}` or
            `{"sparse": True}` holds class ids; with `"shape": [8]`, eight in each row. `dtype`, `frame_rate`, `pad`
            and `kind` are optional. A `Stream` of another bundle serves too, and is stored `plain`. A `frame_rate`
            that the utterances' durations contradict is refused.
        inputs: The stream that RETURNN calls `data`. The default is the base's, or else the first.
        base: A bundle to copy, with these streams added or replaced. Each of its utterances must be added or skipped.
        cache: With `base`, a name for your model and its settings. What earlier runs to this output did under this
            name is kept, also for utterances that this base lacks, and their output is replaced without `force`.
        shard_size: Write a folder of shards of about this size, such as `"2GB"`.
        force: Replace what is at `output`.
    """

    def __init__(
        self,
        output: PathLike,
        streams: Mapping[str, Any],
        *,
        inputs: str | None = None,
        base: BundleLike | None = None,
        cache: str | None = None,
        shard_size: str | int | None = None,
        force: bool = False,
    ) -> None:
        self._output, self._inputs, self._source, self._force = real_output(output), inputs, base, force
        self._shard_bytes = parse_shard_size(shard_size)
        self._streams = {name: declare(name, declared) for name, declared in streams.items()}
        if not self._streams:
            raise UsageError("declare at least one stream")
        if cache is not None and (base is None or not cache or not isinstance(cache, str)):
            raise UsageError(
                "`cache` is a name such as 'my-codec-v1', and needs a `base`, which shows what has changed"
            )
        self._key = cache and key_digest(cache, self._streams)
        self._is_open = False

    def __enter__(self) -> "Writer":
        with ExitStack() as stack:
            workspace = Workspace(self._output, is_folder=bool(self._shard_bytes), resumable=bool(self._key))
            self._readers = ExitStack()  # they are closed before the output, which one of them may be, is replaced
            stack.callback(self._readers.close)
            self._base = None if self._source is None else self._readers.enter_context(opened(self._source))
            if self._base:
                refuse_changed(self._base)  # now, and not after hours of work
                refuse_namesakes(self._base)
                if not self._base.is_all_of(self._output):
                    self._base.refuse_as_output(self._output)
            names = list(dict.fromkeys([*(self._base.streams if self._base else ()), *self._streams]))
            self._inputs = self._inputs or (self._base.inputs if self._base else names[0])
            if self._inputs not in (None, *names):
                raise UsageError(f"inputs: there is no stream {self._inputs!r}; {hint(self._inputs, names)}")
            check_stream_names(names, self._inputs)
            self._workspace = stack.enter_context(workspace)
            earlier = self._open_earlier()
            check_output(self._output, sharded=bool(self._shard_bytes), force=self._force or bool(earlier))
            spool = stack.enter_context(Spool(workspace.folder, self._streams, self._key))
            self._spare = SpareFile(self._output, sharded=bool(self._shard_bytes))
            self._submissions = Submissions(spool, earlier, self._spare, self._key)
            self._facts: dict[str, _Facts] = {}
            self._given: set[str] = set()
            if self._base and self._key:
                self._recall(self._base, self._key)
            self._is_open, self._stack = True, stack.pop_all()
        return self

    def _open_earlier(self) -> BundleReader | None:
        """The output, if it was written under this key and nothing has been added to it."""
        if not self._key:
            return None
        with suppress(BundleError):
            earlier = self._readers.enter_context(BundleReader.open([self._output]))
            if made_under(earlier, self._key) and not doubt_about(earlier, "writer", check_rows=False):
                return earlier
            if not self._force:
                raise refuse_existing(
                    self._output, "was not written under this `cache` name with these streams, or was changed since"
                )
        return None

    def _recall(self, base: BundleReader, key: str) -> None:
        self._digests = utterance_digests(base, key)
        self._blanks = blank_submissions(base, self._digests)
        self._spare.check_is_ours()
        self._submissions.recall(self._blanks)

    def _check_open(self) -> None:
        if not self._is_open:
            raise UsageError("a Writer works inside its `with` block")

    def pending(self) -> list[Utterance]:
        """The base's utterances that are yet to be added or skipped, in its order."""
        self._check_open()
        if self._base is None:
            raise UsageError("`pending` lists the utterances of a `base`, and this Writer has none")
        return [self._base[index] for index, id in enumerate(self._base.ids) if id not in self._submissions.by_id]

    def add(
        self,
        id: str,
        streams: Mapping[str, Any],
        *,
        transcript: str | None = None,
        speaker: str | None = None,
        split: str | None = None,
        duration: float | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add one utterance. If it is refused, others can still be added.

        Args:
            id: A name that no other utterance has.
            streams: An array for each declared stream, with time on the first axis.
            transcript: Its text. With a `base`, this and the following come from there.
            speaker: Its speaker's name.
            split: The split that it belongs to, such as `train`.
            duration: Its length in seconds. By default that follows from a stream's `frame_rate`.
            extra: Other columns, as values that JSON can hold.
        """
        self._check_open()
        try:
            speaker = None if speaker is None else str(speaker)
            texts = [text or None for text in (transcript, speaker, split, json.dumps(dict(extra)) if extra else None)]
            facts = _Facts._make([*texts, None if duration is None else float(duration)])
            for what, text in zip(_Facts._fields, texts, strict=False):
                check_text(text or "", what)
            submission = self._new_submission(id)
            if set(streams) != set(self._streams):
                raise Fault("bad_shape", f"give the streams {some(self._streams)}, not {some(streams)}")
            rows = {name: conform(name, stream, streams[name]) for name, stream in self._streams.items()}
        except (Fault, TypeError, ValueError) as error:
            raise UsageError(f"utterance {id!r:.80}: {error}") from error
        if self._base and any(fact is not None for fact in facts):
            raise UsageError(f"utterance {id!r}: a copy keeps the base's transcript and other facts")
        if len(self._given) == _EARLY_CHECK:
            self._check_rates(_EARLY_LENGTHS)
        self._facts[id] = facts
        self._keep(submission, rows)

    def skip(self, id: str, why: str) -> None:
        """Leave an utterance out, with an entry in the ledger. With `cache`, it is not pending again until it changes.

        Args:
            id: The utterance.
            why: The entry's detail. An exception serves too.
        """
        self._check_open()
        try:
            submission = self._new_submission(id)
        except (Fault, TypeError) as error:
            raise UsageError(f"utterance {id!r:.80}: {error}") from error
        submission.why_skipped = storable(str(why))
        self._keep(submission, {})

    def _new_submission(self, id: str) -> Submission:
        check_id(id)
        submission = Submission(id, b"")
        if self._base:
            index = self._base.index(id)
            submission = copy.copy(self._blanks[index]) if self._key else Submission(self._base.ids[index], b"")
        if submission.id in self._given:
            raise Fault("duplicate_id", "it was added already")
        return submission

    def _keep(self, submission: Submission, rows: Mapping[str, Array]) -> None:
        self._submissions.add(submission, rows)
        self._given.add(submission.id)

    def _check_rates(self, least_lengths: int = 1) -> None:
        """Refuse a frame rate that the durations of the utterances so far contradict."""
        if not any(stream.frame_rate for stream in self._streams.values()):
            return
        windows_s, added = [WHISPER_WINDOW_S], [own for own in self._submissions.by_id.values() if own.lengths]
        if self._base is None:
            durations = np.array([self._facts[own.id].duration for own in added], float)
        elif self._base.durations is None:
            return
        else:
            durations = self._base.durations[[self._base.index(own.id) for own in added]]
            audio = (self._base.recipe or {}).get("audio", {})
            if audio.get("length"):
                windows_s.append(audio["length"] / audio["sample_rate"])
        for name, stream in self._streams.items():
            lengths, declared = np.array([own.lengths[name] for own in added]), stream.frame_rate
            if not declared or len(np.unique(lengths)) < least_lengths:
                continue
            if implied := contradicting_rate(lengths, durations, declared, windows_s):
                raise UsageError(
                    f"stream {name!r}: its frame_rate is {declared:g}, but by the utterances' durations it has about "
                    f"{implied:.4g} rows a second; correct it, or leave it out if the rows do not follow time"
                )

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._is_open = False
        if error is not None:
            self._workspace.keep_if_resumable()
            self._stack.close()
            return
        with self._stack:
            bundle, spare = self._copy(), self._workspace.folder / "spare"
            spare.unlink(missing_ok=True)  # a killed run may have left it
            self._submissions.write_unused(spare)
            self._readers.close()
            stale = [self._spare.path] if self._key and self._spare.path.exists() else []
            beside = {self._spare.path: spare} if spare.exists() else {}
            for stray in finish(self._workspace, [bundle], stale, beside):
                warnings.warn(stray.detail, stacklevel=2)

    def _copy(self) -> SealedBundle:
        submissions = self._in_order()
        skipped = [own for own in submissions if not own.lengths]
        if len(skipped) == len(submissions):
            self._workspace.resumable = self._submissions.take_back(skipped)  # or no later run would try them again
            why = f" ({len(skipped)} were skipped, the first since: {skipped[0].why_skipped})" if skipped else ""
            raise BundleError(f"{self._output} was not written, because no utterance was added{why}")
        self._check_rates()
        submissions = submissions if self._base else [own for own in submissions if own.lengths]
        contents = self._contents(submissions, skipped)
        shutil.rmtree(folder := self._workspace.folder / "new", ignore_errors=True)  # a killed run may have left it
        added = np.flatnonzero([bool(own.lengths) for own in submissions])
        return Copy(contents, added, folder, self._shard_bytes).seal(self._output, "writer")

    def _in_order(self) -> list[Submission]:
        by_id = self._submissions.by_id
        if self._base is None:
            return list(by_id.values())
        if missing := [id for id in self._base.ids if id not in by_id]:
            raise BundleError(
                f"{self._output} was not written: {len(missing)} utterances were not added ({some(missing)})"
            )
        return [by_id[id] for id in self._base.ids]

    def _contents(self, submissions: list[Submission], skipped: list[Submission]) -> Contents:
        rows = {name: self._submissions.rows(name, submissions) for name in self._streams}
        if self._base:
            contents = _with_base(rows, self._base, self._output)
        else:
            contents = _without_base(rows, {own.id: self._facts[own.id] for own in submissions})
        contents.inputs = self._inputs
        for own in skipped:
            contents.ledger.skip(own.id, SKIPPED, own.why_skipped or "")
        if self._key:
            cache = {"key": self._key, "skipped": {own.id: own.digest.hex() for own in skipped}}
            contents.header, contents.table[DIGEST_COLUMN] = replace(contents.header, cache=cache), self._digests
        return contents


def _without_base(rows: dict[str, Rows], facts: Mapping[str, _Facts]) -> Contents:
    """The facts are by id, in the order of the rows."""
    contents = Contents(fixed_width(facts), rows, None)
    *texts, durations = zip(*facts.values(), strict=True)
    contents.table = {name: Texts.of(own) for name, own in zip(_Facts._fields, texts, strict=False) if any(own)}
    if any(durations):
        contents.table["duration"] = np.array(durations, float)
    return contents


def _with_base(rows: dict[str, Rows], base: BundleReader, output: Path) -> Contents:
    """The new rows are in the base's order. They replace its streams of the same names."""
    contents = Contents.for_copy(base, output)
    contents.rows |= rows
    contents.train_moments = {name: moments for name, moments in contents.train_moments.items() if name not in rows}
    for column in (DIGEST_COLUMN, *(f"{fact}/{name}" for fact in FACTS_OF_STREAMS for name in rows)):
        contents.table.pop(column, None)
    for name in sorted(rows.keys() & (base.recipe or {}).get("streams", {}).keys()):
        replaced = sorted({name, *(contents.header.replaced or ())})
        contents.header = replace(contents.header, numerics=None, replaced=replaced)
        warning = WHOLE_CORPUS, "replaced_stream", f"a Writer replaced stream {name!r}, so it is not the recipe's"
        if warning not in contents.ledger.warnings:
            contents.ledger.warn(*warning)
    return contents
