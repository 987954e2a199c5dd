"""Programs that follow a release's docs keep working, and its bundles keep opening."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from typing import get_type_hints

import msgspec
import numpy as np
import promised
import pytest
from helpers import (
    FIXTURES,
    ROOT,
    STORES,
    contents,
    reasons,
    rewrite_header,
    run_json,
    sentence,
    spelled_contents,
    write,
    write_corpus,
)

import speechpack

OLD_SHARDS = FIXTURES / "format-1-shards"
OLD_RECIPE = {"audio": {"sample_rate": 16000}, "streams": {"mel": {"n_mels": 4}, "text": {}}}


def test_the_documented_names_change_only_on_purpose():
    recorded, current = set(promised.NAMES.read_text("utf-8").splitlines()), promised.current_names()
    assert recorded - current == set(), "programs rely on these: keep them, or give an upgrade step in CHANGELOG.md"
    assert current - recorded == set(), "if these are to be promised, run: python tests/promises/promised.py"


@pytest.mark.parametrize("recipe", promised.RECIPES)
def test_each_recipe_still_gives_its_recorded_rows(tmp_path, recipe):
    expected, found = json.loads(promised.ROWS.read_text("utf-8"))[recipe], promised.sampled_rows(recipe, tmp_path)
    assert {name: rows["shape"] for name, rows in found.items()} == {n: rows["shape"] for n, rows in expected.items()}
    for name, rows in found.items():
        is_one_value = rows["shape"][1:] in ([], [1]) and not name.endswith(("pitch", "energy"))
        # Samples and ids are closer than what is computed from spectra.
        np.testing.assert_allclose(rows["rows"], expected[name]["rows"], rtol=0, atol=4e-5 if is_one_value else 5e-3)


def test_the_json_of_each_command_has_just_the_declared_keys_and_types(corpus, rich_bundle, tmp_path):
    (corpus / "wavs/u001.wav").unlink()
    checks = ["--verify", "--against", "hifigan"]
    reports = [
        (speechpack.prepare, run_json("prepare", corpus, "-o", tmp_path / "b.h5")),
        (speechpack.split, run_json("split", rich_bundle, "-o", tmp_path / "parts", "--test", 4)),
        (speechpack.stats, run_json("stats", tmp_path / "parts/test.h5", "--by", "speaker")),
        (speechpack.inspect, run_json("inspect", rich_bundle, "--id", "u001", *checks, code=1)),
        (speechpack.inspect, run_json("inspect", rich_bundle, "--stream", "text", "--listen", "self")),
        (speechpack.export_bundle, run_json("export", rich_bundle, "-o", tmp_path / "npy", "--format", "npy")),
        (speechpack.import_bundle, run_json("import", tmp_path / "npy", "-o", tmp_path / "c.h5")),
    ]
    reports += [(speechpack.prepare, run_json("update", tmp_path / "b.h5"))]
    corpus.rename(tmp_path / "moved")
    rebuilt = run_json("inspect", tmp_path / "b.h5", "--id", "u000", "--wav", tmp_path / "heard.wav")
    for function, report in [*reports, (speechpack.inspect, rebuilt)]:
        assert msgspec.convert(report, get_type_hints(function)["return"]) == report  # it drops undeclared keys
    assert {*reports[3][1], *reports[4][1], *rebuilt} == set(
        get_type_hints(get_type_hints(speechpack.inspect)["return"])
    )


def test_every_public_argument_is_described():
    items = [getattr(speechpack, name) for name in speechpack.__all__]
    functions = [item for item in items if not inspect.isclass(item) or item.__name__ in promised.CREATED_BY_USERS]
    for owner in filter(inspect.isclass, items):
        public = (member for name, member in vars(owner).items() if not name.startswith("_"))
        members = [member for member in public if inspect.isfunction(member) or hasattr(member, "__get__")]
        assert all(member.__doc__ for member in [owner, *members])
        functions += filter(inspect.isfunction, members)
    for function in functions:
        described = re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE)
        assert described == [name for name in inspect.signature(function).parameters if name != "self"], function


@pytest.mark.heavy
def test_a_type_checker_finds_typing_errors_and_no_others(tmp_path):
    program = """import speechpack
