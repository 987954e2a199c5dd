"""Streams that come from a second file: alignments, and paired audio."""

import layout_fixtures
import numpy as np
import pytest
from helpers import reasons, run, speech, stored_column, write, write_audio
from layout_fixtures import textgrid

import speechpack
from speechpack.core.errors import Fault
from speechpack.corpus import alignments
from speechpack.storage.locations import DiskFile

PHONES = [(0, 0.6, ""), (0.6, 0.804, "HH"), (0.804, 0.806, "T"), (0.806, 1.5, "AY"), (1.5, 2, "")]
FILES = {
    "a.TextGrid": textgrid({"words": [(0, 2, "hi")], "phones": PHONES}, 2),
    "seconds/a.lab": "".join(f"{start:.3f}\t{end:.3f}\t{label}\n" for start, end, label in PHONES),
    "htk/a.lab": "".join(
        f"{start * 1e7:.0f} {end * 1e7:.0f} x^x-{label or 'sil'}+x=x -1.5\n" for start, end, label in PHONES
    ),
    "festival/a.lab": "separator ;\n#\n" + "".join(f"{end} 125 {label or 'sil'}\n" for _, end, label in PHONES),
    "all.mlf": '#!MLF!#\n"*/a.lab"\n'
    + "".join(f"{a * 1e7:.0f} {b * 1e7:.0f} {p or 'sil'}\n" for a, b, p in PHONES)
    + ".\n",
}


def pack(tmp_path, base="whisper-80", audio=None, folders=None, **settings):
    streams = {
        output: {"kind": "alignment", "output": output, **settings} for output in ("frames", "labels", "durations")
    }
    recipe = {"extends": base, "audio": audio or {}, "streams": streams}
    report = speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe=recipe, folders=folders)
    bundle = speechpack.open(tmp_path / "out.h5")
    for utterance in bundle:
        assert utterance["durations"].sum() == len(utterance["frames"]) == len(utterance[bundle.inputs])
        np.testing.assert_array_equal(utterance["labels"].repeat(utterance["durations"][:, 0]), utterance["frames"])
    names = [bundle.streams["labels"].labels[id] for id in bundle[0]["labels"]]
    return report, list(zip(names, bundle[0]["durations"][:, 0].tolist(), strict=True))


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_same_labels(tmp_path, name):
    write_audio(tmp_path / "c/a.wav", speech(2))
    write(tmp_path / "aligned" / name, FILES[name])
    labels = pack(tmp_path, folder="mfa", folders={"mfa": tmp_path / "aligned"})[1]
    assert labels == [("sil", 60), ("HH", 20), ("T", 1), ("AY", 69), ("sil", 50)]


def test_times_follow_trimming(tmp_path):
    write_audio(tmp_path / "c/a.wav", np.pad(speech(0.9), (9600, 8000)))
    write(tmp_path / "c/a.TextGrid", FILES["a.TextGrid"])
    labels = pack(tmp_path, audio={"trim": {"win": 160, "hop": 160, "top_db": 80}})[1]
    assert labels[:3] == [("HH", 20), ("T", 1), ("AY", 69)]


def test_times_follow_a_segment(tmp_path):
    write_audio(tmp_path / "c/a.wav", speech(2))
    write(tmp_path / "c/a.TextGrid", FILES["a.TextGrid"])
    write(tmp_path / "c/wav.scp", "a a.wav\n")
    write(tmp_path / "c/segments", "u a 0.7 1.6\n")
    assert pack(tmp_path)[1] == [("HH", 10), ("T", 1), ("AY", 69), ("sil", 10)]


def test_timit_folds_to_39(tmp_path):
    layout_fixtures.timit(tmp_path / "c")
    assert pack(tmp_path, "kaldi-fbank", label_map="timit39")[1] == [("sil", 10), ("ah", 11), ("sil", 9), ("sh", 18)]


