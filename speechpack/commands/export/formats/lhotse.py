"""lhotse's manifests: ``wavs/``, and for each part its recordings, supervisions and cuts."""

import gzip
from typing import Any

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder


def write(target: ExportFolder) -> None:
    parts = speech.start(target, "wavs")
    counts = speech.write_wavs(target)
    for part, indices in parts.items():
        for kind, make in (("recordings", _recording), ("supervisions", _supervision), ("cuts", _cut)):
            name = f"{kind}_{part}.jsonl.gz" if part else f"{kind}.jsonl.gz"
            with gzip.GzipFile(target.folder / name, "wb", compresslevel=6, mtime=0) as file:
                lines = speech.json_lines(make(target, index, counts[index]) for index in indices)
                file.writelines(f"{line}\n".encode() for line in lines)


def _recording(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    return {
        "id": target.bundle.ids[index],
        "sources": [{"type": "file", "channels": [0], "source": speech.final_wav(target, index)}],
        "sampling_rate": target.sound.rate,
        "num_samples": count,
        "duration": count / target.sound.rate,
        "channel_ids": [0],
    }


def _whole(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    return {"id": target.bundle.ids[index], "start": 0, "duration": count / target.sound.rate, "channel": 0}


def _supervision(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    utterance, custom = target.bundle[index], speech.other_columns(target, index)
    known: dict[str, str] = {name: str(custom.pop(name)) for name in ("language", "gender") if name in custom}
    optional: dict[str, Any] = {"text": target.text(index), "speaker": utterance.speaker, **known, "custom": custom}
    filled = {name: value for name, value in optional.items() if value}
    return _whole(target, index, count) | {"recording_id": utterance.id} | filled


def _cut(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    inside = {"supervisions": [_supervision(target, index, count)], "recording": _recording(target, index, count)}
    return _whole(target, index, count) | inside | {"type": "MonoCut"}
