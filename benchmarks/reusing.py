"""`prepare --reuse` against a fresh run of the same recipe, on FLAC; and 2,000 shards with few descriptors."""

import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import SPEECHPACK, build_corpus, compile_speechpack, measure

ROUNDS = 5
CHANGES = {
    "other text steps": ["--set", "streams.text.steps=[lowercase]"],
    "a duration filter": ["--set", "filters.max_duration_s=9"],
    "`energy` added": ["--set", "streams.energy={}"],
    "nothing": [],
}
EPOCH = "import sys, speechpack; print(sum(len(b.ids) for b in speechpack.batches(sys.argv[1], batch_size=32)))"


def compare_reuse(folder: Path) -> None:
    prepare = [*SPEECHPACK, "prepare", build_corpus(folder / "flac", 2, suffix="flac"), "-j", 2]
    first, output = folder / "first.h5", folder / "out.h5"
    measure(*prepare, "-o", first)
    print("| Change | Fresh s | With reuse s | Share (range) |\n|---|---|---|---|")
    for name, options in CHANGES.items():
        fresh, reusing = [], []
        for _ in range(ROUNDS):
            output.unlink(missing_ok=True)
            fresh.append(measure(*prepare, "-o", output, *options).seconds)
            expected = output.read_bytes()
            shutil.copy(first, output)
            reusing.append(measure(*prepare, "-o", output, *options, "--reuse", output).seconds)
            if output.read_bytes() != expected:
                raise SystemExit(f"with {name} changed, reuse does not give the bytes of a fresh run")
        shares = [part / whole for part, whole in zip(reusing, fresh, strict=True)]
        print(
            f"| {name} | {statistics.median(fresh):.2f} | {statistics.median(reusing):.2f} "
            f"| {statistics.median(shares):.2f} ({min(shares):.2f}-{max(shares):.2f}) |",
            flush=True,
        )


def read_many_shards(folder: Path) -> None:
    corpus, shards = build_corpus(folder / "short", 2000 / 3600, seconds=(1, 1)), folder / "shards"
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    commands = {
        "prepare": [*SPEECHPACK, "prepare", corpus, "-o", shards, "--shard-size", "1kB", "-j", 2],
        "stats": [*SPEECHPACK, "stats", shards],
        "split": [*SPEECHPACK, "split", shards, "-o", folder / "parts", "--test", "5%", "--shard-size", "10MB"],
        "an epoch of batches": [sys.executable, "-c", EPOCH, shards],
    }
    costs = [measure(*command) for command in commands.values()]
    print(f"\n| Shards | {' | '.join(commands)} |\n{'|---' * (len(commands) + 1)}|")
    cells = " | ".join(f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in costs)
    print(f"| {len(list(shards.glob('*.h5'))):,} | {cells} |")


if __name__ == "__main__":
    compile_speechpack()
    with tempfile.TemporaryDirectory() as name:
        compare_reuse(Path(name))
        read_many_shards(Path(name))
