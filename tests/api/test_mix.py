import pickle
from collections import Counter

import numpy as np
import pytest
from helpers import rewrite_header, write, write_corpus

import speechpack

RECIPE = {"recipe": "hifigan", "overrides": ["streams.speaker={}", "audio.sample_rate=16000"]}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mix")
    prompts = write_corpus(folder / "fr", 10, speakers=3) / "prompts.tsv"
    write(prompts, prompts.read_text("utf-8").replace("ear", "éar").replace(".\ts", ".\tf"))
    speechpack.prepare(write_corpus(folder / "en", 6, speakers=2), folder / "en.h5", **RECIPE)
    speechpack.prepare(folder / "fr", folder / "fr.h5", **RECIPE, shard_size="50kB")
    return {name: speechpack.open(folder / f"{name}.h5") for name in ("en", "fr")}


def spelled(bundle, name, ids):
    return "".join(bundle.streams[name].labels[id] for id in ids)


def test_vocabularies_and_speakers_are_united_as_they_are_read(corpora):
    both = pickle.loads(pickle.dumps(speechpack.mix(corpora, same_speakers=True)))
    assert both.ids == [f"{name}/{id}" for name, bundle in corpora.items() for id in bundle.ids]
    assert [u.id for u in both] == both.ids and both.streams["speaker"].labels == ["s0", "s1", "f0", "f1", "f2"]
    assert np.array_equal(both["en/u002"]["text"], corpora["en"]["u002"]["text"])
    for bundle in (both, both.select("speaker != 's0'"), speechpack.mix({"all": both}, same_speakers=True)):
        for batch in speechpack.batches(bundle, batch_size=5, transcripts=True):
            for row, id in enumerate(batch.ids):
                source = corpora[id.split("/")[-2]][id.split("/")[-1]]
                text = batch["text"][row][batch.masks["text"][row]]
                assert spelled(both, "text", text) == source.transcript == batch.transcripts[row]
                assert spelled(both, "text", bundle[id]["text"]) == source.transcript
                assert spelled(both, "speaker", batch["speaker"][row]) == source.speaker == bundle[id].speaker
                assert np.array_equal(batch["mel"][row][batch.masks["mel"][row]], source["mel"])
    assert speechpack.FrontEnd(both).encode("Péar").tolist() == both["fr/u000"]["text"][:4].tolist()


def test_statistics_are_those_of_all_rows(corpora, tmp_path):
    both = speechpack.mix(corpora, repeat={"en": 2})
    rows, report = np.concatenate([u["mel"] for u in both]), speechpack.stats(both, output=tmp_path / "s.npz")
    np.testing.assert_allclose(report["streams"]["mel"]["mean"], rows.mean(0), atol=1e-4)
    assert report["symbols"]["text"]["é"] == sum(u.transcript.count("é") for u in both) > 0
    batch = speechpack.batches(both, batch_size=1, shuffle=False, normalize=True)[0]
    np.testing.assert_allclose(batch["mel"][0], (both[0]["mel"] - rows.mean(0)) / rows.std(0), atol=1e-3)


def test_a_half_is_the_other_half_next_time(corpora):
    both = speechpack.mix(corpora, repeat={"en": 2.5, "fr": 0.5})

    def uses(epoch, **options):
        return Counter(
            id for batch in speechpack.batches(both, batch_size=4, epoch=epoch, **options) for id in batch.ids
        )

    assert uses(0).total() == uses(1).total() == 20 and uses(0) != uses(1)
    assert uses(0) + uses(1) == {id: 5 if id.startswith("en") else 1 for id in both.ids}
    assert uses(2, sub_epochs=2) + uses(3, sub_epochs=2) == uses(1)
    crops = speechpack.batches(speechpack.mix(corpora, repeat={"en": 9}), batch_size=9, ids=["en/u005"], crop=4)[0]
    assert crops.ids == ["en/u005"] * 9 and len(set(crops["offsets"])) > 4
    frames = speechpack.batches(speechpack.mix(corpora, repeat={"en": 2}), frames=100)
    assert sum(len(batch.ids) for batch in frames) == both.lengths["mel"].sum() + corpora["en"].lengths["mel"].sum()


