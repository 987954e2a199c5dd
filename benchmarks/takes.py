"""How many changed copies of a take are found, how many different takes are joined, and how long that takes."""

import argparse
import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from common import EXAMPLE
from findings import VOICES

import speechpack
from speechpack.api.bundle import opened
from speechpack.bundle.shared_sound import shared_sound

RECIPES = {
    "hifigan": [],
    "vits": [],
    "tacotron2": ["streams.text=null", "inputs=mel"],
    "whisper-80": ["audio.length=160000"],
    "kaldi-fbank": [],
    "kaldi-mfcc": [],
    "waveform": [],
    "mulaw": [],
    "samplernn": ["streams.text=null"],
}
IMPORTED = ("kaldi-fbank", "kaldi-mfcc")
COPIES = 30  # of each source, for each change
SPOKEN = ["yes", "no", "seven", "stop", "good morning", "he was not an ill disposed young man"]
RANDOM = np.random.default_rng(0)


class Clip(NamedTuple):
    id: str
    text: str
    samples: np.ndarray
    rate: int


def trimmed(clip: Clip, start: float = 0, end: float = 0) -> Clip:
    count = len(clip.samples)
    return clip._replace(samples=clip.samples[int(start * count) : count - int(end * count)])


def padded(clip: Clip) -> Clip:
    before, after = (RANDOM.normal(0, clip.samples.std() / 100, RANDOM.integers(2 * clip.rate)) for _ in range(2))
    return clip._replace(samples=np.concatenate([before, clip.samples, after]))


def quieter(clip: Clip) -> Clip:
    return clip._replace(samples=clip.samples / 10)


def narrow(clip: Clip) -> Clip:
    return clip._replace(samples=soxr.resample(clip.samples, clip.rate, 8000), rate=8000)


CHANGES = {
    "MP3, 32 kb/s": ([], "-b:a 32k -write_xing 0 -f mp3"),
    "Opus, 16 kb/s": ([], "-b:a 16k -f opus"),
    "AAC, 32 kb/s": ([], "-b:a 32k -f adts"),
    "8 kHz mu-law": ([narrow], "-c:a pcm_mulaw -f wav"),
    "20 dB quieter": ([quieter], None),
    "first 20% cut": ([partial(trimmed, start=0.2)], None),
    "last 30% cut": ([partial(trimmed, end=0.3)], None),
    "up to 2 s of noise at each end": ([padded], None),
    "cut, padded, quieter, 8 kHz MP3": ([partial(trimmed, start=0.1), padded, quieter, narrow], "-b:a 24k -f mp3"),
}


def digits(folder: Path) -> Iterator[Clip]:
    for path in sorted(folder.glob("*.wav")):
        yield Clip(f"digits-{path.stem}", path.stem[0], *soundfile.read(path))


def prompts(work: Path) -> Iterator[Clip]:
    for language, voice in VOICES.items():
        listed = f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
        options = {"prompts": listed, "recipe": "waveform", "overrides": ["audio.sample_rate=8000"]}
        speechpack.prepare(f"/usr/share/asterisk/sounds/{voice}", work / f"{language}.h5", **options)
        with speechpack.open(work / f"{language}.h5") as bundle:
            for u in bundle:
                if u.duration < 8 and not re.search(r"^silence/|beep|2tone|tt-monkeys", u.id):
                    yield Clip(f"prompts-{language}_{u.id.replace('/', '_')}", u.transcript, u.audio(), 8000)


def stretches() -> Iterator[Clip]:
    speech = np.concatenate([soundfile.read(path)[0] for path in sorted(EXAMPLE.glob("*.wav"))])
    for number in range(COPIES * len(CHANGES)):
        start, length = RANDOM.integers(len(speech) - 64000), RANDOM.integers(16000, 64000)
        yield Clip(f"book-{number}", f"stretch {number}", speech[start : start + length], 16000)


def synthetic(work: Path) -> Iterator[Clip]:
    voices = ["en-us", "en-gb", "en-us+f3", "en-us+m3"]
    for text, voice, speed in product(SPOKEN, voices, ["130", "150", "160", "175", "180"]):
        subprocess.run(["espeak-ng", "-v", voice, "-s", speed, "-w", work / "said.wav", text], check=True)
        yield Clip(f"espeak-{text.split()[0]}_{voice}_{speed}", f"said {text}", *soundfile.read(work / "said.wav"))


def convert(sources: list[Path], targets: list[Path], options: str) -> None:
    inputs = [word for path in sources for word in ("-i", path)]
    outputs = [word for n, path in enumerate(targets) for word in ("-map", str(n), *options.split(), path)]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *outputs], check=True)


