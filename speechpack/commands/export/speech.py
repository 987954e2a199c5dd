"""The formats that hold sound and text, as trainers read them."""

import gzip
import io
import json
import re
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from speechpack.api.sound import SoundDecoder, wav_bytes
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import trimmed_word_times
from speechpack.bundle.splits import training_names
from speechpack.commands.export.folder import ExportFolder, one_line, plain_keys
from speechpack.commands.export.parts import ExportedPart, describe_parts, parts_by_name
from speechpack.commands.export.speakers import all_speakers, numbered_speakers
from speechpack.core.columns import Texts
from speechpack.core.errors import SpeechpackError, option, require
from speechpack.core.split_names import is_held_out, split_called
from speechpack.formats.tables.headers import by_names
from speechpack.formats.timed.times import WORD_TIMES, word_times
from speechpack.streams.kinds.text import language_among

_OTHER_MEANINGS = {"shard_id", "channel", "normalized_text", "__key__", "__url__"}
_OF_THE_SOURCE = re.compile(
    r"(orig_|target_)?(sampl(e|ing)_?rate|sr|fs|num_(samples|frames|channels)|channel_selector)"
)


def _start(target: ExportFolder, sound_folder: str, spell: Callable[[str], str] = str) -> dict[str, ExportedPart]:
    """Name the utterances, and return the parts by the names of their files."""
    target.keys = plain_keys(target.bundle.ids)
    target.files[target.bundle.own_waveform or "audio"] = sound_folder
    parts = parts_by_name(target.splits, spell)
    target.notes += describe_parts(parts)
    return parts


def _dev_as_val(name: str) -> str:
    return "val" if name == "dev" else name


def _as_hub_split(name: str) -> str:
    return "validation" if name == "dev" else re.sub(r"\W+", ".", name).strip(".") or "_"


def require_text(bundle: BundleReader, texts: Texts | None, format: str) -> None:
    if not any(texts or ()):
        raise SpeechpackError(f"the format {format} needs transcripts, and {bundle.name} has none; try wav")


def write_wavs(target: ExportFolder) -> list[int]:
    """Write ``wavs/KEY.wav``, and return each file's number of samples."""
    (target.folder / "wavs").mkdir()
    counts = [0] * len(target.keys)
    for index, samples in target.sound.each(range(len(counts))):
        (target.folder / "wavs" / f"{target.keys[index]}.wav").write_bytes(target.sound.as_wav(index, samples))
        counts[index] = len(samples)
    return counts


def _final_wav(target: ExportFolder, index: int) -> str:
    """A file's absolute path, since trainers read relative ones from their working folder."""
    return f"{target.final_folder}/wavs/{target.keys[index]}.wav"


def _other_columns(target: ExportFolder, index: int) -> dict[str, Any]:
    """The raw text and the corpus's columns. Those that a reader would take for a fact of its file are renamed."""
    utterance = target.bundle[index]
    columns = {}
    for name, value in utterance.extra.items():
        has_role = name in _OTHER_MEANINGS or by_names([name])
        columns[f"source_{name}" if has_role or _OF_THE_SOURCE.fullmatch(name) else name] = value
    if WORD_TIMES in columns:
        columns[WORD_TIMES] = trimmed_word_times(target.bundle, index, columns[WORD_TIMES])
    if utterance.raw_transcript and utterance.raw_transcript != target.text(index):
        columns["raw_text"] = utterance.raw_transcript
    return columns


def _row_of(target: ExportFolder, index: int, num_samples: int) -> dict[str, Any]:
    """An utterance's columns, under the names that most trainers use."""
    utterance = target.bundle[index]
    row = {"id": utterance.id, "duration": round(target.sound.seconds(index, num_samples), 6)}
    if target.transcripts is not None:
        row["text"] = target.text(index)
    if utterance.speaker:
        row["speaker"] = utterance.speaker
    if (split := target.splits[index]) and not split_called(split):  # a file's name may not give this one back
        row["split"] = split
    return row | _other_columns(target, index)


