"""A selection, a list and a mix are bundles like any other."""

import copy
import json
import pickle
import random
import shutil

import numpy as np
import pytest
import soundfile
from helpers import assert_returnn_agrees, reasons, run, speech, write, write_audio
from hypothesis import given, settings
from hypothesis import strategies as st

import speechpack

RECIPE = {"audio": {"sample_rate": 16000}, "streams": {"mel": {"n_mels": 4}, "text": {}, "speaker": {}}}
CORPORA = {  # their files have the same names, and each has its own symbols, level and text steps
    "en": ("Take {}", {"streams.text.steps": ["numbers"]}),
    "fr": ("Prise n° {}", {"audio.normalize": 0.3, "streams.text.steps": ["lowercase"]}),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    for offset, (name, (text, overrides)) in enumerate(CORPORA.items()):
        lines = ["id\ttext\tspeaker", "lost\tNo audio\tnobody"]
        for number in range(6):
            write_audio(folder / name / f"u{number}.wav", speech(0.3 + number / 20, 10 * offset + number))
            lines.append(f"u{number}\t{text.format(number)}\t{name}{number % 2}")
        write(folder / name / "prompts.tsv", "\n".join(lines))
        shard_size = "42kB" if offset else None
        speechpack.prepare(
            folder / name, folder / f"{name}.h5", recipe=RECIPE, overrides=overrides, shard_size=shard_size
        )
    return folder


@pytest.fixture(scope="module")
def corpora(folder):
    return {name: speechpack.open(folder / f"{name}.h5", audio_root=folder / name) for name in CORPORA}


def meaning(bundle):
    """Each utterance, with symbols in the place of class ids."""
    text, speakers = bundle.streams["text"].labels, bundle.streams["speaker"].labels
    assert all(speakers[u["speaker"][0]] == u.speaker for u in bundle)
    return {u.id: (u.transcript, u.speaker, [text[id] for id in u["text"]], u["mel"].tolist()) for u in bundle}


VIEWS = st.recursive(
    st.sampled_from(list(CORPORA)),
    lambda views: st.one_of(
        st.tuples(st.sampled_from(["select", "list", "pickle"]), views, st.randoms(use_true_random=False)),
        st.tuples(st.just("mix"), st.lists(views, min_size=1, max_size=3), st.booleans()),
    ),
    max_leaves=4,
)


def build(view, corpora):
    """A view, and by id the utterance and the speaker that it must give."""
    if isinstance(view, str):
        return corpora[view], {u.id: (u, u.speaker) for u in corpora[view]}
    step, inner, choice = view
    if step == "mix":
        built = {f"c{number}": build(own, corpora) for number, own in enumerate(inner)}
        expected = {
            f"{name}/{id}": (original, speaker if choice else f"{name}/{speaker}")
            for name, (_, own) in built.items()
            for id, (original, speaker) in own.items()
        }
        return speechpack.mix({name: own for name, (own, _) in built.items()}, same_speakers=choice), expected
    bundle, expected = build(inner, corpora)
    if step == "pickle":
        return pickle.loads(pickle.dumps(bundle)), expected
    chosen = choice.sample(list(expected), choice.randint(1, len(expected)))
    groups = [[id for id in expected if id in chosen]]
    if step == "list":
        groups = list(filter(None, [*groups, [id for id in expected if id not in chosen]]))
    joined = speechpack.open([bundle.select(ids=ids) for ids in groups])
    return joined, {id: expected[id] for ids in groups for id in ids}


@settings(max_examples=15)
@given(view=VIEWS)
def test_any_view_and_its_copy_give_each_utterance_its_own_data(corpora, folder, tmp_path_factory, view):
    bundle, expected = build(view, corpora)
    assert bundle.ids == [u.id for u in bundle] == list(expected)
    wanted = {}
    for id, (original, speaker) in expected.items():
        labels = corpora[original.speaker[:2]].streams["text"].labels
        wanted[id] = original.transcript, speaker, [labels[n] for n in original["text"]], original["mel"].tolist()
    stored = tmp_path_factory.mktemp("copy") / "copy.h5"
    speechpack.import_bundle(bundle, stored)
    for own in (bundle, speechpack.open(stored, audio_root=[folder / name for name in CORPORA])):
        assert meaning(own) == wanted
        for id, (original, _) in expected.items():
            np.testing.assert_array_equal(own[id].audio(), original.audio(), strict=True)
    for batch in speechpack.batches(bundle, batch_size=5):
        for row, id in enumerate(batch.ids):
            for name in ("mel", "text", "speaker"):
                np.testing.assert_array_equal(batch[name][row][batch.masks[name][row]], bundle[id][name])
    counts = speechpack.stats(bundle)["symbols"]
    assert counts == speechpack.stats(stored)["symbols"]


def test_a_mix_is_split_into_bundles_that_returnn_reads(corpora, tmp_path):
    both = speechpack.mix(corpora, repeat={"fr": 3})
    speechpack.split(both, tmp_path, test=3, by="speaker")
    train, test = (speechpack.open(tmp_path / f"{part}.h5") for part in ("train", "test"))
    assert meaning(train) | meaning(test) == meaning(both) and (len(train), len(test)) == (9, 3)
    assert train.streams == test.streams == both.streams
    assert_returnn_agrees(tmp_path / "train.h5")
    report = speechpack.inspect(test, verify=True)
    assert report["ok"] and reasons(report) == {"en/lost": "missing_audio", "fr/lost": "missing_audio"}
    mean = np.concatenate([u["mel"] for u in train]).mean(0)
    np.testing.assert_allclose(speechpack.stats(test)["train"]["mel"]["mean"], mean, atol=1e-4)


def exported(folder):
    rows = (json.loads(line) for path in folder.glob("*manifest.json") for line in path.read_text("utf-8").splitlines())
    return {
        row["id"]: (row["text"], row["speaker_name"], soundfile.read(row["audio_filepath"])[0].tolist()) for row in rows
    }


def test_a_mix_and_its_split_are_exported_as_each_corpus_is(corpora, folder, tmp_path):
    expected = {}
    for name, bundle in corpora.items():
        speechpack.export_bundle(bundle, tmp_path / name, format="nemo", clean_text=True)
        expected |= {f"{name}/{id}": row for id, row in exported(tmp_path / name).items()}
    assert (expected["en/u2"][0], expected["fr/u2"][0]) == ("Take two", "prise n° 2")
    both = speechpack.mix({name: [bundle] for name, bundle in corpora.items()}, same_speakers=True)
    speechpack.export_bundle(both, tmp_path / "both", format="nemo", clean_text=True)
    assert exported(tmp_path / "both") == expected

    speechpack.split(both, tmp_path / "parts", test=4)
    command = ["export", tmp_path / "parts", "-o", tmp_path / "out", "--format", "nemo", "--clean-text"]
    assert "fr/u" in run(*command, "--audio-root", folder / "en", code=1).stderr
    run(*command, "--audio-root", folder / "en", "--audio-root", folder / "fr")
    assert exported(tmp_path / "out") == expected


def test_a_corpus_without_its_sound_is_named(corpora, folder, tmp_path):
    shutil.copytree(folder / "fr.h5", tmp_path / "fr.h5")
    both = speechpack.mix({"en": corpora["en"], "fr": tmp_path / "fr.h5"})
    with pytest.raises(speechpack.SpeechpackError, match=r"fr\.h5.*give audio_root"):
        speechpack.export_bundle(both, tmp_path / "out", format="nemo")
    assert speechpack.export_bundle(both, tmp_path / "out", format="nemo", where="'en' in id")["utterances"] == 6


def test_a_copy_of_a_mix_claims_no_more_than_is_true_of_every_corpus(corpora, folder, tmp_path):
    speechpack.import_bundle(speechpack.mix(corpora), tmp_path / "both.h5")
    differences = speechpack.inspect(tmp_path / "both.h5", against=folder / "en.h5")["differences"]
    assert [difference["key"] for difference in differences] == ["audio.normalize"]
    speechpack.prepare(folder / "fr", tmp_path / "fresh.h5", recipe=RECIPE)
    speechpack.prepare(folder / "fr", tmp_path / "reused.h5", recipe=RECIPE, reuse=tmp_path / "both.h5")
    assert meaning(speechpack.open(tmp_path / "reused.h5")) == meaning(speechpack.open(tmp_path / "fresh.h5"))


def test_mix_and_import_extend_a_fixed_table_alike(folder, tmp_path):
    fixed = {"streams.text.vocabulary": folder / "en.h5", "streams.text.steps": ["numbers"]}
    speechpack.prepare(folder / "en", tmp_path / "en.h5", recipe=RECIPE, overrides=fixed)
    speechpack.prepare(folder / "fr", tmp_path / "fr.h5", recipe=RECIPE, overrides={"streams.text.steps": ["numbers"]})
    paths = {name: tmp_path / f"{name}.h5" for name in CORPORA}
    with pytest.warns(match="fixed table of stream 'text' has grown"):
        both = speechpack.mix(paths)
    report = speechpack.import_bundle(paths.values(), tmp_path / "both.h5", prefix=True)
    assert [entry["reason"] for entry in report["warnings"]] == ["symbols_added"]
    merged, own = speechpack.open(tmp_path / "both.h5"), speechpack.open(paths["en"]).streams["text"].labels
    assert merged.streams == both.streams and meaning(merged) == meaning(both)
    assert merged.recipe["streams"]["text"]["symbols"] == both.streams["text"].labels
    assert both.streams["text"].labels[: len(own)] == own


def test_damage_in_a_mix_is_found_and_never_copied(folder, tmp_path):
    data = (folder / "en.h5").read_bytes()
    rows = speechpack.open(folder / "en.h5")["u3"]["text"]
    write(tmp_path / "en.h5", data.replace(rows.tobytes(), rows[::-1].tobytes()))
    both = speechpack.mix({"fr": folder / "fr.h5", "en": tmp_path / "en.h5"})
    assert speechpack.inspect(both, verify=True)["damaged_streams"] == {"en/u3": ["text"]}
    with pytest.raises(speechpack.SpeechpackError, match="'en/u3' is damaged"):
        speechpack.split(both, tmp_path / "parts", test=2)
    with pytest.raises(speechpack.SpeechpackError, match="is being read"):
        speechpack.import_bundle(both.select(ids=["fr/u0"]), tmp_path / "en.h5", force=True)


def test_a_view_closes_only_what_it_opened(corpora, folder):
    with speechpack.mix({"en": corpora["en"], "fr": folder / "fr.h5"}) as both:
        both.select(ids=["fr/u0"]).close()
        assert len(both["fr/u0"]["mel"])
    assert len(corpora["en"][0]["mel"])
    with pytest.raises(speechpack.SpeechpackError, match="was closed"):
        both["fr/u0"]["mel"]


@pytest.mark.parametrize("is_view", [False, True])
def test_what_a_bundle_hands_out_cannot_change_it(corpora, folder, is_view):
    bundle = speechpack.mix(corpora).select("duration > 0") if is_view else speechpack.open(folder / "fr.h5")

    def state():
        report = speechpack.inspect(bundle, stream="text")
        return meaning(bundle), list(bundle.ids), bundle.lengths["mel"].tolist(), bundle.recipe, report

    before = copy.deepcopy(state())
    for change in (random.Random(0).shuffle, lambda ids: ids.sort(reverse=True), lambda ids: ids.pop()):
        with pytest.raises(TypeError, match=r"list\(bundle\.ids\)"):
            change(bundle.ids)
    with pytest.raises(ValueError, match="read-only"):
        bundle.lengths["mel"][0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        bundle.lengths["mel"].flags.writeable = True
    copy.copy(bundle.ids).reverse()
    bundle.lengths.clear()
    bundle.streams.clear()
    bundle.streams["text"].labels.reverse()
    bundle.recipe["audio"].clear()
    bundle[0]["mel"].fill(0)
    speechpack.inspect(bundle, stream="text")["stream"]["labels"].clear()
    assert state() == before


def test_a_selection_of_one_corpus_has_that_corpuss_recipe(corpora, folder, tmp_path):
    both = speechpack.mix(corpora)
    speechpack.import_bundle(both, tmp_path / "both.h5")
    for number, whole in enumerate([both, speechpack.open(tmp_path / "both.h5")]):
        assert whole.recipe == corpora["en"].recipe
        french = whole.select(where='"Prise" in transcript')
        speechpack.import_bundle(french, tmp_path / f"{number}.h5")
        for bundle in (french, speechpack.open(tmp_path / f"{number}.h5")):
            front_end, stored = speechpack.FrontEnd(bundle), bundle["fr/u1"]
            assert bundle.recipe == corpora["fr"].recipe
            assert np.array_equal(front_end.encode(stored.transcript), stored["text"])
            assert np.array_equal(front_end.features(folder / "fr/u1.wav")["mel"], stored["mel"])


def test_a_writer_does_not_replace_a_bundle_by_a_view_of_it(corpora, folder):
    for base in (corpora["en"].select(ids=["u1"]), speechpack.mix(corpora)):
        writer = speechpack.Writer(folder / "en.h5", {"x": {"dim": 1}}, base=base, force=True)
        with pytest.raises(speechpack.SpeechpackError, match="is being read"), writer:
            pass