def test_alignments_that_do_not_fit_are_reported(tmp_path):
    for id, seconds in {"a": 2, "longer": 2.4, "padded": 2, "shorter": 1, "none": 1, "broken": 1}.items():
        write_audio(tmp_path / f"c/{id}.wav", np.pad(speech(seconds), (0, 8000 * (id == "padded"))))
        write(tmp_path / f"c/{id}.txt", "hi")
        if id != "none":
            write(tmp_path / f"c/{id}.TextGrid", FILES["a.TextGrid"][: 40 if id == "broken" else None])
    report = pack(tmp_path)[0]
    faults = {"shorter": "alignment_mismatch", "none": "missing_alignment", "broken": "bad_alignment"}
    assert reasons(report) == faults | {"longer": "alignment_gap"}
    assert reasons(report, "warnings") == {"padded": "alignment_gap"}


def test_paired_audio_is_frame_for_frame_and_changes_end_reuse(tmp_path):
    clean = np.pad(speech(1), 8000)
    noisy = clean + np.pad(np.random.default_rng(0).integers(-300, 300, 20_000), 6000).astype(np.int16)
    for id, partner in {"a": clean, "b": clean[:-1600], "c": None, "d": clean[:-32]}.items():
        write_audio(tmp_path / f"noisy/{id}.wav", noisy)
        if partner is not None:
            write_audio(tmp_path / f"elsewhere/{id}.flac", partner)
    recipe = write(
        tmp_path / "r.yaml",
        "audio: {sample_rate: 16000, trim: {}}\nstreams: {linear: {}, target: {kind: linear, folder: clean}}",
    )
    assert (
        "--folder clean=DIR" in run("prepare", tmp_path / "noisy", "-o", tmp_path / "b.h5", "-r", recipe, code=2).stderr
    )
    options = {"recipe": recipe, "folders": {"clean": tmp_path / "elsewhere"}}
    report = speechpack.prepare(tmp_path / "noisy", tmp_path / "b.h5", **options)
    assert reasons(report) == {"b": "length_mismatch", "c": "missing_partner"}
    assert reasons(report, "warnings") == {"d": "length_mismatch"}
    with speechpack.open(tmp_path / "b.h5") as bundle:
        kept = clean[stored_column(bundle, "trim_start")[0] : stored_column(bundle, "trim_stop")[0]]
        expected = speechpack.FrontEnd(recipe, ["audio.trim=null"]).features(kept)["linear"]
        np.testing.assert_array_equal(bundle["a"]["target"], expected)
        assert bundle["a"]["linear"].shape == expected.shape
    write_audio(tmp_path / "elsewhere/a.flac", noisy)
    assert speechpack.prepare(tmp_path / "noisy", tmp_path / "b.h5", **options)["reused"] == 1


def short_form(tiers, end):
    """A TextGrid without the names of its values."""
    head, _, body = textgrid(tiers, end).partition("\n\n")
    lines = [line.split(" = ", 1)[-1].removeprefix("tiers? ") for line in body.splitlines() if not line.endswith(":")]
    return head + "\n\n" + "\n".join(lines) + "\n"


@pytest.mark.parametrize("form", [textgrid, short_form])
def test_textgrid_times_may_have_an_exponent_or_a_sign(tmp_path, form):
    intervals = [(-0.5, "6.25e-05", "a"), ("6.25e-05", "1E+0", "x = -1 or 2e3 ")]
    path = write(tmp_path / "a.TextGrid", form({"phones": intervals}, "1e0"))
    assert alignments.read_textgrid(DiskFile(str(path)), None) == {
        "phones": [(0, 6.25e-05, "a"), (6.25e-05, 1, "x = -1 or 2e3")]
    }


@pytest.mark.parametrize("form", [textgrid, short_form])
def test_a_textgrid_that_is_cut_anywhere_is_refused(tmp_path, form):
    text = form({"words": [(0, 1, "hi"), (1, 2, "ho")], "phones": PHONES}, 2).rstrip()
    assert len(alignments.read_textgrid(DiskFile(str(write(tmp_path / "a", text))), None)["phones"]) == 5
    for size in range(len(text)):
        with pytest.raises(Fault):
            alignments.read_textgrid(DiskFile(str(write(tmp_path / "a", text[:size]))), None)


def test_a_wrong_count_is_harmless_if_the_tier_reaches_its_end(tmp_path):
    path = write(tmp_path / "a", textgrid({"phones": PHONES}, 2).replace("size = 5", "size = 6"))
    assert alignments.read_textgrid(DiskFile(str(path)), None) == {"phones": PHONES}