def _json_lines(rows: Iterable[dict[str, Any]]) -> Iterable[str]:
    """In ASCII, so that no reader's locale or idea of a line break matters."""
    return map(json.dumps, rows)


def trained_on(target: ExportFolder) -> set[str]:
    """A lone part is taken for training too, unless its name or the moments of another training part say otherwise."""
    splits = set(target.splits)
    if splits == {""} or (len(splits) == 1 and not is_held_out(*splits) and not target.bundle.train_moments()):
        return splits
    return training_names(target.bundle)


def start_lists(
    target: ExportFolder, training: str = "metadata.csv", other: str = "metadata_{}.csv"
) -> dict[str, list[int]]:
    """Name the lists of LJSpeech's kind, and keep for ``prepare`` what they cannot hold.

    The list ``training`` is all that some trainers read, so it has only the training part.
    """
    trained = trained_on(target)
    lists: dict[str, list[int]] = {}
    splits: dict[str, str | None] = {}
    for name, part in _start(target, "wavs", _dev_as_val).items():
        file = training if part.split in trained else other.format(name + "_" * (other.format(name) == training))
        splits[file] = "train" if file in lists else part.split or None
        lists.setdefault(file, []).extend(part.indices)
    if training not in lists:
        target.notes.append(f"no part is for training, so there is no {training}")
    speakers = zip(target.keys, target.bundle.texts("speaker") or (), strict=False)
    target.remembered |= {"lists": splits, "speaker_of": {key: speaker for key, speaker in speakers if speaker}}
    return lists


def write_wav(target: ExportFolder) -> None:
    is_of_sources = target.bundle.has_audio and not target.is_chosen and not target.bundle.own_waveform
    if is_of_sources or not target.sound.is_as_stored:
        write_wavs(target)
        target.files[target.bundle.own_waveform or "audio"] = "wavs"
    else:
        _write_stream(target)
    speakers = target.speaker_keys()
    columns = [[f"wavs/{key}.wav" for key in target.keys]]
    if any(speakers):
        columns.append(speakers)
    columns.append(list(map(target.pipe_free_text, range(len(target.keys)))))
    target.write_lines("filelist.txt", map("|".join, zip(*columns, strict=True)))
    target.remembered["lists"] = {"filelist.txt": target.splits[0] or None}


def _write_stream(target: ExportFolder) -> None:
    bundle, decoder = target.bundle, SoundDecoder(target.bundle)
    sounds = [name for name in target.streams if bundle.streams[name].sound]
    if not sounds and not target.is_chosen:
        raise SpeechpackError(
            f"{bundle.name} stores no waveform, and its corpus was not found; {option('audio_root')} says where that "
            f"is, and --stream {bundle.main_stream} rebuilds rough audio by Griffin-Lim"
        )
    name = (sounds or target.streams)[0]
    (target.folder / "wavs").mkdir()
    target.files[name] = "wavs"
    for index, key in enumerate(target.keys):
        samples, rate = decoder.sound(name, target.read(name, index))
        as_floats = bundle.streams[name].kind == "waveform" and bundle.streams[name].full_scale == 1
        (target.folder / "wavs" / f"{key}.wav").write_bytes(wav_bytes(samples, rate, bits=32 if as_floats else 16))


def write_ljspeech(target: ExportFolder) -> None:
    require_text(target.bundle, target.transcripts, "ljspeech")
    lists = start_lists(target)
    write_wavs(target)
    has_speakers = len(set(target.remembered["speaker_of"].values())) > 1
    if has_speakers:
        target.notes.append("there are several speakers, so the second column is the speaker, as Piper reads it")

    def line(index: int) -> str:
        utterance, text = target.bundle[index], target.pipe_free_text(index)
        second = utterance.speaker if has_speakers else utterance.raw_transcript or text
        return f"{target.keys[index]}|{_cell(one_line(second).replace('|', ' '))}|{_cell(text)}"

    for name, indices in lists.items():
        target.write_lines(name, map(line, indices))


def _cell(text: str) -> str:
    """Piper takes a quote that begins a cell for CSV's, and Coqui knows no CSV. After a space, both keep it."""
    return f" {text}" if text.startswith('"') else text