def test_speakers_of_one_name(corpora):
    twice = {"a": corpora["en"], "b": corpora["en"]}
    assert speechpack.mix(twice, same_speakers=True).streams["speaker"].dim == 2
    apart = speechpack.mix(twice)
    assert spelled(apart, "speaker", apart["b/u001"]["speaker"]) == apart["b/u001"].speaker == "b/s1"
    assert apart.select("speaker == 'b/s1'").ids == ["b/u001", "b/u003", "b/u005"]


def test_what_cannot_be_mixed_is_said(corpora, corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "other.h5", overrides=["audio.sample_rate=16000", "streams.mel.fmax=7000"])
    with pytest.raises(speechpack.UsageError, match=r"streams\.mel\.fmax"):
        speechpack.mix({**corpora, "x": tmp_path / "other.h5"})
    speechpack.prepare(corpus, tmp_path / "bytes.h5", overrides=["audio.sample_rate=16000", "streams.text.units=bytes"])
    with pytest.raises(speechpack.UsageError, match=r"streams\.text\.units"):
        speechpack.mix({**corpora, "x": tmp_path / "bytes.h5"})
    speechpack.prepare(corpus, tmp_path / "less.h5", overrides=["audio.sample_rate=16000"])
    with pytest.warns(match="only some of the corpora have speaker"):
        assert list(speechpack.mix({**corpora, "x": tmp_path / "less.h5"}).streams) == ["mel", "text"]
    for repeat, message in (({"frr": 2}, "did you mean 'fr'"), ({"fr": 0}, "above 0")):
        with pytest.raises(speechpack.UsageError, match=message):
            speechpack.mix(corpora, repeat=repeat)
    both = speechpack.mix(corpora)
    with pytest.raises(speechpack.SpeechpackError, match="duplicate ids"):
        speechpack.batches([both, both], batch_size=1)
    with pytest.raises(speechpack.SpeechpackError, match="differs in its vocabulary"):
        speechpack.batches([both, corpora["en"]], batch_size=1)


def test_silence_is_exact_and_may_differ_in_its_last_digit_in_a_mix(tmp_path):
    corpus, paths = write_corpus(tmp_path / "c", 2), {name: tmp_path / f"{name}.h5" for name in "ab"}
    for path in paths.values():
        speechpack.prepare(corpus, path, recipe="whisper-80")
    rewrite_header(paths["b"], lambda header: header["streams"]["mel"].update(pad=-1.5000002))
    with speechpack.mix(paths) as both:
        assert both.streams["mel"].pad == -1.5
    rewrite_header(paths["b"], lambda header: header["streams"]["mel"].update(pad=-1.4))
    with pytest.raises(speechpack.SpeechpackError, match="differs in its pad"):
        speechpack.mix(paths)


def test_prepare_says_how_to_give_it_a_mix(corpora, tmp_path):
    with pytest.raises(speechpack.SpeechpackError, match="store this open bundle with `import_bundle`"):
        speechpack.prepare(speechpack.mix(corpora), tmp_path / "b.h5")


def test_a_stored_mix_keeps_its_ids_while_it_has_only_one_corpus(corpora, tmp_path):
    def stored_labels(*names):
        speechpack.import_bundle(speechpack.mix({name: corpora[name] for name in names}), tmp_path / "m.h5", force=True)
        return speechpack.open(tmp_path / "m.h5").streams["text"].labels

    assert stored_labels("fr", "en") == stored_labels("en") != corpora["en"].streams["text"].labels
    report = speechpack.import_bundle(corpora["en"], tmp_path / "m.h5", force=True)
    assert "vocabulary_changed" in {entry["reason"] for entry in report["warnings"]}
