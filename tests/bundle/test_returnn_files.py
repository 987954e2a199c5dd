"""Files that RETURNN wrote, read directly."""

import json
import shutil
from random import Random

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import FIXTURES, assert_returnn_agrees, contents, returnn_reads, run, run_json, run_process, write
from hypothesis import given, settings
from hypothesis import strategies as st
from returnn.datasets.generating import StaticDataset
from returnn.datasets.hdf import HDFDatasetWriter, SimpleHDFWriter

import speechpack
from speechpack.cli import cli

LENGTHS = [5, 3, 4, 6]


def features(count):
    return np.arange(count * 2, dtype=np.float32).reshape(count, 2) + count


def simple(path):
    writer = SimpleHDFWriter(str(path), dim=2)
    for number, count in enumerate(LENGTHS):
        extra = {"classes": np.arange(count, dtype=np.int32)[None], "orth": np.array([[f"text {number}"]], object)}
        writer.insert_batch(features(count)[None], [count], [f"tag/{9 - number}"], extra)
    writer.close()


def dumped(path):
    rows = [{"data": features(count), "classes": np.arange(2, dtype=np.int32)} for count in LENGTHS]
    writer = HDFDatasetWriter(str(path))
    writer.dump_from_dataset(
        StaticDataset(rows, output_dim={"data": (2, 2), "classes": (2, 1)}), use_progress_bar=False
    )
    writer.close()


def by_hand(path, **storage):
    with h5py.File(path, "w") as h5:
        h5.create_dataset("inputs", data=np.concatenate([features(count) for count in LENGTHS]), **storage)
        h5["seqTags"], h5["seqLengths"] = [b"a", b"b", b"c", b"d"], np.c_[LENGTHS, LENGTHS]
        h5["times"], h5.attrs["inputPattSize"] = np.zeros((sum(LENGTHS), 2)), 2
    return path


