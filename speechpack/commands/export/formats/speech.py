"""What the formats of trainers share: parts, plain names, WAV files, and each utterance's columns."""

import json
from collections.abc import Iterable
from typing import Any

from speechpack.api.sound import wav_bytes
from speechpack.commands.export.formats.folder import ExportFolder, plain_keys
from speechpack.core.errors import SpeechpackError
from speechpack.corpus.files import split_called
from speechpack.corpus.lists.columns import by_names

_OTHER_MEANINGS = {"shard_id", "channel", "normalized_text", "__key__", "__url__"}


def start(target: ExportFolder, sound_folder: str) -> dict[str, list[int]]:
    """Name the utterances, and return those of each part. Without any parts, all are under the empty name.

    The parts are those of ``split``, or else the corpus's own splits.
    """
    bundle = target.bundle
    target.keys = plain_keys(bundle.ids)
    target.files[bundle.own_waveform or "audio"] = sound_folder
    headers = (bundle.locate(index)[0].header for index in range(len(bundle)))
    splits = [(header and header.part) or "" for header in headers]
    if not any(splits):
        splits = list(bundle.texts("split") or [""] * len(bundle))
    target.splits = splits
    named = sorted({split_called(split) or split for split in set(splits)} - {""})
    keys = dict(zip(named, plain_keys(named), strict=True))
    key_of = {split: keys.get(split_called(split) or split, "rest" if named else "") for split in set(splits)}
    parts: dict[str, list[int]] = {}
    for index, split in enumerate(splits):
        parts.setdefault(key_of[split], []).append(index)
    if named:
        target.notes.append(f"the parts are {', '.join(f'{name} ({len(own)})' for name, own in sorted(parts.items()))}")
    return dict(sorted(parts.items()))


def require_text(target: ExportFolder, format: str) -> None:
    if not any(target.transcripts or ()):
        raise SpeechpackError(f"the format {format} needs transcripts, and {target.bundle.name} has none; try wav")


def write_wavs(target: ExportFolder) -> list[int]:
    """Write ``wavs/KEY.wav`` in 16 bits, and return each file's number of samples."""
    (target.folder / "wavs").mkdir()
    counts = [0] * len(target.keys)
    for index, samples in target.sound.each(range(len(counts))):
        (target.folder / "wavs" / f"{target.keys[index]}.wav").write_bytes(wav_bytes(samples, target.sound.rate))
        counts[index] = len(samples)
    return counts


def final_wav(target: ExportFolder, index: int) -> str:
    """A file's absolute path, since trainers read relative ones from their working folder."""
    return f"{target.final_folder}/wavs/{target.keys[index]}.wav"


def other_columns(target: ExportFolder, index: int) -> dict[str, Any]:
    """The raw text and the corpus's columns. Those that a reader would take for a file or a time are renamed."""
    utterance = target.bundle[index]
    columns = {}
    for name, value in utterance.extra.items():
        has_role = name in _OTHER_MEANINGS or by_names([name], {}, has_chosen_text=False)
        columns[f"source_{name}" if has_role else name] = value
    if utterance.raw_transcript and utterance.raw_transcript != target.text(index):
        columns["raw_text"] = utterance.raw_transcript
    return columns


def row_of(target: ExportFolder, index: int, num_samples: int) -> dict[str, Any]:
    """An utterance's columns, under the names that most trainers use."""
    utterance = target.bundle[index]
    row = {"id": utterance.id, "duration": round(num_samples / target.sound.rate, 6)}
    if target.transcripts is not None:
        row["text"] = target.text(index)
    if utterance.speaker:
        row["speaker"] = utterance.speaker
    if (split := target.splits[index]) and not split_called(split):  # a file's name may not give this one back
        row["split"] = split
    return row | other_columns(target, index)


def json_lines(rows: Iterable[dict[str, Any]]) -> Iterable[str]:
    """In ASCII, so that no reader's locale or idea of a line break matters."""
    return map(json.dumps, rows)


def remember_lists(target: ExportFolder, parts: dict[str, list[int]]) -> dict[str, list[int]]:
    """Name the lists of LJSpeech's kind, and keep for ``prepare`` what they cannot hold.

    ``metadata.csv`` is all that some trainers read, so it has only the training part.
    """
    trained = [part for part in parts if part.startswith("train")] or list(parts)[:1] * (len(parts) == 1)
    names = {part: f"metadata_{'val' if part == 'dev' else part}.csv" for part in parts}
    lists: dict[str, list[int]] = {}
    splits: dict[str, str | None] = {}
    for part, indices in parts.items():
        name = "metadata.csv" if part in trained else names[part]
        splits[name] = "train" if name in lists else part or None
        lists.setdefault(name, []).extend(indices)
    speakers = zip(target.keys, target.bundle.texts("speaker") or (), strict=False)
    target.remembered |= {"lists": splits, "speaker_of": {key: speaker for key, speaker in speakers if speaker}}
    return lists
