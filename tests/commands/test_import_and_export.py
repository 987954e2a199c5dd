import gzip
import io
import json
import pickle
import struct
from contextlib import suppress

import kaldi_native_io as kio
import numpy as np
import pytest
from helpers import (
    IS_WINDOWS,
    contents,
    files_in,
    reasons,
    run,
    run_json,
    speech,
    with_kaldi,
    write,
    write_audio,
    write_corpus,
)
from hypothesis import given
from hypothesis import strategies as st

import speechpack

MATRICES = {f"u{n}": np.random.default_rng(n).normal(size=(9 + n, 4)).astype(np.float32) for n in range(3)}
IDS = {key: [n % 3 for n in range(len(matrix))] for key, matrix in MATRICES.items()}


def write_table(kind, specifier, values):
    with kind(specifier) as writer:
        for key, value in values.items():
            writer.write(key, *(value if isinstance(value, tuple) else [value]))


def imported(tmp_path, *sources, **options):
    report = speechpack.import_bundle(sources, tmp_path / "out.h5", force=True, **options)
    return report, speechpack.open(tmp_path / "out.h5")


@with_kaldi
@pytest.mark.parametrize("form", ["ark", "ark,t", "double", "kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"])
def test_kaldi_matrices_read_as_kaldi_reads_them(tmp_path, form):
    ark, scp = tmp_path / "feats", tmp_path / "feats.scp"
    kind, values = (kio.DoubleMatrixWriter if form == "double" else kio.FloatMatrixWriter), MATRICES
    if form == "double":
        values = {key: matrix.astype(float) for key, matrix in MATRICES.items()}
    if form.startswith("k"):
        kind, values = (
            kio.CompressedMatrixWriter,
            {k: (m, getattr(kio.CompressionMethod, form)) for k, m in MATRICES.items()},
        )
    write_table(kind, f"ark,{'t,' * (form == 'ark,t')}scp:{ark},{scp}", values)
    theirs = {key: matrix.copy() for key, matrix in kio.SequentialFloatMatrixReader(f"ark:{ark}")}
    for source in (ark, scp, write(tmp_path / "feats.gz", gzip.compress(ark.read_bytes()))):
        report, bundle = imported(tmp_path, source)
        assert (report["format"], bundle.ids) == ("kaldi", list(theirs))
        for utterance in bundle:
            np.testing.assert_allclose(utterance["data"], theirs[utterance.id], atol=1e-5)


@with_kaldi
@pytest.mark.parametrize("text", ["", ",t"])
@pytest.mark.parametrize("as_posteriors", [False, True])
def test_labels_transcripts_and_speakers_are_attached(tmp_path, text, as_posteriors):
    write_table(kio.FloatMatrixWriter, f"ark:{tmp_path}/f.ark", MATRICES)
    labels = {"u0": IDS["u0"], "u1": IDS["u1"][:-1], "other": [1]}
    if as_posteriors:
        labels = {"u2": [[(0, 0.5), (1, 0.5)]]} | {key: [[(id, 1.0)] for id in ids] for key, ids in labels.items()}
    write_table(kio.PosteriorWriter if as_posteriors else kio.Int32VectorWriter, f"ark{text}:{tmp_path}/ali", labels)
    options = {"text": write(tmp_path / "text", "u0 a b\n"), "utt2spk": write(tmp_path / "utt2spk", "u0 ann\n")}
    report, _ = imported(tmp_path, tmp_path / "f.ark", labels=tmp_path / "ali", inputs="mfcc", **options)
    assert reasons(report) == {"u1": "length_mismatch", "u2": "soft_posterior" if as_posteriors else "missing_labels"}
    assert (report["listed"], report["unlisted"]) == (3, ["other"])
    assert contents(tmp_path / "out.h5") == {
        "u0": ("a b", "ann", {"mfcc": MATRICES["u0"].tolist(), "labels": IDS["u0"]})
    }