_NEMO_SETS = {"val": "validation", "test": "test"}


def write_nemo(target: ExportFolder) -> None:
    parts = _start(target, "wavs", _dev_as_val)
    counts = write_wavs(target)
    speakers = _nemo_speakers(target)
    are_renamed = any(str(number) != name for name, number in speakers.items())

    def row(index: int) -> dict[str, Any]:
        own = {"audio_filepath": _final_wav(target, index), **_row_of(target, index, counts[index])}
        if name := own.get("speaker"):
            own |= {"speaker": speakers[name]} | ({"speaker_name": name} if are_renamed else {})
        return own

    trained, manifests = trained_on(target), defaultdict[str, list[str]](list)
    for part, (split, indices) in parts.items():
        name = f"{part}_manifest.json" if part else "manifest.json"
        target.write_lines(name, _json_lines(map(row, indices)))
        if use := "train" if split in trained else _NEMO_SETS.get(part):
            manifests[use].append(f"{target.final_folder}/{name}")
    for use, paths in manifests.items():
        target.usage.append(f"model.{use}_ds.manifest_filepath: {json.dumps(','.join(paths), ensure_ascii=False)}")


def _nemo_speakers(target: ExportFolder) -> dict[str, int]:
    """NeMo takes only numbers. Names that are such stay."""
    names = all_speakers(target.bundle)
    if all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in names):
        return {name: int(name) for name in names}
    target.notes.append("`speaker` is a number, as NeMo needs it, and `speaker_name` has the name")
    return numbered_speakers(target, filter(None, target.bundle.texts("speaker") or ()))


def write_lhotse(target: ExportFolder) -> None:
    parts = _start(target, "wavs")
    counts = write_wavs(target)
    for part, (_, indices) in parts.items():
        for kind, make in (("recordings", _recording), ("supervisions", _supervision), ("cuts", _cut)):
            name = f"{kind}_{part}.jsonl.gz" if part else f"{kind}.jsonl.gz"
            with gzip.GzipFile(target.folder / name, "wb", compresslevel=6, mtime=0) as file:
                lines = _json_lines(make(target, index, counts[index]) for index in indices)
                file.writelines(f"{line}\n".encode() for line in lines)


