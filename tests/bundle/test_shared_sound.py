"""Which utterances share sound: the same samples, overlapping segments, and changed copies of a take."""

import json
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from helpers import EXAMPLE, FIXTURES, RATE, RECIPES_WITHOUT_FOLDERS, needs, speech, write, write_audio

import speechpack
from speechpack.api.bundle import opened
from speechpack.bundle import shared_sound as module
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shared_sound import shared_sound

CLIPS = [soundfile.read(path)[0] for path in sorted(EXAMPLE.glob("*.wav"))]
TAKE, OTHER = CLIPS[1][: 2 * RATE], CLIPS[4][: 2 * RATE]


def groups(bundle):
    """The ids of each group with more than one member."""
    with opened(bundle) as reader:
        members = {}
        for index, (id, first) in enumerate(zip(reader.ids, shared_sound(reader).tolist(), strict=True)):
            assert first in members or first == index
            members.setdefault(first, []).append(id)
    return [ids for ids in members.values() if len(ids) > 1]


def pack(folder, rows, recipe="kaldi-fbank", **options):
    write(folder / "list.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    speechpack.prepare(folder / "list.jsonl", folder / "o.h5", recipe=recipe, **options)
    return folder / "o.h5"


def clip(folder, name, samples, rate=RATE, text="the same words", **options):
    write_audio(folder / name, samples, rate, **options)
    return {"id": name.split(".")[0], "audio_filepath": name, "text": text}


def versions(folder):
    """Changed copies of a take, whose ids begin with `a`, and two other sounds with its words."""
    noise = np.random.default_rng(0).normal(0, 1e-3, 12_345)
    return [
        clip(folder, "a.wav", TAKE),
        clip(folder, "a-cut.wav", TAKE[5003:-3001]),
        clip(folder, "a-mp3.mp3", np.pad(TAKE, (1105, 0))),
        clip(folder, "a-padded.wav", np.concatenate([noise, TAKE, np.zeros(RATE)])),
        clip(folder, "a-phone.wav", soxr.resample(TAKE, RATE, 8000), 8000, subtype="ULAW"),
        clip(folder, "a-quiet.flac", soxr.resample(TAKE / 8, RATE, 44100), 44100, text="The same words!"),
        clip(folder, "faster.wav", soxr.resample(TAKE, 103, 100)),
        clip(folder, "other.wav", OTHER),
    ]


VERSIONS = [["a", "a-cut", "a-mp3", "a-padded", "a-phone", "a-quiet"]]
QUICK = ("hifigan", "kaldi-mfcc", "mulaw", "vits", "whisper-80")


@pytest.mark.parametrize(
    "recipe",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in RECIPES_WITHOUT_FOLDERS],
)
def test_the_copies_of_a_take_are_found_in_every_recipe(tmp_path, recipe):
    assert groups(pack(tmp_path, versions(tmp_path), recipe)) == VERSIONS


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("whisper-80", ["audio.length=480000"]),
        ("hifigan", ["audio.trim={top_db: 25}", "audio.normalize={rms_db: -25}", "streams.mel.dtype=float16"]),
        ("kaldi-fbank", ["streams.fbank.hop=40", "streams.fbank.deltas=2"]),
        ("mulaw", ["streams.audio.frame_size=16"]),
    ],
)
def test_the_copies_of_a_take_are_found_with_other_settings(tmp_path, recipe, overrides):
    assert groups(pack(tmp_path, versions(tmp_path), recipe, overrides=overrides)) == VERSIONS


@pytest.mark.parametrize(
    ("recipe", "change"),
    [
        ("kaldi-fbank", lambda rows: rows),
        ("kaldi-fbank", lambda rows: (rows - rows.mean(axis=0)) / 4),
        ("kaldi-mfcc", lambda rows: rows),
        ("hifigan", np.exp),
        ("hifigan", lambda rows: 8.7 * rows),
        ("whisper-80", lambda rows: rows),
        ("vits", lambda rows: rows),
    ],
    ids=["fbank", "normalised", "mfcc", "magnitudes", "decibels", "whisper", "linear"],
)
def test_the_copies_of_a_take_are_found_in_another_tools_features(tmp_path, recipe, change):
    (tmp_path / "arrays").mkdir()
    with opened(pack(tmp_path, versions(tmp_path), recipe)) as reader:
        for utterance in reader:
            np.save(tmp_path / "arrays" / f"{utterance.id}.npy", change(utterance[reader.main_stream]))
        text = write(tmp_path / "text", "".join(f"{id} the same words\n" for id in reader.ids))
    speechpack.import_bundle(tmp_path / "arrays", tmp_path / "imported.h5", text=text)
    assert groups(tmp_path / "imported.h5") == VERSIONS


