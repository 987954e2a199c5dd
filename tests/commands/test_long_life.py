"""A corpus lives for a long time. A simple model says what its bundle and its parts must hold after every step."""

import itertools
import random
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import RATE, speech, write, write_audio

import speechpack

RECIPE = {"audio": {"sample_rate": RATE}, "streams": {"audio": {"kind": "waveform"}, "text": {}, "speaker": {}}}
SLOT_S, SLOTS = 0.25, 60
CONDITIONS = {"": lambda score: True, "not score < 3": lambda score: score is None or score >= 3}


@dataclass(eq=False)
class Clip:
    """One stretch of one take. Cutting it again gives another sound, about which nothing is decided."""

    slot: int
    id: str
    text: str
    speaker: str
    has_own_file: bool
    cuts: int = 0

    @property
    def sound(self):
        return self.slot, self.cuts

    @property
    def span(self):
        return self.slot * SLOT_S + 0.02 + self.cuts / 1000, (self.slot + 1) * SLOT_S - 0.02


class Life:
    """Each public method is a step. The model knows clips by their sounds, and never by their ids."""

    def __init__(self, folder, seed):
        self.home, self.random, self.numbers = folder / "project", random.Random(seed), itertools.count()
        self.corpus_name = "corpus"
        self.recording = speech(SLOT_S * SLOTS)
        write_audio(self.corpus / "long.wav", self.recording)
        self.clips, self.removed, self.free_slots = [], [], list(range(SLOTS))
        self.left_out, self.texts, self.scores, self.where = set(), {}, {}, ""
        self.parts, self.labels, self.seen_as, self.rows_given, self.old_options = {}, {}, {}, set(), [{}]
        for _ in range(14):
            self.add()
        self.write_corpus()
        speechpack.prepare(self.corpus, self.bundle, recipe=RECIPE, columns=self.table("id,score", [("nobody", 1)]))
        self.check()
        speechpack.split(self.bundle, self.home / "splits", test="25%", dev=2)
        self.check_parts()

    corpus = property(lambda self: self.home / self.corpus_name)
    bundle = property(lambda self: self.home / "out/corpus.h5")

    def new_text(self):
        number = next(self.numbers)
        return f"Words {number}{chr(self.random.choice([33, 97, 945, 1072]) + number % 25)}".replace('"', "")

    def samples(self, clip):
        start, end = (round(seconds * RATE) for seconds in clip.span)
        return self.recording[start:end]

    def write_corpus(self):
        shutil.rmtree(self.corpus / "clips", ignore_errors=True)
        lines = ["id\tfile\tstart\tend\ttext\tspeaker"]
        for clip in self.clips:
            file, (start, end) = "long.wav", clip.span
            if clip.has_own_file:
                file, start, end = f"clips/{clip.id}.{self.random.choice(['wav', 'flac'])}", 0, end - start
                write_audio(self.corpus / file, self.samples(clip))
            lines.append(f"{clip.id}\t{file}\t{start:.3f}\t{end:.3f}\t{clip.text}\t{clip.speaker}")
        write(self.corpus / "list.tsv", "\n".join(lines))

    def table(self, header, rows):
        lines = [header, *(",".join(f'"{cell}"' for cell in row) for row in rows)]
        return write(self.home / f"tables/{next(self.numbers)}.csv", "\n".join(lines))

    # The corpus changes.

    def add(self):
        if self.free_slots:
            speaker, has_own_file = f"s{self.random.randrange(30)}", self.random.random() < 0.5
            clip = Clip(self.free_slots.pop(), f"n{next(self.numbers)}", self.new_text(), speaker, has_own_file)
            self.clips.insert(self.random.randrange(len(self.clips) + 1), clip)

    def remove(self):
        if len(self.clips) > 12:
            self.removed.append(self.clips.pop(self.random.randrange(len(self.clips))))

    def restore(self):
        if self.removed:
            self.clips.append(self.removed.pop(0))
            self.clips[-1].id = f"n{next(self.numbers)}"

    def cut_again(self):
        unmoved = [clip for clip in self.clips if not clip.has_own_file]
        if unmoved:
            self.random.choice(unmoved).cuts += 1

    def rename(self):
        one, other = self.random.sample(self.clips, 2)
        one.id, other.id = other.id, self.random.choice([one.id, f"n{next(self.numbers)}"])

    def number_by_row(self):
        for number, clip in enumerate(self.clips):
            clip.id = f"row{number}"

    def retype(self):
        self.random.choice(self.clips).text = self.new_text()

    # The owner decides, by the ids that the bundle showed last, and runs it again.

    def choose(self, *row):
        """A clip that the owner saw, and a row about it that was never given before."""
        seen = [clip for clip in self.clips if clip.sound in self.seen_as]
        clip = self.random.choice([own for own in seen if (self.seen_as[own.sound], *row) not in self.rows_given])
        self.rows_given.add(row := (self.seen_as[clip.sound], *row))
        return clip.sound, row

    def correct(self):
        sound, row = self.choose("keep", text := self.new_text())
        self.texts[sound] = text
        self.left_out.discard(sound)
        self.run(corrections=self.table("id,action,text", [row]))

    def drop_or_keep(self):
        sound, row = self.choose(action := "drop" if len(self.left_out) < 4 else "keep", "")
        self.left_out.add(sound) if action == "drop" else self.left_out.discard(sound)
        self.run(corrections=self.table("id,action,text", [row]))

    def exclude(self):
        if len(self.left_out) < 4:
            sound, row = self.choose()
            self.left_out.add(sound)
            self.run(exclude=write(self.home / f"tables/{next(self.numbers)}.txt", row[0]))

    def score(self):
        sound, row = self.choose(score := self.random.randrange(1, 9) + next(self.numbers) / 1000)
        self.scores[sound] = score
        self.run(columns=self.table("id,score", [row]))

    def filter(self):
        if any(clip.sound in self.scores for clip in self.clips):
            self.where = self.random.choice(list(CONDITIONS))
            self.run(where=self.where)

    def run_from_history(self):
        options = self.random.choice(self.old_options)
        self.run(**{name: self.home / path for name, path in options.items()})

    def run(self, **options):
        self.write_corpus()
        if "where" not in options:
            self.old_options.append({name: path.relative_to(self.home) for name, path in options.items()})
        how = self.random.choice(["update", "force", "reuse"])
        if how == "update":
            speechpack.update(self.bundle, **options)
        else:
            options |= {"force": True} if how == "force" else {"reuse": self.bundle}
            speechpack.prepare(self.corpus, self.bundle, recipe=RECIPE, **options)
        self.check()

    def split(self):
        self.run()
        options = self.random.choice([None, {}, {"test": "25%", "dev": 2}, {"test": "30%", "force": True}])
        try:
            if options is None:
                speechpack.update(self.home / "splits")
            else:
                speechpack.split(self.bundle, self.home / "splits", **options)
        except speechpack.SpeechpackError as error:
            empty = {"test", "dev"} - {self.parts.get(clip.slot) for clip in self.expected().values()}
            assert any(f"{name} would be empty" in str(error) for name in empty)
        else:
            self.check_parts()

    def move_project(self):
        self.home = self.home.rename(self.home.with_name(f"project{next(self.numbers)}"))

    def move_corpus(self):
        self.corpus_name = self.corpus.rename(self.home / f"corpus{next(self.numbers)}").name
        self.write_corpus()
        speechpack.update(self.bundle, audio_root=self.corpus)
        self.check()

    # What must hold.

    def expected(self):
        meets = CONDITIONS[self.where]
        return {c.id: c for c in self.clips if c.sound not in self.left_out and meets(self.scores.get(c.sound))}

    def check(self):
        expected = self.expected()
        with speechpack.open(self.bundle) as bundle:
            assert bundle.ids == sorted(expected)
            for name in ("text", "speaker"):
                before, self.labels[name] = self.labels.get(name, []), bundle.streams[name].labels
                assert self.labels[name][: len(before)] == before
            for utterance in bundle:
                self.check_utterance(utterance, expected[utterance.id])
        decided = self.left_out | self.texts.keys() | self.scores.keys()
        self.seen_as = {clip.sound: clip.id for clip in self.clips if clip.id in expected or clip.sound in decided}

    def check_utterance(self, utterance, clip):
        np.testing.assert_array_equal(utterance.audio() * 32768, self.samples(clip))
        assert utterance.transcript == self.texts.get(clip.sound, clip.text)
        assert "".join(self.labels["text"][id] for id in utterance["text"]) == utterance.transcript
        assert self.labels["speaker"][utterance["speaker"][0]] == clip.speaker
        assert utterance.extra.get("score") == (str(self.scores[clip.sound]) if clip.sound in self.scores else None)

    def check_parts(self):
        expected, found = self.expected(), []
        for name in ("train", "dev", "test"):
            with speechpack.open(self.home / f"splits/{name}.h5") as part:
                found += part.ids
                for utterance in part:
                    self.check_utterance(utterance, clip := expected[utterance.id])
                    assert self.parts.setdefault(clip.slot, name) == name  # another cut of it stays there too
        assert sorted(found) == sorted(expected)


STEPS = [
    *(Life.add, Life.add, Life.remove, Life.restore, Life.cut_again, Life.rename, Life.number_by_row, Life.retype),
    *(Life.correct, Life.drop_or_keep, Life.exclude, Life.score, Life.filter, Life.run_from_history, Life.run),
    *(Life.split, Life.split, Life.move_project, Life.move_corpus),
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_no_decision_no_id_and_no_part_changes_in_a_long_life(tmp_path, seed):
    life = Life(tmp_path, seed)
    for _ in range(3):
        for step in life.random.sample(STEPS, len(STEPS)):
            step(life)
    life.split()
    assert life.texts and life.left_out and set(life.parts.values()) == {"train", "dev", "test"}
