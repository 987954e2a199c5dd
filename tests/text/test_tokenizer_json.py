"""A model's own tokenizer as the vocabulary."""

import json

import pytest
from helpers import contents, sentence, write
from tokenizers import Tokenizer

import speechpack

TEXTS = [sentence(number) for number in range(6)]


def tokenizer_json(kind):
    """A tiny one, which puts two tokens around a text, and would cut it short."""
    specials, letters = ["[UNK]", "<s>", "<|endoftext|>"], sorted(set("".join(TEXTS)))
    pieces = [*specials, *letters, "ea", "ke", *(f"##{letter}" for letter in letters if kind == "WordPiece")]
    ids = {piece: number for number, piece in enumerate(pieces)}
    model = {
        "BPE": {"vocab": ids, "merges": ["e a", "k e"], "dropout": 0.5},
        "Unigram": {"vocab": [[piece, -1.0] for piece in pieces], "unk_id": 0},
        "WordPiece": {
            "vocab": ids,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 99,
        },
    }[kind]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[name], "content": name, **flags} for name in specials],
        "pre_tokenizer": {"type": "Whitespace"} if kind == "WordPiece" else None,
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["<|endoftext|>", 2]},
        "truncation": {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "model": {"type": kind, **model},
    }


def their_encoder(document):
    steady = document["model"] | ({"dropout": None} if "dropout" in document["model"] else {})
    tokenizer = Tokenizer.from_str(json.dumps(document | {"truncation": None, "model": steady}))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@pytest.mark.parametrize("kind", ["BPE", "Unigram", "WordPiece"])
def test_stored_ids_are_the_tokenizers_own(corpus, tmp_path, kind):
    tokenizer, texts = their_encoder(tokenizer_json(kind)), ["Señor 😀 pear", *TEXTS[1:]]
    write(corpus / "prompts.tsv", "".join(f"u{number:03}\t{text}\n" for number, text in enumerate(texts)))
    expected = [encoding.ids for encoding in map(tokenizer.encode, texts)]
    write(tmp_path / "tokenizer.json", json.dumps(tokenizer_json(kind)))
    text = {"units": "subwords", "vocabulary": str(tmp_path / "tokenizer.json")}
    report = speechpack.prepare(corpus, tmp_path / "b.h5", overrides={"streams.text": text}, allow="dropped_symbols")
    (lost,) = (entry for entry in report["warnings"] if entry["reason"].endswith("_symbols") and not entry["id"])
    assert lost["reason"] == ("dropped_symbols" if kind == "BPE" else "unknown_symbols") and "'ñ' x1" in lost["detail"]
    bundle = speechpack.open(tmp_path / "b.h5")
    stream = bundle.streams["text"]
    assert [utterance["text"].tolist() for utterance in bundle] == expected
    assert (stream.dim, stream.pad) == (tokenizer.get_vocab_size(), tokenizer.token_to_id("<|endoftext|>"))
    assert stream.model == (tmp_path / "tokenizer.json").read_bytes()

    (tmp_path / "tokenizer.json").unlink()
    front_end = speechpack.FrontEnd(bundle)
    assert front_end.encode(texts[0]).tolist() == expected[0]
    assert front_end.decode(expected[0]) == tokenizer.decode(expected[0])
    text["vocabulary"] = str(tmp_path / "b.h5")
    options = {"overrides": {"streams.text": text}, "allow": "dropped_symbols"}
    speechpack.prepare(corpus, tmp_path / "again.h5", reuse=tmp_path / "b.h5", **options)
    assert contents(tmp_path / "again.h5") == contents(tmp_path / "b.h5")


@pytest.mark.parametrize(
    ("settings", "content", "message"),
    [
        ({}, None, "set `units: subwords`"),
        ({"units": "subwords", "start": "<start>"}, None, "the tokenizer has no '<start>'"),
        ({"units": "subwords"}, '{"a": 0}', "no tokenizer.json"),
    ],
)
def test_what_does_not_fit_is_said(tmp_path, settings, content, message):
    write(tmp_path / "tokenizer.json", content or json.dumps(tokenizer_json("BPE")))
    with pytest.raises(speechpack.UsageError, match=message):
        speechpack.load_recipe("hifigan", {"streams.text": settings | {"vocabulary": str(tmp_path)}})


@pytest.mark.heavy
@pytest.mark.parametrize(
    "saved", [{"language": "en", "task": "transcribe"}, {"language": "fr", "task": "transcribe"}, {}]
)
def test_each_text_gets_whispers_token_for_its_own_language(corpus, tmp_path, saved):
    from transformers import AutoTokenizer

    def theirs(text, **options):
        return AutoTokenizer.from_pretrained("openai/whisper-tiny", **options)(text)["input_ids"]

    def pack(languages, *overrides):
        rows = [{"file": f"wavs/u00{n}.wav", "text": TEXTS[n], "lang": own} for n, own in enumerate(languages)]
        overrides = ["streams.text.units=subwords", f"streams.text.vocabulary={tmp_path}/t", *overrides]
        options = {"recipe": "whisper-80", "overrides": overrides, "force": True, "forget": True}
        report = speechpack.prepare(rows, tmp_path / "b.h5", audio_root=corpus, **options)
        with speechpack.open(tmp_path / "b.h5") as bundle:
            return [own["text"].tolist() for own in bundle], [own["reason"] for own in report["skipped"]]

    AutoTokenizer.from_pretrained("openai/whisper-tiny", **saved).save_pretrained(tmp_path / "t")
    codes = {"de_DE": "de", "Chinese": "zh", "yo": "yo", "nb": "no"}
    expected = [
        theirs(text, language=code, task="transcribe") for text, code in zip(TEXTS, codes.values(), strict=False)
    ]
    assert pack([*codes, "eo", ""]) == (expected, ["unknown_language"] * 2)
    assert speechpack.FrontEnd(tmp_path / "b.h5").encode(TEXTS[0], language="de").tolist() == expected[0]
    assert pack([""]) == ([theirs(TEXTS[0], **saved)], [])
    assert pack([""], "streams.text.language=de") == pack(["de"]) == (expected[:1], [])
    assert speechpack.FrontEnd(tmp_path / "b.h5").encode(TEXTS[0]).tolist() == expected[0]
    (tmp_path / "b.h5").rename(tmp_path / "de.h5")
    pack(["fr"])
    with pytest.raises(speechpack.UsageError, match="language"):
        speechpack.FrontEnd(speechpack.mix({"de": tmp_path / "de.h5", "fr": tmp_path / "b.h5"})).encode(TEXTS[0])
