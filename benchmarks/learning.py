"""How many planted faults `inspect --listen self` finds in a bundle's speech, and how near `align`'s boundaries are.

python benchmarks/learning.py faults BUNDLE... [--rounds 5] [--language CODE]
python benchmarks/learning.py strangers BUNDLE OTHER_BUNDLE
python benchmarks/learning.py boundaries FOLDER_OF_WAVS_AND_TEXTGRIDS
"""

import argparse
import os
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr
from praatio import textgrid

import speechpack

NO_SPEECH = re.compile(r"^silence/|beep|2tone|tt-monkeys")  # among Asterisk's prompts
PLANTED = 0.025
"""The share of the lines that get each kind of fault."""
TEXT_KINDS = ("wrong_text", "shifted_text")


class Trial:
    """A bundle's clips as a corpus, whose texts and speakers can be changed."""

    def __init__(self, path, folder, speaker=None):
        self.folder = folder
        with speechpack.open(path) as bundle:
            self.rate, self.texts, self.speakers = bundle.recipe["audio"]["sample_rate"], [], []
            for own in (own for own in bundle if not NO_SPEECH.search(own.id) and speaker in (None, own.speaker)):
                self.add(own.audio(), own.transcript, own.speaker)

    def add(self, samples, text, speaker):
        soundfile.write(self.folder / f"{len(self.texts):05}.wav", samples, self.rate)
        self.texts.append(text)
        self.speakers.append(speaker or "")

    def listen(self, texts, speakers, language=None):
        """The flagged clips by kind, the report, and the CPU seconds for an hour."""
        rows = [{"file": f"{n:05}.wav", "text": texts[n], "speaker": speakers[n]} for n in range(len(texts))]
        options = {"recipe": "waveform", "overrides": [f"audio.sample_rate={self.rate}"], "force": True, "forget": True}
        speechpack.prepare(rows, self.folder / "trial.h5", audio_root=self.folder, **options)
        start = time.process_time()
        report = speechpack.inspect(self.folder / "trial.h5", listen="self", language=language)
        flagged = {kind: set() for kind in (*TEXT_KINDS, "other_voice")}
        for finding in (own for own in report["findings"] if own["id"] and own["kind"] in flagged):
            flagged[finding["kind"]].add(int(finding["id"]))
        return flagged, report, (time.process_time() - start) / report["hours"]


