import json

import pytest
from helpers import needs, reasons, sentence, write, write_audio, write_corpus

import speechpack


def pack(tmp_path, texts, streams, name="out.h5"):
    for number in range(len(texts)):
        write_audio(tmp_path / f"c/u{number}.wav")
    write(tmp_path / "c/prompts.tsv", "".join(f"u{n}\t{text}\n" for n, text in enumerate(texts)))
    report = speechpack.prepare(tmp_path / "c", tmp_path / name, recipe={"extends": "waveform", "streams": streams})
    return report, speechpack.open(tmp_path / name)


def symbols(bundle, index=0, name="text"):
    return [bundle.streams[name].labels[id] for id in bundle[index][name]]


def test_the_default_keeps_every_character_in_nfc(tmp_path):
    _, bundle = pack(tmp_path, ["Cafe\u0301 你好 <pad>"], {})
    assert symbols(bundle) == list("Café 你好 <pad>")
    assert bundle.streams["text"].labels[:2] == ["<pad>", "<unk>"]
    front_end = speechpack.FrontEnd(bundle)
    assert front_end.decode([*front_end.encode("Cz你"), 0, 0]) == "C<unk>你"


@pytest.mark.parametrize(
    ("settings", "text", "expected"),
    [
        ({"units": "tokens"}, "a  bc a", ["a", "bc", "a"]),
        ({"units": "bytes"}, "é", ["<0xC3>", "<0xA9>"]),
        ({"start": "^", "end": "$", "blank": "<pad>"}, "a", ["<pad>", "^", "<pad>", "a", "<pad>", "$", "<pad>"]),
        ({"steps": ["transliterate", "uppercase", "remove_punctuation"]}, "Żó, l'a!", list("ZO L'A")),
        ({"steps": [{"replace": {"a": "b", "b": "a"}}, {"regex": {"c+": "c"}}]}, "abccc", list("bac")),
        ({"steps": [{"replace_words": {"z.B.": "etwa"}}, "numbers"], "language": "de"}, "z.B. 3", list("etwa drei")),
        ({"steps": ["numbers", "abbreviations"]}, "Dr. X, 2nd, 1,001", list("doctor X, second, one thousand one")),
    ],
)
def test_steps_and_units(tmp_path, settings, text, expected):
    assert symbols(pack(tmp_path, [text], {"text": settings})[1]) == expected


def test_arpabet_and_huge_numbers():
    front_end = speechpack.FrontEnd("tacotron2-nvidia")
    assert front_end.decode(front_end.encode("Say {HH AH0} 2")) == "say {HH AH0} two"
    with pytest.raises(speechpack.SpeechpackError, match="too long"):
        front_end.encode("9" * 5000)


def test_dropped_characters_are_counted_and_unknown_text_is_skipped(tmp_path):
    table = speechpack.load_recipe("samplernn")["streams"]["text"]
    report, bundle = pack(tmp_path, ["a-b-", "你 好", " ", "a 4"], {"text": table})
    assert symbols(bundle) == ["a", "b"]
    assert reasons(report) == {"u1": "no_known_symbols", "u2": "empty_transcript", "u3": "dropped_symbols"}
    assert "'-' x2" in report["warnings"][0]["detail"]


def test_a_vocabulary_comes_from_a_bundle_or_a_file(tmp_path):
    first = pack(tmp_path, ["zebra ox"], {}, "first.h5")[1].streams["text"].labels
    sources = [
        tmp_path / "first.h5",
        write(tmp_path / "v.txt", "\r\n".join(first)),
        write(tmp_path / "v.json", json.dumps({symbol: n for n, symbol in enumerate(first)})),
        write(tmp_path / "tokens.txt", "".join(f"{symbol} {n}\n" for n, symbol in enumerate(first))),
    ]
    for number, source in enumerate(sources):
        report, bundle = pack(tmp_path, ["box!"], {"text": {"vocabulary": str(source)}}, f"{number}.h5")
        assert bundle.streams["text"].labels == first
        assert symbols(bundle) == ["b", "o", "x", "<unk>"]
        assert report["warnings"][0]["reason"] == "unknown_symbols"
        assert str(tmp_path).encode() not in (tmp_path / f"{number}.h5").read_bytes()


def test_subwords_are_learnt_kept_and_passed_on(tmp_path):
    texts = [sentence(number) for number in range(30)]
    streams = {"pieces": {"kind": "text", "units": "subwords", "vocab_size": 50}}
    _, bundle = pack(tmp_path, texts, streams)
    front_end = speechpack.FrontEnd(tmp_path / "out.h5")
    assert front_end.encode(texts[0], "pieces").tolist() == bundle[0]["pieces"].tolist()
    assert front_end.decode(bundle[0]["pieces"], "pieces") == texts[0]
    assert len(bundle[0]["pieces"]) < len(bundle[0]["text"])
    pack(tmp_path, texts, streams, "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == (tmp_path / "out.h5").read_bytes()
    for given in (tmp_path / "out.h5", write(tmp_path / "m.model", bundle.streams["pieces"].model)):
        streams["pieces"]["vocabulary"] = str(given)
        _, second = pack(tmp_path, texts[:1], streams, f"{given.stem}-2.h5")
        assert second[0]["pieces"].tolist() == bundle[0]["pieces"].tolist()


@needs("espeak-ng")
def test_phonemes(tmp_path):
    streams = {
        "text": {"units": "phonemes", "language": "en"},
        "ipa": {"kind": "text", "steps": ["ipa"], "language": "en"},
    }
    _, bundle = pack(tmp_path, ["Hello, my cat!", "...", "3.5 cats. Two; more"], streams)
    assert symbols(bundle) == ["h", "ə", "l", "ˈ", "oʊ", ",", " ", "m", "aɪ", " ", "k", "ˈ", "æ", "t", "!"]
    assert "".join(symbols(bundle, name="ipa")) == "həlˈoʊ, maɪ kˈæt!"
    assert speechpack.FrontEnd(bundle).encode("3.5 cats. Two; more").tolist() == bundle["u2"]["text"].tolist()


def test_speaker_streams(tmp_path):
    streams = {"speaker": {}, "who": {"kind": "speaker", "align": "mel"}}
    recipe = {"extends": "hifigan", "streams": streams}
    speechpack.prepare(write_corpus(tmp_path / "c", 4, speakers=3), tmp_path / "out.h5", recipe=recipe)
    with speechpack.open(tmp_path / "out.h5") as bundle:
        assert bundle.streams["speaker"].labels == ["s0", "s1", "s2"]
        assert [utterance["speaker"].tolist() for utterance in bundle] == [[0], [1], [2], [0]]
        assert bundle[2]["who"].tolist() == [2] * len(bundle[2]["mel"])


def test_a_recipe_alone_cannot_know_a_vocabulary_that_a_corpus_builds():
    with pytest.raises(speechpack.SpeechpackError, match="from the bundle"):
        speechpack.FrontEnd("hifigan").encode("hello")