@needs("ffmpeg")
@pytest.mark.slow
@pytest.mark.parametrize("recipe", QUICK)
def test_codecs_and_their_delays_do_not_hide_a_take(tmp_path, recipe):
    rows = [clip(tmp_path, "a.wav", TAKE), clip(tmp_path, "other.wav", OTHER)]
    for codec in ("aac", "mp3", "opus"):
        subprocess.run(["ffmpeg", "-v", "error", "-i", "a.wav", "-b:a", "32k", f"a.{codec}"], cwd=tmp_path, check=True)
        rows.append({"id": codec, "audio_filepath": f"a.{codec}", "text": "the same words"})
    assert groups(pack(tmp_path, rows, recipe)) == [["a", "aac", "mp3", "opus"]]


def test_a_take_is_found_across_a_mix_and_only_within_a_selection(tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    first = pack(one, [clip(one, "a.wav", TAKE), clip(one, "b.wav", OTHER)])
    second = pack(two, [clip(two, "c.mp3", OTHER[999:]), clip(two, "d.mp3", TAKE)], overrides=["audio.normalize=0.9"])
    with speechpack.mix({"one": first, "two": second}) as mixed:
        a, b, c, d = mixed.ids
        assert groups(mixed) == [[a, d], [b, c]]
        assert groups(mixed.select(ids=[b, c, d])) == [[b, c]]


def test_a_bundle_of_an_earlier_release_is_searched():
    with opened(FIXTURES / "format-1.h5") as reader:
        assert module.level_maker(reader, [0])(reader.read(reader.main_stream, 0)).ndim == 2
    assert groups(FIXTURES / "format-1.h5") == []


def test_silence_tones_and_tiny_clips_are_like_nothing(tmp_path):
    tone = 0.3 * np.sin(2 * np.pi * 440 / RATE * np.arange(RATE))
    sounds = [tone, tone[:9000] / 2, TAKE[9000:9500], TAKE[9000:9600], np.full(8000, 0.01), np.full(9000, 0.01)]
    rows = [clip(tmp_path, f"{n}.wav", samples) for n, samples in enumerate(sounds)]
    for recipe in ("kaldi-fbank", "waveform"):
        assert groups(pack(tmp_path, rows, recipe, force=True)) == []


def test_unique_and_missing_transcripts_cost_no_reading(tmp_path, monkeypatch):
    rows = [clip(tmp_path, "a.wav", TAKE, text="one"), clip(tmp_path, "b.mp3", TAKE, text="two")]
    bundle = pack(tmp_path, [*rows, clip(tmp_path, "c.flac", soundfile.read(tmp_path / "a.wav")[0], text="three")])
    speechpack.prepare(tmp_path, tmp_path / "audio.h5", layout="audio", recipe="hifigan-train")
    monkeypatch.delattr(BundleReader, "read")
    assert groups(bundle) == groups(tmp_path / "audio.h5") == [["a", "c"]]


def test_many_clips_of_one_word_take_a_few_comparisons_each(tmp_path, monkeypatch):
    """Each speed gives other takes of the same 0.5 s, which are the hardest to tell apart."""
    whole = np.concatenate(CLIPS)
    pieces = [piece for piece in whole[: 48 * 8000].reshape(48, -1) if piece.std() > whole.std() / 2]
    takes = [soxr.resample(piece, 100, speed) for piece in pieces for speed in (90, 95, 100, 105, 110)]
    rows = [clip(tmp_path, f"{n:03}.wav", take) for n, take in enumerate(takes)]
    copied = range(0, len(takes), 20)
    rows += [clip(tmp_path, f"{n:03}-copy.wav", takes[n][777:] / 3) for n in copied]
    compared = []
    compare = module.is_same_take
    monkeypatch.setattr(module, "is_same_take", lambda *pair: compared.append(1) or compare(*pair))
    assert groups(pack(tmp_path, rows, "hifigan")) == [[f"{n:03}", f"{n:03}-copy"] for n in copied]
    assert len(rows) > 150
    assert len(compared) < 3 * len(rows)


def test_two_sets_of_many_close_copies_find_each_other(tmp_path):
    rows = [clip(tmp_path, f"{cut}-{n}.wav", TAKE[cut:] / (1 + n / 10)) for cut in (0, 1100) for n in range(12)]
    assert list(map(len, groups(pack(tmp_path, rows)))) == [24]


def segments(folder, spans, samples=None, **options):
    """``spans`` has each id's start and end, or nothing for the whole file."""
    write_audio(folder / "talk.wav", speech(20) if samples is None else samples)
    rows = [
        {"id": id, "audio_filepath": "talk.wav", "text": f"{id} says"} | dict(zip(("start", "end"), span, strict=False))
        for id, span in spans.items()
    ]
    return pack(folder, rows, **options)


def test_segments_that_overlap_by_more_than_rounding_are_one_group(tmp_path):
    spans = {"a": (0, 5), "b": (1, 2), "c": (4.9, 6), "d": (5.99, 7), "e": (7, 8), "f": (9, 10), "g": (9.98, 11)}
    assert groups(segments(tmp_path, spans)) == [["a", "b", "c"], ["f", "g"]]


def test_a_whole_file_shares_sound_with_its_segments(tmp_path):
    cut, whole = segments(tmp_path / "cut", {"a": (1, 2), "b": (19, 20)}), segments(tmp_path / "whole", {"c": ()})
    assert groups(cut) == []
    with speechpack.mix({"cut": cut, "whole": whole}) as mixed:
        assert groups(mixed) == [list(mixed.ids)]


def test_channels_share_sound_with_the_mix_and_not_with_each_other(tmp_path):
    stereo = np.stack([speech(8), speech(8, 40)], axis=1)
    spans = {"0": {"a": (0, 2), "b": (3, 5)}, "1": {"c": (0, 2), "d": (3, 6)}, "mix": {"e": (4, 7)}}
    corpora = {
        channel: segments(tmp_path / channel, own, stereo, overrides=[f"audio.channel={channel}"])
        for channel, own in spans.items()
    }
    with speechpack.mix(corpora) as mixed:
        assert [[id[-1] for id in ids] for ids in groups(mixed)] == [["b", "d", "e"]]


def duplicates(bundle, folder):
    """The details of the findings, by id, and the ids that are flagged."""
    report = speechpack.inspect(bundle, flagged=folder / "bad.txt")
    found = [finding for finding in report["findings"] if finding["kind"] == "duplicate"]
    flagged = set((folder / "bad.txt").read_text().split())
    otherwise = {finding["id"] for finding in report["findings"] if finding not in found}
    return {finding["id"]: finding["detail"] for finding in found}, flagged - otherwise


def test_inspect_says_how_a_clip_repeats_another(tmp_path):
    samples = CLIPS[1]
    rows = [clip(tmp_path, "a.wav", samples), clip(tmp_path, "b.mp3", samples), clip(tmp_path, "c.flac", samples)]
    details, flagged = duplicates(pack(tmp_path, rows), tmp_path)
    assert details == {
        "a": "another version of the same take as 'b'",
        "b": "another version of the same take as 'a'",
        "c": "the same audio as 'a'",
    }
    assert flagged == {"b", "c"}


def test_inspect_names_both_of_two_segments_that_overlap(tmp_path):
    details, _ = duplicates(segments(tmp_path, {"a": (0, 7), "b": (1, 7), "c": (7, 9)}), tmp_path)
    assert details == {"a": "6.00 s of its recording are also in 'b'", "b": "6.00 s of its recording are also in 'a'"}


def test_inspect_reports_a_chain_of_slight_overlaps_once(tmp_path):
    spans = {f"cue{n}": (2 * n, 2 * n + 2.2) for n in range(9)} | {"inner": (0.5, 1.5)}
    details, _ = duplicates(segments(tmp_path, spans), tmp_path)
    assert set(details) == {"", "cue0", "inner"}
    assert details[""].startswith("8 of 10 utterances overlap another segment of their recording a little")