def _recording(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    return {
        "id": target.bundle.ids[index],
        "sources": [{"type": "file", "channels": [0], "source": _final_wav(target, index)}],
        "sampling_rate": int(target.sound.rates[index]),
        "num_samples": count,
        "duration": target.sound.seconds(index, count),
        "channel_ids": [0],
    }


def _whole(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    return {"id": target.bundle.ids[index], "start": 0, "duration": target.sound.seconds(index, count), "channel": 0}


def _supervision(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    utterance, custom = target.bundle[index], _other_columns(target, index)
    known: dict[str, Any] = {name: str(custom.pop(name)) for name in ("language", "gender") if name in custom}
    if language := language_among(custom):
        known.setdefault("language", language)
    words = [[word, start, round(end - start, 3)] for word, start, end in word_times(custom.pop(WORD_TIMES, None), 0)]
    known |= {"alignment": {"word": words}} if words else {}
    optional: dict[str, Any] = {"text": target.text(index), "speaker": utterance.speaker, **known, "custom": custom}
    filled = {name: value for name, value in optional.items() if value}
    return _whole(target, index, count) | {"recording_id": utterance.id} | filled


def _cut(target: ExportFolder, index: int, count: int) -> dict[str, Any]:
    inside = {"supervisions": [_supervision(target, index, count)], "recording": _recording(target, index, count)}
    return _whole(target, index, count) | inside | {"type": "MonoCut"}


PARQUET_BYTES = 500_000_000
_GROUP_BYTES = 16_000_000
_GROUP_ROWS = 100
_TYPES = {frozenset({bool}): "bool", frozenset({int}): "int64", frozenset({float}): "float64"}


def write_huggingface(target: ExportFolder) -> None:
    arrow = require("pyarrow", "parquet", "the format huggingface")
    parts = _start(target, "data", _as_hub_split)
    types = _column_types(target)
    features = {"audio": {"sampling_rate": target.sound.rate, "_type": "Audio"}}
    features |= {name: {"dtype": type, "_type": "Value"} for name, type in types.items()}
    audio = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
    fields = [("audio", audio), *((name, arrow.type_for_alias(type)) for name, type in types.items())]
    schema = arrow.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})
    (target.folder / "data").mkdir()
    card = ["---", "configs:", "- config_name: default", "  data_files:"]
    for part, (_, indices) in parts.items():
        split = part or "train"
        groups = (arrow.Table.from_pylist(rows, schema) for rows in _row_groups(target, indices, types))
        _write_shards(target.folder / "data", split, groups, schema)
        card += [f"  - split: {json.dumps(split)}", f"    path: {json.dumps(f'data/{split}-*')}"]
    target.write_lines("README.md", [*card, "---"])


def _column_types(target: ExportFolder) -> dict[str, str]:
    """One type for each column in all files. Values of mixed types become text."""
    found = defaultdict(set)
    for index in range(len(target.keys)):
        for name, value in _row_of(target, index, 0).items():
            found[name].add(str if isinstance(value, int) and abs(value) >= 1 << 53 else type(value))
    types = {name: frozenset({float} if own == {int, float} else own) for name, own in found.items()}
    return {name: _TYPES.get(own, "string") for name, own in types.items()}


def _row_groups(target: ExportFolder, indices: list[int], types: dict[str, str]) -> Iterator[list[dict[str, Any]]]:
    rows, size = [], 0
    for index, samples in target.sound.each(indices):
        row = _row_of(target, index, len(samples))
        for name, value in row.items():
            if types[name] == "string" and not isinstance(value, str):
                row[name] = json.dumps(value)
        flac = target.sound.as_flac(index, samples)
        rows.append(row | {"audio": {"bytes": flac, "path": f"{target.keys[index]}.flac"}})
        size += len(flac)
        if len(rows) == _GROUP_ROWS or size >= _GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _write_shards(folder: Path, split: str, groups: Iterator[Any], schema: Any) -> None:
    parquet = require("pyarrow.parquet", "parquet", "the format huggingface")
    others = [name for name in schema.names if name != "audio"]
    compression = {"audio.bytes": "none", "audio.path": "snappy"} | dict.fromkeys(others, "snappy")
    paths: list[Path] = []
    waiting = next(groups, None)
    while waiting is not None:
        paths.append(folder / f"{split}-{len(paths):05}")
        with (
            paths[-1].open("wb") as file,
            parquet.ParquetWriter(file, schema, compression=compression, use_dictionary=others) as writer,
        ):
            while waiting is not None and file.tell() < PARQUET_BYTES:
                writer.write_table(waiting)
                waiting = next(groups, None)
    for path in paths:
        path.rename(f"{path}-of-{len(paths):05}.parquet")


TAR_BYTES = 500_000_000


def write_webdataset(target: ExportFolder) -> None:
    for part, (_, indices) in _start(target, ".").items():
        samples = _samples(target, indices)
        waiting, numbers = next(samples, None), count()
        while waiting:
            with tarfile.open(target.folder / f"{part or 'shard'}-{next(numbers):06}.tar", "w") as shard:
                while waiting and shard.offset < TAR_BYTES:
                    for name, data in waiting.items():
                        info = tarfile.TarInfo(name)
                        info.size = len(data)
                        shard.addfile(info, io.BytesIO(data))
                    waiting = next(samples, None)


def _samples(target: ExportFolder, indices: list[int]) -> Iterator[dict[str, bytes]]:
    """Each utterance's members."""
    for index, samples in target.sound.each(indices):
        key, row = target.keys[index], _row_of(target, index, len(samples))
        members = {f"{key}.flac": target.sound.as_flac(index, samples), f"{key}.json": json.dumps(row).encode()}
        yield members | ({f"{key}.txt": row["text"].encode()} if "text" in row else {})
