"""One contract for every kind of stream, and the new kind that docs/development.md shows."""

import re
import sys
from types import ModuleType

import numpy as np
import pytest
from helpers import ROOT, assert_returnn_agrees, write

import speechpack
from speechpack.api.bundle import reader_of
from speechpack.bundle.schema import traits_of
from speechpack.core.settings import AudioStreamSettings
from speechpack.streams.kinds import KINDS

AUDIO_KINDS = [name for name, kind in KINDS.items() if issubclass(kind.settings, AudioStreamSettings)]


@pytest.mark.parametrize("name", [name for name in KINDS if name != "alignment"])  # that needs files of its own
def test_a_reader_learns_a_kinds_traits_from_the_file(corpus, tmp_path, name):
    write(corpus / "prompts.tsv", "id\ttext\tspeaker\nu000\tOne\tann\n")
    speechpack.prepare(corpus / "prompts.tsv", tmp_path / "b.h5", overrides={"streams.x.kind": name}, jobs=1)
    with reader_of(tmp_path / "b.h5") as bundle:
        assert (bundle.streams["x"].kind, bundle.streams["x"].traits) == (name, KINDS[name].traits)


def test_the_kinds_of_the_first_release_keep_the_traits_that_its_files_imply():
    names = ["linear", "mel", "mfcc", "waveform", "codes", "text", "speaker", "alignment"]
    assert [traits_of({"kind": name}) for name in names] == [KINDS[name].traits for name in names]
    assert all(KINDS[name].traits for name in names)


@pytest.mark.parametrize("name", AUDIO_KINDS)
def test_the_front_end_gives_the_stored_rows(corpus, tmp_path, name):
    speechpack.prepare(corpus, tmp_path / "b.h5", overrides={"streams.x.kind": name}, limit=1, jobs=1)
    with speechpack.open(tmp_path / "b.h5") as bundle:
        rows = speechpack.FrontEnd(bundle).features(corpus / "wavs/u000.wav")["x"]
        np.testing.assert_array_equal(rows, bundle[0]["x"], strict=True)
        assert (bundle.streams["x"].kind, bundle.streams["x"].shape) == (name, rows.shape[1:])


def test_the_new_kind_in_the_docs_works_everywhere(corpus, tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text("utf-8"), re.DOTALL)
    module = ModuleType("bands")
    monkeypatch.setitem(sys.modules, "bands", module)
    exec(code, vars(module))
    monkeypatch.setitem(KINDS, "bands", module.BANDS)

    speechpack.prepare(corpus, tmp_path / "b.h5")
    options = {"overrides": ["streams.bands={count: 4}"], "reuse": tmp_path / "b.h5"}
    assert speechpack.prepare(corpus, tmp_path / "b.h5", **options)["reused_streams"] == {
        "mel": 6,
        "text": 6,
        "bands": 0,
    }
    assert speechpack.prepare(corpus, tmp_path / "c.h5", **options)["reused_streams"]["bands"] == 6
    assert_returnn_agrees(tmp_path / "b.h5")
    with pytest.raises(speechpack.UsageError, match="did you mean 'count'"):
        speechpack.load_recipe("hifigan", ["streams.bands={cont: 4}"])

    monkeypatch.delitem(KINDS, "bands")  # a release without the kind still knows its traits
    (batch,) = speechpack.batches(tmp_path / "b.h5", batch_size=6, normalize=True)
    rows = batch["bands"][batch.masks["bands"]]
    np.testing.assert_allclose([rows.mean(axis=0), rows.std(axis=0)], [[0] * 4, [1] * 4], atol=1e-4)