def test_labels_are_named_and_folded(tmp_path):
    write(tmp_path / "f.ark", "a [\n1\n2\n3\n4 ]\n")
    options = {
        "labels": write(tmp_path / "ali", "a 1 2 3 4\n"),
        "label_names": write(tmp_path / "n", "ao\nq\naa\nzh\n"),
    }
    bundle = imported(tmp_path, tmp_path / "f.ark", label_offset=1, label_map="timit39", **options)[1]
    assert (bundle.streams["labels"].labels, bundle[0]["labels"].tolist()) == (["aa", "sh"], [0, 0, 0, 1])


@with_kaldi
def test_nothing_is_run_or_unpickled_and_damage_is_in_the_ledger(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    write_table(kio.FloatMatrixWriter, f"ark:{tmp_path}/f.ark", MATRICES)
    data = (tmp_path / "f.ark").read_bytes()
    write(tmp_path / "p.ark", b"p PKL" + pickle.dumps(Trap()))
    lines = [
        "ok f.ark:3[1:2,0:3]",
        "ok f.ark:3",
        f"pipe touch {tmp_path}/ran |",
        "p p.ark:2",
        "far f.ark:3[50:60]",
        "gone x.ark:1",
    ]
    report, bundle = imported(tmp_path, write(tmp_path / "f.scp", "\n".join(lines)))
    np.testing.assert_array_equal(bundle["ok"]["data"], MATRICES["u0"][1:3])
    assert reasons(report) == {
        "ok": "duplicate_id",
        "pipe": "unsupported_command",
        "p": "unsafe_entry",
        "far": "bad_range",
        "gone": "missing_file",
    }
    assert reasons(imported(tmp_path, write(tmp_path / "cut.ark", data[:-9]))[0]) == {"u2": "truncated"}
    (tmp_path / "n").mkdir()
    for id, array in {
        "a": MATRICES["u0"],
        "b": np.array([Trap()]),
        "c": np.ones((2, 5)),
        "d": np.full((2, 4), np.nan),
    }.items():
        np.save(tmp_path / f"n/{id}.npy", array)
    assert reasons(imported(tmp_path, tmp_path / "n")[0]) == {"b": "unsafe_entry", "c": "bad_shape", "d": "not_finite"}
    assert not (tmp_path / "ran").exists()


def htk(matrix, order=">"):
    return struct.pack(f"{order}iihH", len(matrix), 100_000, 16, 9) + matrix.astype(f"{order}f4").tobytes()


def bvec(matrix):
    return struct.pack(">ii", *matrix.shape) + matrix.astype(">f4").tobytes()


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_mxnet_lists(tmp_path, gap):
    files = {"a.feats": htk(MATRICES["u0"], "<"), "b.bvec": bvec(MATRICES["u1"]), "c.htk": htk(MATRICES["u2"])[:-4]}
    for (name, data), ids in zip(files.items(), IDS.values(), strict=True):
        write(tmp_path / name, data)
        write(tmp_path / f"{name}.txt", "".join(f"{id + 1}\n" for id in ids))
    listed = write(tmp_path / "train.gz", gzip.compress("".join(f"{name}{gap}{name}.txt\n" for name in files).encode()))
    report, bundle = imported(tmp_path, listed, label_offset=1)
    assert (report["format"], reasons(report)) == ("mxnet", {"c.htk": "truncated"})
    assert [(u["data"].tolist(), u["labels"].tolist()) for u in bundle] == [
        (MATRICES[k].tolist(), IDS[k]) for k in ("u0", "u1")
    ]
    assert bundle[0].duration == 0.09


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    compressed = {key: (matrix, kio.CompressionMethod.kSpeechFeature) for key, matrix in MATRICES.items()}
    write_table(kio.FloatMatrixWriter, f"ark:{folder}/plain.ark", MATRICES)
    write_table(kio.FloatMatrixWriter, f"ark,t:{folder}/text.ark", MATRICES)
    write_table(kio.CompressedMatrixWriter, f"ark:{folder}/small.ark", compressed)
    write_table(
        kio.PosteriorWriter, f"ark:{folder}/post.ark", {k: [[(id, 1.0)] for id in ids] for k, ids in IDS.items()}
    )
    np.save(array := io.BytesIO(), MATRICES["u0"])
    return files_in(folder) | {"a.htk": htk(MATRICES["u0"]), "a.bvec": bvec(MATRICES["u0"]), "a.npy": array.getvalue()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain.ark", "text.ark", "small.ark", "post.ark", "a.htk", "a.bvec", "a.npy"])
@given(
    st.lists(st.tuples(st.integers(0, 60), st.sampled_from([0, 4, 32, 0x7F, 0xFF])), max_size=3), st.integers(0, 700)
)
def test_cut_and_corrupted_files_give_our_own_errors(samples, tmp_path, name, changes, size):
    data = bytearray(samples[name])
    for position, value in changes:
        data[position] = value
    with suppress(speechpack.SpeechpackError):
        report, bundle = imported(tmp_path, write(tmp_path / name, bytes(data[:size])))
        assert report["listed"] == len(bundle) + len(report["skipped"])


def test_the_reference_files(shared, tmp_path):
    expected = json.loads((shared / "foreign/expected.json").read_text("utf-8"))
    for name, facts in expected.items():
        if name.startswith("returnn/") or name.endswith(".stats"):
            continue
        if "error" in facts:
            assert "1404 frames" in run("import", shared / "foreign" / name, "-o", tmp_path / "x.h5", code=1).stderr
            continue
        report, bundle = imported(tmp_path, shared / "foreign" / name)
        assert not report["skipped"] and bundle.ids == facts.get("tags", bundle.ids)
        assert [utterance.transcript for utterance in bundle] == facts.get("texts", [None] * len(bundle))
        for key, stream in facts["streams"].items():
            rows = [utterance[key.removesuffix("s") if len(bundle.streams) > 1 else "data"] for utterance in bundle]
            rows = [piece[:, 0] if key == "audio" else piece for piece in rows]
            assert ([list(piece.shape) for piece in rows], rows[0].dtype) == (stream["shapes"], stream["dtype"]), name
            np.testing.assert_allclose([piece.sum(dtype=float) for piece in rows], stream["sums"], rtol=1e-7, atol=0.01)
            np.testing.assert_allclose(rows[0].ravel()[:4], stream["first"], rtol=1e-4, atol=1e-4)
    for name in ("pairs.lst", "separate_lines.lst"):
        assert imported(tmp_path, shared / "foreign/mxnet" / name)[1][0]["labels"].sum() == 264


def test_merging_unites_vocabularies_and_offers_a_prefix(tmp_path):
    for name, count in (("a", 2), ("b", 5)):
        corpus = write_corpus(tmp_path / f"c{name}", count, speakers=count)
        speechpack.prepare(corpus, tmp_path / f"{name}.h5", overrides=["streams.speaker={}"])
    sources = [tmp_path / "a.h5", tmp_path / "b.h5"]
    assert "--prefix" in run("import", *sources, "-o", tmp_path / "out.h5", code=1).stderr
    bundle = imported(tmp_path, *sources, prefix=True)[1]
    assert bundle.ids[1:3] == ["a/u001", "b/u000"]
    for utterance in bundle:
        assert speechpack.FrontEnd(bundle).encode(utterance.transcript).tolist() == utterance["text"].tolist()
        assert bundle.streams["speaker"].labels[utterance["speaker"][0]] == utterance.speaker
    np.testing.assert_array_equal(bundle["b/u004"]["mel"], speechpack.open(sources[1])[4]["mel"])
    speechpack.prepare(corpus, sources[1], overrides=["streams.speaker={}", "streams.mel.fmax=7000"], force=True)
    assert "fmax" in run("import", *sources, "-o", tmp_path / "x.h5", "--prefix", code=1).stderr


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A bundle whose ids would escape a folder, or collide, if they were used as they are."""
    folder = tmp_path_factory.mktemp("awkward")
    ids = ["../../up", "/root", "a b", "a%20b", "a/b", "a_b", "A_b", "..", "é" * (5 if IS_WINDOWS else 200)]
    rows = []
    for number, id in enumerate(ids):
        write_audio(folder / f"c/{number}.wav", speech(0.3, number))
        rows.append(
            {"id": id, "audio_filepath": f"{number}.wav", "text": f"Text {number}", "speaker": f"s {number % 2}"}
        )
    write(folder / "c/m.json", "\n".join(map(json.dumps, rows)))
    assert speechpack.prepare(folder / "c", folder / "b.h5", recipe="tacotron2")["packed"] == len(ids)
    return folder / "b.h5"


@pytest.mark.parametrize(("format", "lost"), [("kaldi", []), ("npy", []), ("tacotron2", ["text"])])
def test_exporting_and_importing_gives_the_same_arrays(awkward, tmp_path, format, lost):
    report = run_json("export", awkward, "-o", tmp_path / "deep/er/out", "--format", format)
    assert report["not_exported"] == lost
    assert all(name.startswith("deep/er/out/") for name in files_in(tmp_path))
    imported(tmp_path, tmp_path / "deep/er/out")
    expected = {
        id: (text, None if lost else speaker, {name: rows for name, rows in streams.items() if name not in lost})
        for id, (text, speaker, streams) in contents(awkward).items()
    }
    assert contents(tmp_path / "out.h5") == expected


@with_kaldi
def test_kaldi_reads_our_export(awkward, tmp_path):
    speechpack.export_bundle(awkward, tmp_path, format="kaldi")
    ids, bundle = json.loads((tmp_path / "export.json").read_text("utf-8"))["ids"], speechpack.open(awkward)
    for name, reader in (("mel", kio.SequentialFloatMatrixReader), ("text", kio.SequentialInt32VectorReader)):
        theirs = {
            key: np.array(rows).tolist() for key, rows in reader(f"scp:{tmp_path}/{name.replace('mel', 'feats')}.scp")
        }
        assert list(theirs) == sorted(theirs)
        assert {ids[key]: rows for key, rows in theirs.items()} == {u.id: u[name].tolist() for u in bundle}
    pairs = [line.split() for line in (tmp_path / "utt2spk").read_text("utf-8").splitlines()]
    assert pairs == sorted(pairs, key=lambda pair: pair[::-1]) and all(
        key.startswith(speaker) for key, speaker in pairs
    )


def test_exported_wavs_are_a_corpus_again(awkward, example_bundle, tmp_path):
    speechpack.export_bundle(awkward, tmp_path / "w", format="wav")
    options = {"recipe": "waveform", "overrides": {"audio.sample_rate": 22050, "streams.audio.dtype": "float32"}}
    speechpack.prepare(tmp_path / "w", tmp_path / "b.h5", **options)
    before, after = (
        {u.transcript: u["audio"].tolist() for u in speechpack.open(p)} for p in (awkward, tmp_path / "b.h5")
    )
    assert before == after
    assert "--force" in run("export", awkward, "-o", tmp_path / "w", "--format", "npy", code=1).stderr
    write(tmp_path / "w/mine", "stays")
    run("export", awkward, "-o", tmp_path / "w", "--format", "npy", "--force")
    assert (tmp_path / "w/mine").exists() and not (tmp_path / "w/wavs").exists()
    apart = write(tmp_path / "a/b/c/d/apart.h5", example_bundle.read_bytes())
    assert "stores no waveform" in run("export", apart, "-o", tmp_path / "x", "--format", "wav", code=1).stderr


def test_an_odd_first_array_does_not_decide_for_the_rest(tmp_path):
    arrays = {"a": np.ones((2, 9)), "b": np.ones((2, 4), np.float16), "c": MATRICES["u0"], "d": MATRICES["u1"]}
    for id, array in arrays.items():
        np.save(write(tmp_path / f"n/{id}.npy", ""), array)
    report, bundle = imported(tmp_path, tmp_path / "n")
    assert reasons(report) == {"a": "bad_shape"}
    np.testing.assert_array_equal(bundle["c"]["data"], arrays["c"], strict=True)
