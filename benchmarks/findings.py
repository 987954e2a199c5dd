"""How many planted faults `speechpack inspect` finds in Asterisk's prompts, and how many sound clips it flags."""

import argparse
import re
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr

import speechpack

VOICES = {"en": "en_US_f_Allison", "fr": "fr_CA_f_June", "ru": "ru_RU_f_IvrvoiceRU"}
RATE = 8000
RECIPE = {"recipe": "waveform", "overrides": [f"audio.sample_rate={RATE}"], "force": True}
PLANTED = 30


def cut_short(samples: np.ndarray) -> np.ndarray:
    half = len(samples) // 2
    return samples[: half + np.abs(samples[half:]).argmax()]


def clipped(samples: np.ndarray) -> np.ndarray:
    return np.clip(samples / np.quantile(np.abs(samples), 0.99), -1, 1)


AUDIO_FAULTS = {
    ("noisy", "white noise at 15 dB"): lambda x: (
        x + np.random.default_rng(len(x)).normal(0, x.std() / 10**0.75, len(x))
    ),
    ("clipping", "1% of the samples clipped"): clipped,
    ("quiet", "20 dB quieter"): lambda x: x / 10,
    ("leading_silence", "1.5 s more"): lambda x: np.pad(x, (3 * RATE // 2, 0)),
    ("trailing_silence", "1.5 s more"): lambda x: np.pad(x, (0, 3 * RATE // 2)),
    ("dc_offset", "0.05"): lambda x: x + 0.05,
    ("low_bandwidth", "half the band removed"): lambda x: soxr.resample(soxr.resample(x, 2, 1), 1, 2),
    ("abrupt_end", "cut at a loud moment"): cut_short,
}
TEXT_FAULTS = {
    ("too_much_text", "three times the text"): lambda text: " ".join([text] * 3),
    ("too_little_text", "a third of the words"): lambda text: " ".join(text.split()[: len(text.split()) // 3]),
    ("rare_characters", "an invisible one, once"): lambda text: f"{text}\u200b",
}


class Trial:
    """One of Asterisk's voices, without its beeps and silences, in which faults can be planted."""

    def __init__(self, language: str, folder: Path) -> None:
        prompts = f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
        speechpack.prepare(
            f"/usr/share/asterisk/sounds/{VOICES[language]}", folder / "all.h5", prompts=prompts, **RECIPE
        )
        with speechpack.open(folder / "all.h5") as bundle:
            spoken = [u for u in bundle if not re.search(r"^silence/|beep|2tone|tt-monkeys", u.id)]
            self.clips, self.texts = [u.audio() for u in spoken], [u.transcript for u in spoken]
        self.folder, self.random = folder, np.random.default_rng(0)

    def choose(self, least_words: int = 1, count: int = PLANTED) -> list[int]:
        possible = [n for n, text in enumerate(self.texts) if len(text.split()) >= least_words]
        return self.random.choice(possible, count, replace=False).tolist()

    def flagged(
        self, clips: dict[int, np.ndarray], texts: dict[int, str], model: str | None = None
    ) -> dict[str, set[int]]:
        """By kind, the clips that are flagged once some are replaced."""
        (corpus := self.folder / "corpus").mkdir(exist_ok=True)
        for number, clip in enumerate(self.clips):
            soundfile.write(corpus / f"{number:04}.wav", np.clip(clips.get(number, clip), -1, 1), RATE)
        lines = (f"{number:04}\t{texts.get(number, text)}\n" for number, text in enumerate(self.texts))
        (corpus / "prompts.tsv").write_text("".join(lines))
        speechpack.prepare(corpus, self.folder / "trial.h5", **RECIPE)
        found: dict[str, set[int]] = {}
        for finding in speechpack.inspect(self.folder / "trial.h5", listen=model)["findings"]:
            found.setdefault(finding["kind"], set()).update([int(finding["id"])] if finding["id"] else [])
        return found


def measure_without_a_model(trial: Trial) -> dict[tuple[str, str], str]:
    clean, cells = trial.flagged({}, {}), {}

    def add(fault: tuple[str, str], clips: dict[int, np.ndarray], texts: dict[int, str]) -> None:
        planted = clips.keys() | texts.keys()
        found = trial.flagged(clips, texts).get(fault[0], set()) & planted
        cells[fault] = f"{len(found)}/{len(planted)}, {len(clean.get(fault[0], ())) / len(trial.clips):.1%}"

    for fault, change in AUDIO_FAULTS.items():
        add(fault, {n: change(trial.clips[n]) for n in trial.choose()}, {})
    for fault, change in TEXT_FAULTS.items():
        chosen = trial.choose(least_words=6, count=1 if fault[0] == "rare_characters" else PLANTED)
        add(fault, {}, {n: change(trial.texts[n]) for n in chosen})
    chosen = trial.choose(count=2 * PLANTED)
    add(
        ("duplicate", "another clip's audio"),
        dict(zip(chosen, (trial.clips[n] for n in chosen[PLANTED:]), strict=False)),
        {},
    )
    cells["any", "none"] = f"{len(set().union(*clean.values())) / len(trial.clips):.1%}"
    return cells


def with_word_error(trial: Trial, number: int, kind: str) -> str:
    words = trial.texts[number].split()
    others = [word for text in trial.texts for word in text.lower().split() if word.isalpha()]
    place = trial.random.choice([n for n, word in enumerate(words) if any(map(str.isalnum, word))])
    other = trial.random.choice([word for word in others if word != words[place].lower().strip(".,")])
    words[place : place + (kind != "added")] = [] if kind == "missing" else [other]
    return " ".join(words)


def measure_listening(trial: Trial, model: str, rounds: int) -> None:
    def wrong(texts: dict[int, str]) -> set[int]:
        found = trial.flagged({}, texts, model)
        return found.get("wrong_text", set()) | found.get("shifted_text", set())

    alarms = wrong({})
    print(f"\n| Transcript | Flagged |\n|---|---|\n| as it is | {len(alarms)} of {len(trial.texts)} |")
    planted, found = Counter[str](), Counter[str]()
    for _ in range(rounds):
        start = trial.random.integers(len(trial.texts) - 20)
        faults = {n: ("shifted", trial.texts[n + 1]) for n in range(start, start + 20)}
        pairs = np.reshape(trial.choose(count=20), (-1, 2)).tolist()
        faults |= {a: ("swapped", trial.texts[b]) for pair in pairs for a, b in (pair, pair[::-1])}
        for number, kind in zip(trial.choose(4, 90), ["missing", "added", "changed"] * 30, strict=True):
            faults.setdefault(number, (f"a word {kind}", with_word_error(trial, number, kind)))
        faults = {n: fault for n, fault in faults.items() if fault[1] != trial.texts[n]}
        flagged = wrong({number: text for number, (_, text) in faults.items()})
        planted.update(kind for kind, _ in faults.values())
        found.update(kind for number, (kind, _) in faults.items() if number in flagged)
    for kind, count in planted.items():
        print(f"| {kind} | {found[kind]} of {count} ({found[kind] / count:.0%}) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listen", metavar="MODEL", help="measure this English CTC model's findings instead")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.listen:
            measure_listening(Trial("en", Path(name)), options.listen, options.rounds)
            return
        columns = [measure_without_a_model(Trial(language, Path(name))) for language in VOICES]
    print(f"| Finding | Planted | {' | '.join(VOICES)} |\n|---|---|---|---|---|")
    for fault in columns[0]:
        print(f"| `{fault[0]}` | {fault[1]} | {' | '.join(column[fault] for column in columns)} |")


if __name__ == "__main__":
    main()