@pytest.mark.parametrize("make", [simple, dumped, by_hand, lambda path: by_hand(path, compression="gzip", dtype=">f4")])
def test_every_command_works_on_what_returnn_reads(tmp_path, make):
    make(path := tmp_path / "x.hdf")
    theirs = returnn_reads([path])
    with speechpack.open(path) as bundle:
        assert bundle.ids == list(theirs)
        assert all(u[name].tolist() == theirs[u.id][name].tolist() for u in bundle for name in u)
        assert (bundle[0].transcript, bundle[0].duration, bundle.recipe) == (None, None, None)
    rows = np.concatenate([features(count) for count in LENGTHS])
    np.testing.assert_allclose(run_json("stats", path)["streams"]["data"]["std"], rows.std(0), rtol=1e-6)
    assert run_json("inspect", path, "--verify", "--html", tmp_path / "r.html")["damaged"] == []
    assert "stream data" in run("inspect", path, "--id", next(iter(theirs))).stdout
    assert speechpack.batches(path, batch_size=4, normalize=True)[0]["data"].shape == (4, 6, 2)
    report = run_json("split", path, "-o", tmp_path / "parts", "--test", 1)
    assert contents([part["path"] for part in report["parts"].values()]) == contents(path)
    assert ("`times` is dropped" in str(report["warnings"])) == (make not in (simple, dumped))
    assert_returnn_agrees(tmp_path / "parts/train.h5")
    run("import", path, "-o", tmp_path / "b.h5")
    assert contents(tmp_path / "b.h5") == contents(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["split", "-o", "p", "--test", "3s"], "how long"),
        (["split", "-o", "p", "--test", "1", "--by", "text"], "needs transcripts"),
        (["stats", "--by", "speaker"], "needs speakers"),
        (["inspect", "--against", "hifigan"], "does not record a recipe"),
        (["inspect", "--id", "a", "--wav", "a.wav"], "how it was made"),
    ],
)
def test_what_needs_missing_information_says_so(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in run(*arguments, by_hand(tmp_path / "x.hdf"), code=1).stderr


@pytest.mark.parametrize("fault", ["lengths", "negative", "tags", "link", "storage", "virtual", "huge"])
def test_unsafe_and_inconsistent_files_are_refused(tmp_path, fault):
    other = by_hand(tmp_path / "other.hdf")
    with h5py.File(by_hand(tmp_path / "x.hdf"), "r+") as h5:
        if fault in ("lengths", "negative"):
            h5["seqLengths"][1, 0] = 4 if fault == "lengths" else -1
        elif fault == "tags":
            h5["seqTags"][1] = b"a"
        else:
            del h5["inputs"]
        if fault == "link":
            h5["inputs"] = h5py.ExternalLink(other, "inputs")
        elif fault == "storage":
            h5.create_dataset("inputs", (18, 2), "f4", external=[(other, 0, 144)])
        elif fault == "virtual":
            layout = h5py.VirtualLayout((18, 2), "f4")
            layout[:] = h5py.VirtualSource(other, "inputs", (18, 2))
            h5.create_virtual_dataset("inputs", layout)
        elif fault == "huge":
            h5.create_dataset("inputs", (18, 10**10), "f4", chunks=(1, 1000))
    expected = {"lengths": "add up", "negative": "add up", "tags": "duplicate ids", "huge": "claims more"}
    assert expected.get(fault, "links to another file") in run("stats", tmp_path / "x.hdf", code=1).stderr


def test_a_stereo_bundle_list_and_nextgen(tmp_path):
    for name in ("a", "b"):
        with h5py.File(tmp_path / f"{name}.hdf", "w") as h5:
            h5["inputs/2"], h5["inputs/10"], h5["outputs/2"], h5["outputs/10"] = map(features, (2, 3, 2, 3))
    with speechpack.open(write(tmp_path / "all.bundle", "a.hdf\nb.hdf\n")) as bundle:
        assert (bundle.ids, bundle.lengths["classes"].tolist()) == ([f"seq-{n}" for n in range(4)], [3, 2, 3, 2])
    with h5py.File(tmp_path / "n.hdf", "w") as h5:
        h5["seq_names"], h5["streams/s/feature_names"], h5["streams/s/data/a\\b"] = (
            ["a/b"],
            ["x", "y"],
            [[1, 2], [0, 1]],
        )
        h5["streams/s"].attrs["parser"] = "segment_alignment"
    assert contents(tmp_path / "n.hdf")["a/b"][2] == {"s": [1, 0, 1, 1, 0, 1]}


def test_the_reference_files(shared, tmp_path):
    expected = json.loads((shared / "foreign/expected.json").read_text("utf-8"))
    files = {name: facts for name, facts in expected.items() if name.startswith("returnn/") and "tags" in facts}
    assert len(files) == 10
    for name, facts in files.items():
        with speechpack.open(shared / "foreign" / name) as bundle:
            assert (bundle.ids, set(bundle.streams)) == (facts["tags"], set(facts["streams"]))
            for key, stream in facts["streams"].items():
                rows = [utterance[key] for utterance in bundle]
                assert [list(piece.shape) for piece in rows] == stream["shapes"]
                if stream["dtype"] == "string":
                    assert [piece[0].decode() for piece in rows] == stream["values"]
                    continue
                assert rows[0].dtype == stream["dtype"]
                np.testing.assert_allclose([piece.sum(dtype=float) for piece in rows], stream["sums"], atol=0.01)
                for fact in stream.keys() & {"dim", "sparse", "labels"}:
                    assert (getattr(bundle.streams[key], fact) or None) == (stream[fact] or None)
        run("inspect", shared / "foreign" / name, "--plot", tmp_path / "p.png", "--id", facts["tags"][0])
        parts = speechpack.split(shared / "foreign" / name, tmp_path / "parts", test=1)["parts"]
        assert contents([part["path"] for part in parts.values()]) == contents(shared / "foreign" / name)
        assert_returnn_agrees(tmp_path / "parts/test.h5")


def test_a_damaged_heap_of_strings_is_an_error_and_no_hang(tmp_path):
    simple(tmp_path / "x.hdf")
    data = bytearray((tmp_path / "x.hdf").read_bytes())
    start = data.index(b"GCOL") + 16
    data[start : start + 16] = bytes(16)
    result = run_process("inspect", write(tmp_path / "x.hdf", bytes(data)))
    assert result.returncode == 1 and "damaged" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("make", [simple, dumped, lambda path: shutil.copy(FIXTURES / "format-1.h5", path)])
@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_cut_and_corrupted_files_give_our_own_errors(tmp_path, make, seed, is_cut):
    random = Random(seed)
    if not (tmp_path / "sound.hdf").exists():
        make(tmp_path / "sound.hdf")
    data = np.fromfile(tmp_path / "sound.hdf", np.uint8)
    data[random.sample(np.flatnonzero(data).tolist(), 3)] = random.choice([0, 1, 127, 255])
    path = write(tmp_path / "x.hdf", data[: random.randrange(len(data)) if is_cut else None].tobytes())
    for command in (["inspect", "--verify"], ["stats"], ["split", "-o", tmp_path / "parts", "--test", 1]):
        result = CliRunner().invoke(cli, [*map(str, command), str(path)], catch_exceptions=False, standalone_mode=False)
        assert result.return_value == 1 if is_cut else result.return_value in (0, 1)