report = speechpack.prepare("corpus", "out.h5")
bundle: speechpack.Bundle = speechpack.open(report["output"])
batch: speechpack.Batch = speechpack.batches(bundle, batch_size=report["packed"])[0]
speechpack.batchs(bundle)
report["pakced"]
bundle.tags
"""
    command = [sys.executable, "-m", "mypy", write(tmp_path / "program.py", program)]
    output = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert re.findall(r"program.py:(\d+): error", output) == ["5", "6", "7"], output


@pytest.mark.parametrize("name", ["format-1", "format-1-part"])
def test_a_bundle_of_format_1_still_opens_whole(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))
    assert speechpack.inspect(FIXTURES / f"{name}.h5", verify=True)["ok"]
    with speechpack.open(FIXTURES / f"{name}.h5") as bundle:
        assert {u.id: [u.transcript, u.speaker, {name: int(u[name].sum()) for name in u}] for u in bundle} == expected
        assert speechpack.FrontEnd(bundle).encode(bundle[0].transcript).tolist() == bundle[0]["text"].tolist()
        assert len(speechpack.batches(bundle, batch_size=2, normalize=True)[0].ids) == 2


def test_a_bundle_of_format_2_still_opens_whole(either_engine):
    expected = json.loads((FIXTURES / "format-2.json").read_text("utf-8"))
    for paths in ([FIXTURES / "format-2/shards"], sorted(FIXTURES.glob("format-2/parts/*.h5"))):
        assert speechpack.inspect(paths, verify=True)["ok"]
        with speechpack.open(paths) as bundle:
            assert {stream.store for stream in bundle.streams.values()} == {"plain", *STORES}
            assert {u.id: u.transcript for u in bundle} == {id: text for id, (text, _) in expected.items()}
            for id, (_, sums) in expected.items():
                found = {name: np.abs(rows, dtype=float).sum() for name, rows in bundle[id].items()}
                assert found == sums | {"opus": pytest.approx(sums["opus"], rel=1e-3)}  # its decoder is not exact


def test_a_part_of_format_1_keeps_its_ledger_and_its_training_statistics():
    report, statistics = (read(FIXTURES / "format-1-part.h5") for read in (speechpack.inspect, speechpack.stats))
    assert (reasons(report), reasons(report, "warnings")) == ({"u004": "dropped"}, {"u001": "corrected"})
    assert statistics["train"] == statistics["streams"] and statistics["train"].keys() == {"mel", "pitch"}


def test_shards_of_format_1_open_beside_new_ones_and_keep_their_ids_when_they_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHPACK_KERNEL", "numpy")  # which made them
    assert speechpack.inspect(OLD_SHARDS, verify=True)["ok"]
    assert [text for text, _, _ in contents(OLD_SHARDS).values()] == list(map(sentence, range(4)))
    corpus = write_corpus(tmp_path / "c", 6, speakers=2)
    same_ids = {"streams.text.vocabulary": OLD_SHARDS}
    speechpack.prepare(corpus, tmp_path / "new.h5", recipe=OLD_SHARDS, overrides=same_ids, exclude=contents(OLD_SHARDS))
    assert len(speechpack.open([OLD_SHARDS, tmp_path / "new.h5"])) == 6
    output = shutil.copytree(OLD_SHARDS, tmp_path / "shards")
    report = speechpack.prepare(corpus, output, recipe=OLD_RECIPE, shard_size="42kB")
    assert (report["packed"], report["reused"]) == (6, 0)
    speechpack.prepare(corpus, tmp_path / "fresh", recipe=OLD_RECIPE, shard_size="42kB")
    assert spelled_contents(output) == spelled_contents(tmp_path / "fresh")
    old, new = (speechpack.open(path).streams["text"].labels for path in (OLD_SHARDS, output))
    assert new[: len(old)] == old != new


def test_a_key_that_a_stored_recipe_lacks_has_its_default(tmp_path):
    corpus, old = write_corpus(tmp_path / "c", 6, speakers=2), tmp_path / "old.h5"
    options = {"recipe": "tacotron2", "overrides": ["streams.linear=null"]}
    speechpack.prepare(corpus, old, speakers="s0", **options)
    speechpack.prepare(corpus, tmp_path / "new.h5", speakers="s1", **options)

    def forget_keys(header):
        recipe = header["recipe"]
        del recipe["streams"]["mel"]["deltas"], recipe["audio"]["trim"]["keep_ms"], recipe["filters"]["min_frames"]

    rewrite_header(old, forget_keys)
    assert speechpack.open(old).recipe == speechpack.load_recipe(**options)
    assert len(speechpack.open([old, tmp_path / "new.h5"])) == 6
    assert speechpack.import_bundle([old, tmp_path / "new.h5"], tmp_path / "both.h5")["packed"] == 6
    assert speechpack.prepare(corpus, old, **options)["reused"] == 3
    rewrite_header(old, forget_keys)
    other = {"streams.linear": None, "audio.trim.keep_ms": 10}
    speechpack.prepare(corpus, tmp_path / "other.h5", recipe="tacotron2", overrides=other)
    with pytest.raises(speechpack.SpeechpackError, match=r"audio\.trim\.keep_ms was 0\.0, and is now 10"):
        speechpack.prepare(corpus, old, recipe="tacotron2", overrides=other)
