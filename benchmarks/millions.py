"""Many segments of 50 ms in 30 shards: a fresh run, the same again, and again with 1% more at the end."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import ENVIRONMENT, EXAMPLE, SPEECHPACK, compile_speechpack, measure

RATE, SEGMENT_S, SEGMENTS_IN_A_FILE, SHARDS = 16000, 0.05, 1000, 30
BYTES_PER_SEGMENT = 1900


def write_corpus(folder: Path, count: int, layout: str) -> None:
    """Recordings that are there already stay as they are."""
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in sorted(EXAMPLE.glob("*.wav"))])
    words = [word for word in (EXAMPLE / "transcription").read_text().split() if word.isalpha()]
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    names = [f"rec{number:05}" for number in range(count // SEGMENTS_IN_A_FILE)]
    for number, name in enumerate(names):
        if not (path := folder / f"audio/{name}.wav").exists():
            soundfile.write(
                path, np.resize(np.roll(speech, 37 * number), round(SEGMENTS_IN_A_FILE * SEGMENT_S * RATE)), RATE
            )
    lines = {
        "list.tsv": "{id}\taudio/{name}.wav\t{start:.2f}\t{end:.2f}\t{text}\t{speaker}\n",
        "segments": "{id} {name} {start:.2f} {end:.2f}\n",
        "text": "{id} {text}\n",
        "utt2spk": "{id} {speaker}\n",
    }
    for list_name in ["list.tsv"] if layout == "table" else ["segments", "text", "utt2spk"]:
        with (folder / list_name).open("w") as file:
            file.write("id\tfile\tstart\tend\ttext\tspeaker\n" * (layout == "table"))
            for number in range(count):
                recording, own = divmod(number, SEGMENTS_IN_A_FILE)
                name, text = names[recording], " ".join(words[number % 50 :][:3])
                times = {"start": own * SEGMENT_S, "end": (own + 1) * SEGMENT_S}
                row = {"id": f"{name}-{own:04}", "name": name, "text": text, "speaker": f"s{recording // 4}"}
                file.write(lines[list_name].format(**row, **times))
    if layout == "kaldi":
        (folder / "wav.scp").write_text("".join(f"{name} audio/{name}.wav\n" for name in names))


def versions(folder: Path) -> dict[str, tuple[int, int]]:
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*.h5")}


def main(folder: Path, count: int, layout: str) -> None:
    corpus, output = folder / "corpus", folder / "shards"
    ENVIRONMENT["SPEECHPACK_CACHE"] = str(folder / "cache")
    size = count * BYTES_PER_SEGMENT // SHARDS
    command = [*SPEECHPACK, "prepare", corpus, "-o", output, "-r", "waveform", "--shard-size", size, "-j", 2]
    print("| Run | Seconds | CPU s | Share of fresh | MB | Shards | Written again |\n|---|---|---|---|---|---|---|")
    fresh = None
    for name, own in {"fresh": count, "nothing changed": None, "1% more": count + count // 100}.items():
        if own:
            write_corpus(corpus, own, layout)
        before, cost = versions(output), measure(*command)
        fresh, after = fresh or cost, versions(output)
        again = sum(before[shard] != after.get(shard) for shard in before)
        cells = f"{cost.seconds:.1f} | {cost.cpu_s:.1f} | {cost.cpu_s / fresh.cpu_s:.2f} | {cost.megabytes:.0f}"
        print(f"| {name} | {cells} | {len(after)} | {again} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300_000, help="a multiple of 100,000")
    parser.add_argument("--layout", choices=["table", "kaldi"], default="table")
    options = parser.parse_args()
    compile_speechpack()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), options.count, options.layout)
