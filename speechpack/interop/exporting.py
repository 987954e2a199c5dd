"""``speechpack.export_bundle``: a bundle as other tools read it."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from speechpack.bundle.schema import StreamInfo
from speechpack.core.errors import SpeechpackError, choose, several
from speechpack.inference.reader import BundleLike, opened
from speechpack.interop.exporters import EXPORTERS
from speechpack.interop.exporters.folder import ExportFolder, file_keys
from speechpack.interop.source import MANIFEST, read_manifest
from speechpack.storage.files import PathLike
from speechpack.storage.publishing import Workspace, real_output, refuse_existing


class ExportReport(TypedDict):
    """What `export_bundle` returns.

    Attributes:
        output: The folder.
        format: The format.
        utterances: The number of utterances.
        streams: The streams that were written.
        not_exported: The streams that were not.
        renamed: The number of ids that were changed to suit the format.
        notes: Remarks on what the format could not hold.
    """

    output: str
    format: str
    utterances: int
    streams: list[str]
    not_exported: list[str]
    renamed: int
    notes: list[str]


def export_bundle(
    bundle: BundleLike,
    output: PathLike,
    *,
    format: str,
    streams: str | Iterable[str] = (),
    force: bool = False,
) -> ExportReport:
    """Write a bundle into a folder, in a format that other tools read.

    Args:
        bundle: An open bundle, its path, or a list of these.
        output: The folder to write.
        format: `kaldi`, `tacotron2`, `npy` or `wav`.
        streams: Write only these streams.
        force: Write into a folder that is not empty, and replace an earlier export there.
    """
    write, folder, chosen = choose("format", format, EXPORTERS), real_output(output), several(streams)
    with opened(bundle) as source, Workspace(folder, is_folder=True) as workspace:
        if not force and any(path.absolute() != workspace.folder.parent for path in folder.iterdir()):
            raise refuse_existing(folder, "is not empty")
        names = list(dict.fromkeys(chosen)) or source.main_first()
        for name in names:
            source.stream(name)
        target = ExportFolder(
            source, names, bool(chosen), workspace.folder / "new", folder.absolute(), file_keys(source.ids)
        )
        target.folder.mkdir()
        write(target)
        if not target.files:
            raise SpeechpackError(f"the format {format} can hold none of the streams {', '.join(names)}")
        renamed = {key: id for key, id in zip(target.keys, source.ids, strict=True) if key != id}
        manifest = {
            "made_by": "speechpack export",
            "format": format,
            "contents": sorted(path.name for path in target.folder.iterdir()),
            "files": target.files,
            "streams": {name: _known(source.streams[name], format) for name in target.files},
            "ids": renamed,
            "speakers": target.speakers,
        }
        (target.folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
        _publish(target.folder, folder)
        return {
            "output": str(folder),
            "format": format,
            "utterances": len(source),
            "streams": list(target.files),
            "not_exported": [name for name in source.streams if name not in target.files] + source.unread(),
            "renamed": len(renamed),
            "notes": target.notes,
        }


def _known(stream: StreamInfo, format: str) -> dict[str, Any]:
    known = stream.described()
    known["labels"] = stream.labels if len(stream.labels or ()) == stream.dim > 1 and stream.sparse else None
    return known | ({"dtype": stream.dtype.name} if format == "kaldi" else {})  # an ark has few types


def _publish(finished: Path, folder: Path) -> None:
    """Move what an earlier export wrote, and all else in the way, aside; then the new files in, the manifest last."""
    names = sorted((path.name for path in finished.iterdir()), key=lambda name: name == MANIFEST)
    old = {MANIFEST, *names, *read_manifest(folder).get("contents", ())}
    discarded = finished.with_name("old")
    discarded.mkdir()
    for path in folder.iterdir():
        if path.name in old:
            os.replace(path, discarded / path.name)
    for name in names:
        os.replace(finished / name, folder / name)
