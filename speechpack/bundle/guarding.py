"""Keeps small output files from replacing a bundle."""

from collections.abc import Mapping
from pathlib import Path

from speechpack.bundle import schema
from speechpack.bundle.shards import INDEX, shards_in
from speechpack.core.errors import BundleError, SpeechpackError
from speechpack.storage.hdf import HdfFile, is_hdf
from speechpack.storage.publishing import Workspace, check_free, publish, real_output


def holds_utterances(path: Path) -> bool:
    """Whether a file is a bundle, or is like one and too damaged to tell."""
    try:
        file = HdfFile(path) if is_hdf(path) else None
        return file is not None and schema.LENGTHS in file.h5
    except BundleError:
        return True


def write_files(files: Mapping[Path, bytes]) -> None:
    """Publish small files that belong together, such as a report. They may replace others, but never a bundle."""
    targets = [real_output(path) for path in files]
    for target in targets:
        check_free(target, force=True)
        if holds_utterances(target) or (target.name == INDEX and shards_in(target.parent)):
            raise SpeechpackError(f"{target} is a bundle, and would be lost; choose another output")
    with Workspace(targets[0]) as workspace:
        finished = {target: workspace.folder / str(number) for number, target in enumerate(targets)}
        for path, data in zip(finished.values(), files.values(), strict=True):
            path.write_bytes(data)
        publish(finished)
