"""`inspect --listen`, with a real model on real speech."""

import gzip
import shutil
from pathlib import Path

import pytest
from helpers import run, write
from long_recordings import ASTERISK, ASTERISK_TEXTS, asterisk_texts

import speechpack
from speechpack.commands.inspect.wrong_text import Letters, find_owners, shifted_runs
from speechpack.listening.models import CtcModel

CTC = "facebook/wav2vec2-base-960h"
NAMES = ["conf-getpin", "vm-delete", "vm-tooshort", "conf-extended", "vm-advopts", "dir-nomatch", "agent-pass"]
NAMES += ["conf-full", "conf-locked", "vm-undelete", "agent-user", "conf-hasleft"]


def listened(folder, texts, paths=None):
    """The findings about the text, by the clip's number."""
    (corpus := folder / "corpus").mkdir(exist_ok=True)
    for number, path in enumerate(paths or [ASTERISK / f"{name}.wav" for name in NAMES]):
        shutil.copy(path, corpus / f"u{number:02}.wav")
    write(corpus / "prompts.tsv", "".join(f"u{number:02}\t{text}\n" for number, text in enumerate(texts)))
    speechpack.prepare(corpus, folder / "b.h5")
    findings = speechpack.inspect(folder / "b.h5", listen=CTC, audio_root=corpus)["findings"]
    return {f["id"] and int(f["id"][1:]): f for f in findings if f["kind"] in ("wrong_text", "shifted_text")}


@pytest.mark.heavy
def test_wrong_words_swaps_and_a_shift_are_found_and_nothing_is_heard_twice(tmp_path, monkeypatch):
    texts = [asterisk_texts()[name] for name in NAMES]
    assert listened(tmp_path, [f"[clears throat] {texts[0]} ™", *texts[1:]]) == {}

    monkeypatch.setattr(CtcModel, "_frames", lambda *arguments: pytest.fail("the cache was not used"))
    wrong = [texts[0].replace("conference", "banana"), texts[1], texts[3], texts[2], texts[4]]
    wrong += [texts[5].replace("entries ", ""), texts[6], *texts[8:], "And so goodbye."]
    found = listened(tmp_path, wrong)
    kinds = dict.fromkeys([0, 2, 3, 5], "wrong_text") | dict.fromkeys(range(7, 12), "shifted_text")
    assert {number: finding["kind"] for number, finding in found.items()} == kinds
    assert "'banana' sounds like" in found[0]["detail"] and "conference" in found[0]["heard"]
    assert "the text of 'u03'" in found[2]["detail"] and "lacks 'entries'" in found[5]["detail"]
    assert "from 'u07' to 'u11'" in found[9]["detail"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("voice", "text", "cause"),
    [
        ("fr_CA_f_June", "Veuillez entrer le numéro de la conférence", "another language"),
        ("ru_RU_f_IvrvoiceRU", "Введите номер конференции", "lacks most letters"),
    ],
)
def test_a_model_of_the_wrong_language_is_said_once(tmp_path, voice, text, cause):
    paths = [ASTERISK.with_name(voice) / f"{name}.wav" for name in NAMES[:6]]
    found = listened(tmp_path, [f"{text} {'a' * number}" for number in range(6)], paths)
    assert list(found) == [""] and cause in found[""]["detail"]


@pytest.mark.heavy
def test_a_speaker_whom_the_model_does_not_fit_is_named_once_and_the_others_are_judged(tmp_path):
    rows = ["id\ttext\tspeaker"]
    for who, (voice, language) in {"en": (ASTERISK.name, "en"), "accent": ("fr_CA_f_June", "fr")}.items():
        listing = gzip.decompress(Path(str(ASTERISK_TEXTS).replace("-en", f"-{language}")).read_bytes()).decode()
        texts = dict(line.split(": ", 1) for line in listing.splitlines() if ": " in line)
        for name in NAMES[: 12 if who == "en" else 6]:
            write(tmp_path / f"c/{who}-{name}.wav", (ASTERISK.with_name(voice) / f"{name}.wav").read_bytes())
            text = "Seven purple elephants marched home" if (who, name) == ("en", NAMES[0]) else texts[name]
            rows.append(f"{who}-{name}\t{text}\t{who}")
    write(tmp_path / "c/prompts.tsv", "\n".join(rows))
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5")
    found = speechpack.inspect(tmp_path / "b.h5", listen=CTC)["findings"]
    found = {own["id"]: own["detail"] for own in found if own["kind"] == "wrong_text"}
    assert found.keys() == {"", f"en-{NAMES[0]}"} and "does not fit the speaker 'accent'" in found[""]


def test_listening_to_features_needs_the_audio(example_bundle, tmp_path):
    (elsewhere := tmp_path / "deeper").mkdir()
    far_from_its_corpus = shutil.copy(example_bundle, elsewhere)
    assert "--audio-root" in run("inspect", far_from_its_corpus, "--listen", CTC, code=2).stderr


def test_a_shift_is_told_from_a_swap():
    lines = [
        list(line.encode()) for line in ("good morning", "call me back", "unused", "it is raining", "who was that")
    ]
    lines += [list(b"press the key"), list(b"no more of it")]
    says = {0: 1, 1: 0, 3: 4, 4: 5, 5: 6}
    clips = {n: Letters(lines[n], lines[says[n]] if n in says else list(b"zzzzzz")) for n in (0, 1, 3, 4, 5, 6)}
    assert find_owners(clips) == says
    assert list(shifted_runs(says, {6})) == [[3, 4, 5, 6]]
    assert list(shifted_runs({3: 4, 4: 5, 8: 9}, {5, 6, 7, 9})) == [list(range(3, 10))]  # some are misheard
    assert list(shifted_runs({3: 20, 20: 7, 7: 11}, {11})) == [[3, 20, 7, 11]]  # the list had another order
