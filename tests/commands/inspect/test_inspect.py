import json
import re
import shutil

import h5py
import numpy as np
import pytest
import soxr
from helpers import on_posix, run, run_json, sentence, speech, write, write_audio, write_corpus

import speechpack
from speechpack.commands.inspect import page

PNG = b"\x89PNG"


def utterance(number):
    """A second of speech, with a short pause at each end."""
    return np.pad(speech(1, number) / 32768 * np.hanning(16000) ** 0.3, 1600)


def findings_for(tmp_path, clips, texts=None):
    for id, samples in clips.items():
        write_audio(tmp_path / f"c/{id}.wav", samples)
    lines = (f"{id}\t{(texts or {}).get(id, sentence(number))}\n" for number, id in enumerate(clips))
    write(tmp_path / "c/prompts.tsv", "".join(lines))
    speechpack.prepare(tmp_path / "c", tmp_path / "b.h5", recipe="whisper-80")
    return run_json("inspect", tmp_path / "b.h5", "--flagged", tmp_path / "flagged.txt")["findings"]


def test_each_kind_of_fault_is_found_and_can_be_excluded(tmp_path):
    clips, random = {f"u{number:02}": utterance(number) for number in range(40)}, np.random.default_rng(0)
    planted = {
        "clipping": np.clip(utterance(41) * 20, -0.7, 0.7),
        "quiet": utterance(42) / 50,
        "noisy": utterance(43) + random.normal(0, 0.04, 19200),
        "leading_silence": np.pad(utterance(44), (24000, 0)),
        "trailing_silence": np.pad(utterance(45), (0, 24000)),
        "dc_offset": utterance(46) + 0.1,
        "low_bandwidth": soxr.resample(soxr.resample(utterance(47), 16000, 6000), 6000, 16000),
        "abrupt_end": np.pad(speech(1, 48)[: np.abs(speech(1, 48)[10000:]).argmax() + 10000], (3200, 0)),
        "~duplicate": utterance(3),
        "too_much_text": utterance(49),
        "too_little_text": np.concatenate([utterance(n) for n in range(50, 54)]),
        "rare_characters": utterance(55),
    }
    texts = {"too_much_text": sentence(1) * 6, "rare_characters": "Pear\u200b lake oak."}
    findings = findings_for(tmp_path, clips | planted, texts)
    assert {(f["id"], f["kind"]) for f in findings} >= {(id, id.lstrip("~")) for id in planted}
    assert len({f["id"] for f in findings} & clips.keys()) <= 4
    flagged = set((tmp_path / "flagged.txt").read_text("utf-8").split())
    assert flagged >= planted.keys() and "u03" not in flagged
    exclude = ["--exclude", tmp_path / "flagged.txt"]
    assert run_json("prepare", tmp_path / "c", "-o", tmp_path / "x.h5", *exclude)["packed"] == 52 - len(flagged)
    assert len(run_json("split", tmp_path / "b.h5", "-o", tmp_path / "p", "--test", 1, *exclude)["left_out"]) == len(
        flagged
    )


def test_a_second_round_of_flagging_keeps_the_first_and_what_a_reviewer_kept(tmp_path):
    clips = {f"u{n:02}": utterance(n) + 0.1 * (n in (3, 4)) for n in range(30)}
    findings_for(tmp_path, clips)
    flagged, bundle = tmp_path / "flagged.txt", tmp_path / "b.h5"
    first = set(flagged.read_text("utf-8").split())
    write_audio(tmp_path / "c/u07.wav", utterance(7) + 0.1)
    write_audio(tmp_path / "c/u08.wav", utterance(8) + 0.1)
    corrections = write(tmp_path / "corrections.csv", "id,action,text\nu08,keep,\n")
    for _ in range(2):
        speechpack.prepare(
            tmp_path / "c", bundle, recipe=bundle, reuse=bundle, exclude=flagged, corrections=corrections
        )
        speechpack.inspect(bundle, flagged=flagged)
        assert set(flagged.read_text("utf-8").split()) == first | {"u07"} >= {"u03", "u04"}
    assert set(speechpack.open(bundle).ids) == clips.keys() - first - {"u07"}


def test_a_trait_of_the_whole_corpus_is_said_once(tmp_path):
    findings = findings_for(tmp_path, {f"u{n:02}": np.pad(utterance(n), (24000, 0)) for n in range(15)})
    assert [f["id"] for f in findings if f["kind"] == "leading_silence"] == [""]


def test_a_large_script_has_no_rare_characters_but_strangers(tmp_path):
    random = np.random.default_rng(0)
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for number in range(400):
            text = "".join(map(chr, 0x4E00 + random.zipf(1.3, 20) % 4000)) + "。" + "ж" * (number == 7)
            writer.add(f"u{number}", {"x": [number]}, transcript=text)
    assert [(f["id"], f["kind"]) for f in speechpack.inspect(tmp_path / "b.h5")["findings"]] == [
        ("u7", "rare_characters")
    ]


def flip(path, position):
    with open(path, "r+b") as file:
        file.seek(position)
        byte = file.read(1)[0]
        file.seek(position)
        file.write(bytes([byte ^ 1]))