def build(work: Path, digits_folder: Path) -> None:
    """Write the originals, and copies named ``ID~CHANGE``. No original has two, which could find each other."""
    rows = []

    def write(clip: Clip) -> Path:
        soundfile.write(path := work / "audio" / f"{clip.id}.wav", clip.samples, clip.rate)
        rows.append({"id": clip.id, "audio_filepath": f"audio/{path.name}", "text": clip.text})
        return path

    (work / "audio").mkdir(parents=True, exist_ok=True)
    for clip in synthetic(work):
        write(clip)
    for clips in map(list, (digits(digits_folder), prompts(work), stretches())):
        for clip in clips:
            write(clip)
        drawn = iter(RANDOM.permutation(len(clips)))
        for number, (steps, codec) in enumerate(CHANGES.values()):
            copies = [clips[next(drawn)] for _ in range(COPIES)]
            for step in steps:
                copies = list(map(step, copies))
            paths = [write(copy._replace(id=f"{copy.id}~{number}")) for copy in copies]
            if codec:
                coded = [work / f"{n}.coded" for n in range(COPIES)]
                convert(paths, coded, codec)
                convert(coded, paths, "-f wav")
    (work / "list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def timed_groups(path: Path) -> tuple[dict[str, int], float]:
    with opened(path) as bundle:
        start = time.process_time()
        firsts = shared_sound(bundle).tolist()
        return dict(zip(bundle.ids, firsts, strict=True)), time.process_time() - start


def judge(path: Path) -> None:
    groups, seconds = timed_groups(path)
    found, takes = Counter(), {}
    for id, group in groups.items():
        original, _, change = id.partition("~")
        takes.setdefault(group, set()).add(original)
        if change:
            found[id.split("-")[0], int(change)] += group == groups[original]
    print(f"{path.stem}: {len(groups)} utterances in {seconds:.1f} s")
    for source in ("book", "prompts", "digits"):
        counts = [found[source, number] for number in range(len(CHANGES))]
        print(f"  {source:8} found of {COPIES}: {counts}, in all {sum(counts)}")
    print("  joined:", [sorted(originals) for originals in takes.values() if len(originals) > 1])


def without_recipe(path: Path) -> Path:
    """The same features and transcripts, as another tool's arrays."""
    arrays, imported = path.with_suffix(""), path.with_name(f"imported-{path.name}")
    if not imported.exists():
        arrays.mkdir(exist_ok=True)
        with opened(path) as bundle:
            for utterance in bundle:
                np.save(arrays / f"{utterance.id}.npy", utterance[bundle.main_stream])
            path.with_suffix(".txt").write_text("".join(f"{u.id} {u.transcript}\n" for u in bundle))
        speechpack.import_bundle(arrays, imported, text=path.with_suffix(".txt"))
    return imported


def scale(work: Path, digits_folder: Path) -> None:
    """Time the digits, and them at ten speeds. One in a hundred has a copy, which is cut and quieter."""
    (work / "speeds").mkdir(exist_ok=True)
    files: list[tuple[Path, int]] = []
    for number, (speed, clip) in enumerate(product(range(80, 130, 5), digits(digits_folder))):
        take = clip._replace(samples=soxr.resample(clip.samples, speed, 100))
        for copy, version in enumerate([take] if number % 100 else [take, quieter(trimmed(take, start=0.1))]):
            soundfile.write(path := work / "speeds" / f"{number}-{copy}.wav", version.samples, version.rate)
            files.append((path, number))
    for readers, tenths in product((1, 100, len(files)), (1, 10)):
        chosen = files[: len(files) * tenths // 10]
        rows = ({"audio_filepath": str(path.absolute()), "text": f"word {n // readers}"} for path, n in chosen)
        (work / "speeds.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        speechpack.prepare(work / "speeds.jsonl", work / "speeds.h5", recipe="hifigan", force=True)
        firsts, seconds = timed_groups(work / "speeds.h5")
        copies = [id for id in firsts if id.endswith("-1")]
        found = sum(firsts[id] == firsts[f"{id[:-1]}0"] for id in copies)
        others = len(firsts) - len(set(firsts.values())) - found
        print(f"{len(firsts)} clips, {readers} to a text: {seconds:.2f} s")
        print(f"  found {found} of {len(copies)} copies, and joined {others} others")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digits", type=Path, help="the folder `recordings` of the Free Spoken Digit Dataset")
    parser.add_argument("--work", type=Path, default=Path("out/takes"))
    parser.add_argument("--recipes", nargs="*", default=list(RECIPES), choices=list(RECIPES))
    parser.add_argument("--scaling", action="store_true", help="also time ten times as many clips")
    arguments = parser.parse_args()
    work = arguments.work
    if not (work / "list.jsonl").exists():
        build(work, arguments.digits)
    print("changes:", "; ".join(CHANGES))
    for recipe in arguments.recipes:
        path = work / f"{recipe}.h5"
        if not path.exists():
            speechpack.prepare(work / "list.jsonl", path, recipe=recipe, overrides=RECIPES[recipe])
        judge(path)
        if recipe in IMPORTED:
            judge(without_recipe(path))
    if arguments.scaling:
        scale(work, arguments.digits)


if __name__ == "__main__":
    main()
