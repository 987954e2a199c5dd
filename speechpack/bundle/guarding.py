"""Decides which existing files a new output may replace. Ownership is shown by an index or by contents."""

import os
from collections.abc import Iterable, Mapping
from itertools import count, takewhile
from pathlib import Path

from speechpack.bundle import schema, shards
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.publishing import Workspace, check_free, real_output, refuse_existing


def check_output(output: Path, *, sharded: bool, force: bool) -> None:
    """Refuse an output that is in the way of a new bundle, before any work is done."""
    if not sharded:
        check_free(output, force)
        refuse_shard(output)
        return
    if output.exists() and not output.is_dir():
        raise SpeechpackError(f"{output} is in the way: with --shard-size, -o names a folder; choose another output")
    earlier = replaceable_shards(output, [output / shards.shard_name(0)])
    if earlier and not force:
        raise refuse_existing(output, "holds shards already")
    if not force and output.exists() and any(not path.name.startswith(".") for path in output.iterdir()):
        raise refuse_existing(output, "holds other files")


def refuse_shard(path: Path) -> None:
    """Refuse to replace one file of a set, which would spoil the rest."""
    if path in indexed_files(path.parent):
        raise SpeechpackError(f"{path} belongs to the set of shards in {path.parent}; choose another output")


def replaceable_shards(folder: Path, new: Iterable[Path]) -> list[Path]:
    """The files of the set of shards in a folder, index first. Any other file in the way of ``new`` is refused."""
    own = indexed_files(folder)
    if not own:  # the index is lost or damaged
        own = list(takewhile(_was_written_by_speechpack, (folder / shards.shard_name(n) for n in count())))
        own = own and [folder / shards.INDEX, *own]
    for path in sorted({folder / shards.INDEX, *new} - set(own)):
        if os.path.lexists(path):
            raise SpeechpackError(
                f"{path} is in the way, and is not part of a set of shards; move it, or choose another output"
            )
    return own


def _holds(path: Path, name: str) -> bool:
    with HdfFile(path).reading() as h5:
        return name in h5


def _was_written_by_speechpack(path: Path) -> bool:
    try:
        return _holds(path, schema.ROOT)
    except BundleError:
        return False


def _may_hold_utterances(path: Path) -> bool:
    try:
        return is_hdf(path) and _holds(path, schema.LENGTHS)
    except BundleError:  # too damaged to tell
        return True


def write_files(files: Mapping[Path, bytes]) -> None:
    """Publish small files that belong together, such as a report. They may replace others, but never a bundle."""
    targets = [real_output(path) for path in files]
    for target in targets:
        check_free(target, force=True)
        if _may_hold_utterances(target) or target in indexed_files(target.parent):
            raise SpeechpackError(f"{target} is a bundle, and would be lost; choose another output")
    with Workspace(targets[0]) as workspace:
        finished = {target: workspace.folder / str(number) for number, target in enumerate(targets)}
        for path, data in zip(finished.values(), files.values(), strict=True):
            path.write_bytes(data)
        workspace.publish(finished)