@pytest.mark.parametrize("name", ["mel", "audio", "codes", "text", "speaker"])
def test_one_changed_byte_in_any_stream_is_found(rich_bundle, tmp_path, name):
    path = shutil.copy(rich_bundle, tmp_path / "b.h5")
    assert run_json("inspect", path, "--verify")["damaged"] == []
    with h5py.File(path) as h5, speechpack.open(path) as bundle:
        start = h5["inputs" if name == "mel" else f"targets/data/{name}"].id.get_offset()
        position = start + bundle.lengths[name][:18].sum() * bundle[0][name][0].nbytes - 1
    flip(path, position)
    assert run_json("inspect", path, "--verify", code=1)["damaged"] == ["u017"]
    assert "'u017' is damaged" in run("split", path, "-o", tmp_path / "p", "--test", 1, code=1).stderr


@pytest.mark.parametrize("name", ["seqTags", "speechpack/utterances/transcript/utf8", "speechpack/streams/mel/moments"])
def test_a_changed_byte_outside_the_streams_is_found(rich_bundle, tmp_path, name):
    path = shutil.copy(rich_bundle, tmp_path / "b.h5")
    with h5py.File(path) as h5:
        position = h5[name].id.get_offset()
    flip(path, position)
    assert name in run("inspect", path, "--verify", code=1).stdout


@on_posix
def test_control_characters_do_not_reach_the_terminal(tmp_path):
    nasty = "\x1b[2J\x07\x9b\u202e"
    write_audio(tmp_path / f"c/a{nasty}.wav")
    write_audio(tmp_path / f"c/spare{nasty}.wav")
    write(tmp_path / "c/prompts.tsv", f"a{nasty}\tsay {nasty} it\ngone{nasty}\tx\n")
    bundle = tmp_path / "b.h5"
    commands = [["prepare", tmp_path / "c", "-o", bundle], ["stats", bundle, "-v"], ["inspect", bundle, "--skipped"]]
    commands += [["inspect", bundle, "--id", f"a{nasty}", *more] for more in ([], ["--json"])]
    for command in commands:
        output = run(*command).output
        assert ("\\x1b" in output or "\\u001b" in output) and not set(output) & set(nasty.replace("[2J", ""))


@pytest.mark.slow
def test_plots(rich_bundle, tmp_path):
    run("inspect", rich_bundle, "--plot", tmp_path / "all.png")
    run("inspect", rich_bundle, "--plot", tmp_path / "one.png", "--id", "u001")
    pictures = [(tmp_path / name).read_bytes() for name in ("all.png", "one.png")]
    assert all(picture.startswith(PNG) for picture in pictures) and pictures[0] != pictures[1]
    assert "no picture format" in run("inspect", rich_bundle, "--plot", tmp_path / "x.doc", code=2).stderr


def script_of(path, name):
    return json.loads(re.search(f'<script id="{name}".*?>(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.mark.slow
def test_a_source_that_is_gone_or_changed_is_rebuilt_unless_the_corpus_was_named(tmp_path):
    corpus, bundle, path = write_corpus(tmp_path / "c", 3), tmp_path / "b.h5", tmp_path / "r.html"
    speechpack.prepare(corpus, bundle)
    (corpus / "wavs/u000.wav").unlink()
    write_audio(corpus / "wavs/u001.wav", speech(0.5, 9))
    speechpack.inspect(bundle, html=path)
    kinds = {script_of(path, "data")["ids"][int(row)]: kind for row, (kind, _) in script_of(path, "clips").items()}
    assert kinds == {"u000": "rebuilt", "u001": "rebuilt", "u002": "source"}
    for id, why in {"u000": "is not in", "u001": "has changed"}.items():
        notes = speechpack.inspect(bundle, id=id, wav=tmp_path / "a.wav")["notes"]
        assert why in notes[0] and "rebuilt" in notes[1]
        with pytest.raises(speechpack.SpeechpackError, match=why):
            speechpack.inspect(bundle, id=id, wav=tmp_path / "a.wav", audio_root=corpus)
    with pytest.raises(speechpack.SpeechpackError, match="the source of 'u000'"):
        speechpack.inspect(bundle, html=path, audio_root=corpus)


@pytest.mark.slow
def test_the_page_of_a_mix_has_each_corpus_in_its_own_order(tmp_path):
    for name, ids in {"b": ["c2", "c10", "c1"], "a": ["c3", "c1"]}.items():
        for number, id in enumerate(ids):
            write_audio(tmp_path / f"{name}/{id}.wav", speech(0.3, number))
        write(tmp_path / f"{name}/prompts.tsv", "".join(f"{id}\t{sentence(0)}\n" for id in ids))
        speechpack.prepare(tmp_path / name, tmp_path / f"{name}.h5")
    run("import", tmp_path / "a.h5", tmp_path / "b.h5", "--prefix", "-o", tmp_path / "both.h5")
    for bundle in (speechpack.mix({name: tmp_path / f"{name}.h5" for name in "ab"}), tmp_path / "both.h5"):
        speechpack.inspect(bundle, html=tmp_path / "r.html")
        assert script_of(tmp_path / "r.html", "data")["ids"] == ["a/c3", "a/c1", "b/c2", "b/c10", "b/c1"]


def test_the_page_of_a_large_corpus_stays_small_and_says_what_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_TABLE_BYTES", 50_000)
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for number in range(1000):
            writer.add(f"u{number}", {"x": [number]}, transcript="<é> " * 500)
    speechpack.inspect(tmp_path / "b.h5", html=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text("utf-8")
    assert len(html) < 200_000 and " of 1,000 utterances in the table" in html
