"""A real corpus, as Debian ships it: nested 8 kHz audio, with gzipped prompts kept elsewhere."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import assert_returnn_agrees, needs, reasons, run, run_json, write

import speechpack

pytestmark = pytest.mark.slow

VOICES = {"en": "en_US_f_Allison", "fr": "fr_CA_f_June", "ru": "ru_RU_f_IvrvoiceRU"}
AT_8_KHZ = {"recipe": "waveform", "overrides": ["audio.sample_rate=8000"]}


def asterisk(language):
    audio = Path("/usr/share/asterisk/sounds", VOICES[language])
    prompts = Path(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz")
    if not prompts.exists() or not any(audio.glob("*.wav")):
        pytest.skip(
            f"Debian's asterisk-core-sounds-{language} and asterisk-core-sounds-{language}-wav are not installed"
        )
    return audio, prompts


@pytest.mark.parametrize("recipe", ["hifigan", "tacotron2", "mulaw", "samplernn"])
def test_the_main_job(tmp_path, recipe):
    audio, prompts = asterisk("en")
    allowed = ["--allow", "dropped_symbols"] if recipe == "samplernn" else []  # its table has no digits
    report = run_json("prepare", audio, "--prompts", prompts, "-o", tmp_path / "b.h5", "-r", recipe, *allowed)
    assert report["listed"] == 569 == report["packed"] + len(report["skipped"]) and report["unlisted"] == []
    faults = {id: reason for id, reason in reasons(report).items() if reason != "filtered_frames"}
    with_signs = ["demo-enterkeywords", "dictate/both_help", "dictate/enter_filename"] * (recipe == "tacotron2")
    with_codes = ["demo-instruct"] * (recipe == "tacotron2")  # it has "extension 1234"
    expected = dict.fromkeys(with_signs, "dropped_symbols") | dict.fromkeys(with_codes, "unreadable_number")
    assert faults == {"pls-try-call-later": "missing_audio"} | expected
    parts = run_json("split", tmp_path / "b.h5", "-o", tmp_path, "--test", 30, "--by", "text")["parts"]
    assert sum(part["utterances"] for part in parts.values()) == report["packed"]
    assert run_json("stats", tmp_path / "test.h5")["utterances"] == parts["test"]["utterances"]
    run("inspect", tmp_path / "b.h5", "--verify")
    assert_returnn_agrees(tmp_path / "b.h5")
    shutil.rmtree(tmp_path)


def flagged(path):
    return {finding["id"] for finding in speechpack.inspect(path)["findings"]}


@pytest.mark.parametrize("language", VOICES)
def test_a_clean_corpus_has_few_findings(tmp_path, language):
    audio, prompts = asterisk(language)
    report = speechpack.prepare(audio, tmp_path / "b.h5", prompts=prompts, **AT_8_KHZ)
    assert len(flagged(tmp_path / "b.h5")) < 0.1 * report["packed"]


def test_ten_planted_faults_are_found(tmp_path):
    audio, prompts = asterisk("en")
    speechpack.prepare(audio, tmp_path / "clean.h5", prompts=prompts, **AT_8_KHZ)
    texts = {utterance.id: utterance.transcript for utterance in speechpack.open(tmp_path / "clean.h5")}
    corpus = shutil.copytree(audio, tmp_path / "c")
    swaps = [("agent-alreadyon", "added"), ("vm-intro", "digits/7")]
    for long, short in swaps:
        texts[long], texts[short] = texts[short], texts[long]
    changes = {
        "agent-incorrect": lambda x: x[: len(x) // 2],
        "conf-getpin": lambda x: x[: len(x) // 2],
        "auth-incorrect": lambda x: np.clip(4 * x, -1, 1),
        "vm-goodbye": lambda x: np.pad(x, (12000, 0)),
        "conf-kicked": lambda x: np.pad(x, (8000, 0)),
        "vm-password": lambda x: soundfile.read(audio / "vm-mailboxfull.wav")[0],
    }
    for id, change in changes.items():
        soundfile.write(corpus / f"{id}.wav", change(soundfile.read(audio / f"{id}.wav")[0]), 8000)
    write(corpus / "prompts.tsv", "".join(f"{id}\t{text}\n" for id, text in texts.items()))
    speechpack.prepare(corpus, tmp_path / "b.h5", **AT_8_KHZ)
    planted, found = {*changes, *swaps[0], *swaps[1]}, flagged(tmp_path / "b.h5")
    assert len(planted) == 10 and planted <= found
    assert len(found - planted) < 0.1 * len(texts)


@pytest.mark.parametrize("language", VOICES)
def test_white_noise_at_15_db_is_found_in_clips_of_any_length(tmp_path, language):
    audio, _ = asterisk(language)
    random, paths = np.random.default_rng(0), sorted(audio.glob("[c-z]*.wav"))[::2]
    paths = [path for path in paths if soundfile.info(path).frames]  # one Russian file is empty
    for number, path in enumerate(paths):
        samples, rate = soundfile.read(path)
        noise = random.normal(0, samples.std() / 10 ** (15 / 20), len(samples)) * (number % 10 == 0)
        soundfile.write(tmp_path / path.name, (samples + noise) / 2, rate)
    speechpack.prepare(tmp_path, tmp_path / "b.h5", **AT_8_KHZ)
    noisy = {
        finding["id"] for finding in speechpack.inspect(tmp_path / "b.h5")["findings"] if finding["kind"] == "noisy"
    }
    planted = {path.stem for path in paths[::10]}
    assert noisy >= planted and len(noisy - planted) <= 0.02 * len(paths)


@pytest.mark.parametrize(("language", "voice"), [("ru", None), pytest.param("en", "en-us", marks=needs("espeak-ng"))])
def test_swapped_lines_are_found_with_no_pretrained_model(tmp_path, language, voice):
    audio, prompts = asterisk(language)
    speechpack.prepare(audio, tmp_path / "b.h5", prompts=prompts, **AT_8_KHZ)
    with speechpack.open(tmp_path / "b.h5") as bundle:
        texts = {own.id: own.transcript for own in bundle}
    swapped = sorted((id for id in texts if 20 < len(texts[id]) < 40), key=lambda id: len(texts[id]))[::6][:12]
    texts |= {id: texts[swapped[number ^ 1]] for number, id in enumerate(swapped)}
    rows = [{"id": id, "file": f"{id}.wav", "text": text} for id, text in texts.items()]
    speechpack.prepare(rows, tmp_path / "swapped.h5", audio_root=audio, **AT_8_KHZ)
    findings = speechpack.inspect(tmp_path / "swapped.h5", listen="self", language=voice)["findings"]
    wrong = {own["id"] for own in findings if own["kind"] == "wrong_text"}
    assert len(swapped) == 12 and set(swapped) <= wrong and len(wrong) - 12 <= 0.03 * len(texts)
