"""What each trainer gets: its rate, its lists and its limits. tests/peers reads them with the trainers' own code."""

import json
import re
import shutil

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr
from helpers import needs, reasons, run, run_json, speech, write_audio

import speechpack
from speechpack.commands.export.trainers import TRAINERS

TEXTS = ['"Go," she said.', "Either | or", "Two\nlines", "Plain words.", "More of them.", "The last."]
FORMATS = [pytest.param(name, marks=needs("espeak-ng")) if name == "styletts2" else name for name in TRAINERS]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Its sources are at 48 kHz, with a tone above all that the bundles' rate can hold."""
    folder, rows = tmp_path_factory.mktemp("trainers"), []
    for number, text in enumerate(TEXTS):
        samples = soxr.resample(speech(1.2, number) / 32768, 16000, 48000)
        samples += 0.02 * np.sin(2 * np.pi * 9500 * np.arange(len(samples)) / 48000)
        write_audio(folder / f"c/{number}.wav", np.pad(samples, 24000), 48000, subtype="PCM_24")
        rows.append({"id": f"a b/{number}", "file": f"{number}.wav", "text": text, "speaker": f"s {number % 2}"})
    (folder / "c/list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    speechpack.prepare(folder / "c", folder / "b.h5", recipe="waveform")
    parts = {"train": [row["id"] for row in rows[:4]], "dev": ["a b/4"], "test": ["a b/5"]}
    speechpack.split(folder / "b.h5", folder / "s", parts=parts)
    return folder


def export(bundle, folder, format, **options):
    if format == "cosyvoice" and " " in str(folder):
        pytest.skip("CosyVoice cannot read a path with a space")
    return speechpack.export_bundle(
        bundle, folder, format=format, language="en" if format in TRAINERS else None, **options
    )


@pytest.mark.parametrize("format", FORMATS)
def test_the_sound_is_resampled_once_and_all_goes_back_in(project, tmp_path, format):
    report = export(project / "s", tmp_path / "out", format)
    assert report["utterances"] == 6 and not report["skipped"] and report["usage"]
    samples, rate = soundfile.read(next((tmp_path / "out").rglob("3.wav")))
    assert rate == TRAINERS[format].rate
    np.testing.assert_allclose(samples, soxr.resample(soundfile.read(project / "c/3.wav")[0], 48000, rate), atol=1e-4)
    again = speechpack.prepare((tmp_path / "out").rename(tmp_path / "moved"), tmp_path / "back.h5")
    assert not again["warnings"] and not again["unlisted"]
    changed = reasons(report, "warnings")
    with speechpack.open(tmp_path / "back.h5") as back:
        for number, (own, split) in enumerate(zip(back, [*["train"] * 4, "dev", "test"], strict=True)):
            text = re.sub("[|\n]", " ", TEXTS[number]) if own.id in changed else TEXTS[number]
            assert (own.id, own.transcript, own.speaker, own.split) == (f"a b/{number}", text, f"s {number % 2}", split)


@pytest.mark.parametrize(
    ("format", "name", "line"),
    [
        ("gpt-sovits", "train.list", "{}/wavs/1.wav|s 1|en|Either   or"),
        ("matcha", "train.txt", "{}/wavs/1.wav|1|Either   or"),
        ("cosyvoice", "train/wav.scp", "1 {}/train/wavs/1.wav"),
        ("cosyvoice", "train/spk2utt", "s%201 1 3"),
    ],
)
def test_the_lists_have_the_trainers_form(project, tmp_path, format, name, line):
    export(project / "s", tmp_path / "out", format)
    written = (tmp_path / "out" / name).read_text("utf-8").splitlines()[1]
    assert written.replace("\\", "/") == line.format((tmp_path / "out").resolve().as_posix())


def test_what_would_break_a_trainer_is_in_the_ledger(tmp_path):
    seconds = {"short": 0.2, "long": 31, "mute": 1, "french": 1, "fine": 1}
    for id, own in seconds.items():
        write_audio(tmp_path / f"c/{id}.wav", np.resize(speech(1, len(id)), int(16000 * own)))
    rows = [
        {"file": f"{id}.wav", "text": "..." if id == "mute" else id, "lang": "fr" if id == "french" else "zh"}
        for id in seconds
    ]
    speechpack.prepare(rows, tmp_path / "b.h5", audio_root=tmp_path / "c")
    reports = {
        name: run_json("export", tmp_path / "b.h5", "-o", tmp_path / name, "--format", name)
        for name in ("piper", "f5", "gpt-sovits")
    }
    assert reasons(reports["piper"]) == {"short": "too_short", "mute": "empty_transcript"}
    assert reasons(reports["f5"]) == {"long": "too_long", "mute": "empty_transcript"}
    assert reasons(reports["f5"], "warnings") == {"short": "passed_over"}
    assert reasons(reports["gpt-sovits"]) == {"french": "unknown_language", "mute": "empty_transcript"}
    assert sorted(path.stem for path in (tmp_path / "piper/wavs").iterdir()) == ["fine", "french", "long"]
    assert json.loads((tmp_path / "piper/export.json").read_text())["skipped"] == reports["piper"]["skipped"]


@needs("espeak-ng")
def test_edited_phonemes_do_not_go_back_in_as_the_old_words(project, tmp_path):
    export(project / "s", tmp_path / "out", "styletts2")
    (tmp_path / "out/val_list.txt").write_text("4.wav|nˈoʊ .|0\n", "utf-8")
    assert list(reasons(speechpack.prepare(tmp_path / "out", tmp_path / "back.h5")).values()) == ["malformed_line"]


def test_a_language_is_not_guessed(project, tmp_path):
    assert "--language" in run("export", project / "s", "-o", tmp_path / "a", "--format", "gpt-sovits", code=2).stderr
    assert "LANGUAGE" in run("export", project / "s", "-o", tmp_path / "b", "--format", "piper").stdout


def test_the_sources_own_samples_come_out_whole(project, tmp_path):
    run("export", project / "b.h5", "-o", tmp_path / "out", "--format", "wav", "--rate", "source", "--bits", 24)
    path = next((tmp_path / "out/wavs").glob("*2.wav"))
    assert soundfile.info(path).subtype == "PCM_24"
    np.testing.assert_array_equal(soundfile.read(path)[0], soundfile.read(project / "c/2.wav")[0])


def test_without_its_corpus_a_stored_waveform_is_resampled_with_a_note(project, tmp_path):
    report = export(shutil.copy(project / "b.h5", tmp_path), tmp_path / "out", "f5")
    assert "a second time" in str(report["notes"]) and soundfile.info(tmp_path / "out/wavs/0.wav").samplerate == 24000


@pytest.mark.parametrize("recipe", ["waveform", "hifigan"])
def test_clean_wavs_are_trimmed_and_level_and_the_loudest_target_fits(project, tmp_path, recipe):
    def clean(lufs):
        options = ["-r", recipe, "--trim", "--loudness", lufs, "--force"]
        packed = run_json("prepare", project / "c", "-o", tmp_path / "b.h5", *options)
        options = ["--format", "wav", "--rate", 44100, "--force"]
        return packed, run_json("export", tmp_path / "b.h5", "-o", tmp_path / "out", *options)

    packed, exported = clean(-6)
    assert "loudest target" in str(packed["notes"]) and "over_full_scale" in reasons(exported, "warnings").values()
    loudest = float(re.search(r"fits all clips is (\S+) LUFS", str(exported["notes"]))[1])
    assert "over_full_scale" not in reasons(clean(loudest)[1], "warnings").values()
    clips = [soundfile.read(path)[0] for path in sorted((tmp_path / "out/wavs").iterdir())]
    assert max(np.abs(own).max() for own in clips) > 0.98
    with speechpack.open(tmp_path / "b.h5") as bundle:
        for samples, own in zip(clips, bundle, strict=True):
            assert len(samples) / 44100 == pytest.approx(own.duration, abs=1e-4) and own.duration < 1.5
            assert pyloudnorm.Meter(44100).integrated_loudness(samples) == pytest.approx(loudest, abs=0.1)
