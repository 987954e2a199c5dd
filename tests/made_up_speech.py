"""A language in which each letter is a pair of resonances, so that the time of every sound is known."""

import numpy as np
from helpers import RATE, write, write_audio

LETTERS = "abdefgiklmnoprstu"
_random = np.random.default_rng(0)
VOCABULARY = sorted({"".join(_random.choice(list(LETTERS), _random.integers(3, 7), replace=False)) for _ in range(40)})
VOICES = {"low": (110, 0.93), "high": (215, 1.07)}  # the pitch, and the scale of the resonances


def sound_of(letter, seconds, voice, random):
    (pitch, scale), number, count = VOICES[voice], LETTERS.index(letter), round(seconds * RATE)
    pulses = np.diff(np.floor(np.arange(count + 1) * pitch * random.uniform(0.9, 1.1) / RATE))
    hz = np.fft.rfftfreq(count, 1 / RATE)
    peaks = np.array([300 + 170 * (number % 4), 1200 + 450 * (number // 4)]) * scale * random.uniform(0.97, 1.03)
    gains = sum(1 / (1 + ((hz - peak) / 90) ** 2) for peak in peaks)
    samples = np.fft.irfft(np.fft.rfft(pulses + random.normal(0, 0.03, count)) * gains, count)
    return 0.1 * samples / samples.std()


def say(words, voice, random):
    """The samples, and each letter with its start and end."""
    pieces, times = [np.zeros(round(random.uniform(0.1, 0.4) * RATE))], []
    for word in words:
        for letter in word:
            start = sum(map(len, pieces)) / RATE
            pieces.append(sound_of(letter, random.uniform(0.05, 0.12), voice, random))
            times.append((letter, start, start + len(pieces[-1]) / RATE))
        pieces.append(np.zeros(RATE // 10 * (random.random() < 0.3)))
    samples = np.concatenate([*pieces, np.zeros(RATE // 5)])
    return samples + random.normal(0, 0.001, len(samples)), times


class MadeUpCorpus:
    """Its `texts` and `speakers` may be changed before `write_list`."""

    def __init__(self, folder, count=80):
        self.folder, self.texts, self.speakers, self.times = folder, {}, {}, {}
        random = np.random.default_rng(1)
        for number in range(count):
            id, words = f"u{number:02}", random.choice(VOCABULARY, random.integers(4, 7), replace=False).tolist()
            self.texts[id], self.speakers[id] = " ".join(words), list(VOICES)[number % 2]
            samples, self.times[id] = say(words, self.speakers[id], random)
            write_audio(folder / f"{id}.wav", samples)
        self.write_list()

    def write_list(self):
        rows = "".join(f"{id}\t{text}\t{self.speakers[id]}\n" for id, text in self.texts.items())
        write(self.folder / "prompts.tsv", "id\ttext\tspeaker\n" + rows)
        return self.folder
