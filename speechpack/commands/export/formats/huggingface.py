"""A Hugging Face data set: Parquet files with the audio inside as FLAC, and the card that names their splits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder
from speechpack.core.errors import require

SHARD_BYTES = 500_000_000
_GROUP_BYTES = 16_000_000
_GROUP_ROWS = 100
_TYPES = {frozenset({bool}): "bool", frozenset({int}): "int64", frozenset({float}): "float64"}


def write(target: ExportFolder) -> None:
    arrow = require("pyarrow", "parquet", "the format huggingface")
    parts = speech.start(target, "data")
    types = _column_types(target)
    features = {"audio": {"sampling_rate": target.sound.rate, "_type": "Audio"}}
    features |= {name: {"dtype": type, "_type": "Value"} for name, type in types.items()}
    audio = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
    fields = [("audio", audio), *((name, arrow.type_for_alias(type)) for name, type in types.items())]
    schema = arrow.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})
    (target.folder / "data").mkdir()
    card = ["---", "configs:", "- config_name: default", "  data_files:"]
    for part, indices in parts.items():
        split = {"": "train", "dev": "validation"}.get(part) or re.sub(r"\W+", ".", part).strip(".")
        groups = (arrow.Table.from_pylist(rows, schema) for rows in _row_groups(target, indices, types))
        _write_shards(target.folder / "data", split, groups, schema)
        card += [f"  - split: {json.dumps(split)}", f"    path: {json.dumps(f'data/{split}-*')}"]
    target.write_lines("README.md", [*card, "---"])


def _column_types(target: ExportFolder) -> dict[str, str]:
    """One type for each column in all files. Values of mixed types become text."""
    found = defaultdict(set)
    for index in range(len(target.keys)):
        for name, value in speech.row_of(target, index, 0).items():
            found[name].add(str if isinstance(value, int) and abs(value) >= 1 << 53 else type(value))
    types = {name: frozenset({float} if own == {int, float} else own) for name, own in found.items()}
    return {name: _TYPES.get(own, "string") for name, own in types.items()}


def _row_groups(target: ExportFolder, indices: list[int], types: dict[str, str]) -> Iterator[list[dict[str, Any]]]:
    rows, size = [], 0
    for index, samples in target.sound.each(indices):
        row = speech.row_of(target, index, len(samples))
        for name, value in row.items():
            if types[name] == "string" and not isinstance(value, str):
                row[name] = json.dumps(value)
        flac = target.sound.as_flac(samples)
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
            while waiting is not None and file.tell() < SHARD_BYTES:
                writer.write_table(waiting)
                waiting = next(groups, None)
    for path in paths:
        path.rename(f"{path}-of-{len(paths):05}.parquet")