def with_text_faults(texts, random):
    """The texts, and the kind of each fault. The words have three letters or more, in texts of four words or more."""
    texts, kinds, count = list(texts), {}, round(PLANTED * len(texts))
    pool = [word for text in texts for word in text.split() if len(word) > 2 and word.isalpha()]
    long = [
        n for n in random.permutation(len(texts)) if len(texts[n].split()) > 3 and set(texts[n].split()) & set(pool)
    ]
    for number, kind in zip(long, ["a word missing", "a word changed"] * count, strict=False):
        words = texts[number].split()
        place = random.choice([n for n, word in enumerate(words) if len(word) > 2 and word.isalpha()])
        other = next(word for word in random.choice(pool, 50) if word.lower() != words[place].lower())
        words[place : place + 1] = [] if kind == "a word missing" else [other]
        texts[number], kinds[number] = " ".join(words), kind
    by_length = sorted(set(range(len(texts))) - set(kinds), key=lambda n: (len(texts[n]), random.random()))
    for place in random.choice(range(0, len(by_length) - 1, 2), count // 2 + 1, replace=False):
        first, second = by_length[place : place + 2]
        if re.findall(r"\w+", texts[first].lower()) != re.findall(r"\w+", texts[second].lower()):
            texts[first], texts[second] = texts[second], texts[first]
            words = min(len(re.findall(r"[^\W\d]{2,}", texts[number])) for number in (first, second))
            kinds[first] = kinds[second] = "swapped" if words > 1 else "swapped, with at most one word"
    return texts, kinds


def faults(path, folder, rounds, language):
    trial, random = Trial(path, folder), np.random.default_rng(0)
    everyone, names = set(range(len(trial.texts))), sorted(set(trial.speakers))
    planted, found = Counter(), Counter()

    def count(kind, clips, flagged):
        planted[kind] += len(clips)
        found[kind] += len(clips & flagged)

    flagged, report, cpu_s = trial.listen(trial.texts, trial.speakers, language)
    count("lines as they are", everyone, flagged["wrong_text"] | flagged["shifted_text"])
    count("voices as they are", everyone, flagged["other_voice"])
    for _ in range(rounds):
        (texts, kinds), speakers = with_text_faults(trial.texts, random), list(trial.speakers)
        renamed = set(
            random.choice(len(texts), round(PLANTED * len(texts)) if names[1:] else 0, replace=False).tolist()
        )
        for number in renamed:
            speakers[number] = random.choice([name for name in names if name != speakers[number]])
        flagged, _, _ = trial.listen(texts, speakers, language)
        wrong = flagged["wrong_text"] | flagged["shifted_text"]
        count("right lines among the faults", everyone - set(kinds), wrong)
        for kind in sorted(set(kinds.values())):
            count(kind, {number for number in kinds if kinds[number] == kind}, wrong)
        count("under a wrong name", renamed, flagged["other_voice"])
        count("right names among the faults", everyone - renamed, flagged["other_voice"])
    print(f"\n{path}: {report['hours'] * 60:.0f} min, {cpu_s:.0f} CPU-s an hour, {report['listening']}")
    for kind in filter(planted.get, planted):
        print(f"  {kind}: {found[kind]} of {planted[kind]} flagged ({found[kind] / planted[kind]:.1%})")


def strangers(path, other_path, folder, speaker, other):
    trial = Trial(path, folder, speaker)
    own = len(trial.texts)
    with speechpack.open(other_path) as bundle:
        clips = [
            clip
            for clip in bundle
            if clip.duration > 1 and not NO_SPEECH.search(clip.id) and other in (None, clip.speaker)
        ]
        for clip in clips[:: len(clips) // 5][:5]:
            samples = soxr.resample(clip.audio(), bundle.recipe["audio"]["sample_rate"], trial.rate)
            trial.add(samples, clip.transcript, trial.speakers[0])
    flagged = trial.listen(trial.texts, trial.speakers)[0]["other_voice"]
    print(
        f"{sum(n >= own for n in flagged)} of 5 strangers and {sum(n < own for n in flagged)} of {own} others flagged"
    )


def phones_in(path):
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    return [own for own in grid.getTier("phones").entries if own.label.strip()] if "phones" in grid.tierNames else []


def boundaries(corpus, folder):
    """Each clip is given its reference's phones, through a lexicon. A folder is a speaker."""
    references = {path: phones for path in sorted(corpus.glob("[!_]*/*.TextGrid")) if (phones := phones_in(path))}
    references = {path: phones for path, phones in references.items() if path.with_suffix(".wav").exists()}
    words = {path: "w" + "".join(chr(97 + int(digit)) for digit in str(n)) for n, path in enumerate(references)}
    lines = (
        f"{words[path]} {' '.join(''.join(own.label.split()) for own in phones)}\n"
        for path, phones in references.items()
    )
    (folder / "lexicon.txt").write_text("".join(lines), encoding="utf-8")
    rows = [
        {"id": word, "file": path.with_suffix(".wav"), "text": word, "speaker": path.parent.name}
        for path, word in words.items()
    ]
    speechpack.prepare(rows, folder / "all.h5", audio_root=corpus, recipe="waveform")
    start = time.process_time()
    report = speechpack.align(folder / "all.h5", folder / "aligned", lexicon=folder / "lexicon.txt", allow="wrong_text")
    seconds, errors = time.process_time() - start, []
    for path, word in words.items():
        if (aligned := folder / f"aligned/{word}.TextGrid").exists():
            pairs = zip(references[path], phones_in(aligned), strict=True)
            errors += [1000 * abs(a - b) for theirs, ours in pairs for a, b in zip(theirs[:2], ours[:2], strict=True)]
    print(f"{report['aligned']} of {report['utterances']} in {seconds:.0f} CPU-s: a mean of {np.mean(errors):.1f} ms,")
    print(f"a median of {np.median(errors):.1f}, and {np.mean(np.array(errors) <= 20):.0%} within 20")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["faults", "strangers", "boundaries"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--language")
    parser.add_argument("--speakers", nargs=2, default=[None, None], help="one of each of the two bundles")
    options = parser.parse_args()
    for path in options.paths if options.what == "faults" else options.paths[:1]:
        with tempfile.TemporaryDirectory() as name:
            os.environ["SPEECHPACK_CACHE"] = name
            if options.what == "faults":
                faults(path, Path(name), options.rounds, options.language)
            elif options.what == "strangers":
                strangers(path, options.paths[1], Path(name), *options.speakers)
            else:
                boundaries(path.resolve(), Path(name))


if __name__ == "__main__":
    main()