def labels_by_id(tmp_path):
    streams = {"labels": {"kind": "alignment", "output": "labels"}}
    report = speechpack.prepare(
        tmp_path / "c", tmp_path / "out.h5", recipe={"extends": "whisper-80", "streams": streams}
    )
    with speechpack.open(tmp_path / "out.h5") as bundle:
        names = bundle.streams["labels"].labels
        return {u.id: " ".join(names[n] for n in u["labels"]) for u in bundle} | reasons(report)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"all.mlf": [("*/ann/1", "A"), ("*/bob/1", "B")]}, ("A", "B")),
        ({"all.mlf": [("/old/ann/1", "A"), ("/old/bob/1", "B")]}, ("A", "B")),
        ({"ann/all.mlf": [("*/1", "A")], "bob/all.mlf": [("*/1", "B")]}, ("A", "B")),
        ({"ann/all.mlf": [("*/1", "A")]}, ("A", "missing_alignment")),
        ({"all.mlf": [("*/ann/1", "A"), ("*/ann/1", "B"), ("*/bob/1", "B"), ("*/bob/1", "B")]}, ("bad_alignment", "B")),
        ({"a.mlf": [("*/ann/1", "A"), ("*/bob/1", "B")], "b.mlf": [("*/ann/1", "C")]}, ("bad_alignment", "B")),
        ({"phones.mlf": [("*/ann/1", "A"), ("*/bob/1", "B")], "words.mlf": [("*/ann/1", "hi")]}, ("A", "B")),
    ],
)
def test_namesakes_in_master_label_files_keep_their_own_labels(tmp_path, files, expected):
    for speaker in ("ann", "bob"):
        write_audio(tmp_path / f"c/{speaker}/1.wav")
        write(tmp_path / f"c/{speaker}/1.txt", "hi")
    for name, entries in files.items():
        text = "".join(f'"{key}.lab"\n0 5000000 {label}\n.\n' for key, label in entries)
        write(tmp_path / "c" / name, "#!MLF!#\n" + text)
    assert labels_by_id(tmp_path) == dict(zip(("ann/1", "bob/1"), expected, strict=True))


def test_overlapping_speakers_keep_their_own_labels(tmp_path):
    write_audio(tmp_path / "c/r.wav", speech(2))
    write(tmp_path / "c/r.TextGrid", textgrid({"ann - phones": [(0, 1.5, "A")], "bob - phones": [(1, 2, "B")]}, 2))
    write(tmp_path / "c/wav.scp", "r r.wav\n")
    write(tmp_path / "c/segments", "a r 0 1.5\nb r 1 2\n")
    write(tmp_path / "c/utt2spk", "a ann\nb bob\n")
    assert labels_by_id(tmp_path) == {"a": "A", "b": "B"}


def test_a_recordings_alignment_is_read_once_however_its_ids_sort(tmp_path, monkeypatch):
    for name in "xy":
        write_audio(tmp_path / f"c/{name}.wav", speech(2))
        write(tmp_path / f"c/{name}.TextGrid", textgrid({"phones": [(0, 1, f"{name}0"), (1, 2, f"{name}1")]}, 2))
    write(tmp_path / "c/wav.scp", "x x.wav\ny y.wav\n")
    write(tmp_path / "c/segments", "a x 0 1\nb y 0 1\nc x 1 2\nd y 0.5 2\n")
    read, paths = alignments.read_textgrid, []

    def counted(path, encoding):
        paths.append(path)
        return read(path, encoding)

    monkeypatch.setattr(alignments, "read_textgrid", counted)
    assert labels_by_id(tmp_path) == {"a": "x0", "b": "y0", "c": "x1", "d": "y0 y1"}
    assert len(paths) == 2


def test_an_alignment_of_other_words_is_left_out(tmp_path):
    tiers = {"words": [(0, 0.5, "morning"), (0.5, 1, "everybody")], "phones": [(0, 1, "M")]}
    for id, text in {"a": "Morning, everybody!", "b": "Quick, shut that gate"}.items():
        write_audio(tmp_path / f"c/{id}.wav", speech(1))
        write(tmp_path / f"c/{id}.txt", text)
        write(tmp_path / f"c/{id}.TextGrid", layout_fixtures.textgrid(tiers, 1))
    assert reasons(pack(tmp_path)[0]) == {"b": "other_words"}
