"""`speechpack prepare` on the same FLAC files in a folder, in Parquet and in tar shards."""

import argparse
import json
import statistics
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from common import SPEECHPACK, build_corpus, compile_speechpack, measure, warm

SHARD_UTTERANCES = 500
GROUP_UTTERANCES = 100  # as `datasets` has it for audio
SCHEMA = pyarrow.schema(
    {
        "id": pyarrow.string(),
        "audio": pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()}),
        "text": pyarrow.string(),
    },
    {"huggingface": json.dumps({"info": {"features": {"audio": {"_type": "Audio"}}}})},
)


def write_parquet(path: Path, clips: list[tuple[str, str, bytes]]) -> None:
    rows = [{"id": id, "audio": {"bytes": data, "path": f"{id}.flac"}, "text": text} for id, text, data in clips]
    table = pyarrow.Table.from_pylist(rows, SCHEMA)
    pyarrow.parquet.write_table(table, path.with_suffix(".parquet"), row_group_size=GROUP_UTTERANCES)


def write_tar(path: Path, clips: list[tuple[str, str, bytes]]) -> None:
    with tarfile.open(path.with_suffix(".tar"), "w") as tar:
        for id, text, audio in clips:
            for suffix, data in (("json", json.dumps({"text": text}).encode()), ("flac", audio)):
                info = tarfile.TarInfo(f"{id}.{suffix}")
                info.size, info.mtime = len(data), 0.5  # which takes an extra header, as `webdataset` writes it
                tar.addfile(info, BytesIO(data))


def build_forms(folder: Path, name: str, hours: float, seconds: tuple[float, float]) -> dict[str, Path]:
    files = build_corpus(folder / name, hours, suffix="flac", seconds=seconds)
    forms = {"folder": files, "Parquet": folder / f"{name}-parquet", "tar": folder / f"{name}-tar"}
    lines = [line.split("|") for line in (files / "metadata.csv").read_text().splitlines()]
    for form, write in (("Parquet", write_parquet), ("tar", write_tar)):
        if not forms[form].exists():
            forms[form].mkdir()
            for start in range(0, len(lines), SHARD_UTTERANCES):
                some = lines[start : start + SHARD_UTTERANCES]
                clips = [(id, text, (files / "wavs" / f"{id}.flac").read_bytes()) for id, _, text in some]
                write(forms[form] / f"shard-{start // SHARD_UTTERANCES:06}", clips)
    return forms


def pack(corpus: Path, output: Path):
    output.unlink(missing_ok=True)
    warm(corpus)
    return measure(*SPEECHPACK, "prepare", corpus, "-o", output, "-j", 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder in which the corpora stay for the next run")
    parser.add_argument("--no-memory", action="store_true", help="leave out the runs on twenty hours")
    options = parser.parse_args()
    compile_speechpack()
    with tempfile.TemporaryDirectory() as name:
        folder, output = Path(options.keep or name), Path(name, "out.h5")
        forms = build_forms(folder, "2h-flac", 2, (1, 10))
        rounds = [{form: pack(corpus, output) for form, corpus in forms.items()} for _ in range(options.rounds)]
        print("| 2 hours in | Seconds | Against the folder (range) |\n|---|---|---|")
        for form in forms:
            ratios = [costs[form].seconds / costs["folder"].seconds for costs in rounds]
            seconds = np.median([costs[form].seconds for costs in rounds])
            print(f"| {form} | {seconds:.2f} | {statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f}) |")
        if options.no_memory:
            return
        print("\n| Corpus | Utterances | Folder MB | Parquet MB | tar MB |\n|---|---|---|---|---|")
        sizes = [("2h-flac", 2, (1, 10)), ("20h-flac", 20, (1, 10)), ("2h-flac-short", 2, (0.1, 1))]
        for corpus, hours, seconds in sizes:
            forms = build_forms(folder, corpus, hours, seconds)
            count = len((forms["folder"] / "metadata.csv").read_text().splitlines())
            peaks = " | ".join(f"{pack(path, output).megabytes:.0f}" for path in forms.values())
            print(f"| {hours} h, clips of {seconds[0]} to {seconds[1]} s | {count:,} | {peaks} |", flush=True)


if __name__ == "__main__":
    main()
