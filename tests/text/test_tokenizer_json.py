"""A model's own tokenizer as the vocabulary."""

import pytest
from helpers import contents, sentence, write
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import speechpack

TEXTS = [sentence(number) for number in range(6)]


def trained(kind):
    if kind == "bytes":
        tokenizer, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    elif kind == "unigram":
        tokenizer, trainer, options = Tokenizer(models.Unigram()), trainers.UnigramTrainer, {"unk_token": "[UNK]"}
    else:
        tokenizer, trainer, options = Tokenizer(models.WordPiece(unk_token="[UNK]")), trainers.WordPieceTrainer, {}
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    specials = ["[UNK]", "<s>", "<|endoftext|>"]
    tokenizer.train_from_iterator(TEXTS, trainer(special_tokens=specials, show_progress=False, **options))
    around = [(name, tokenizer.token_to_id(name)) for name in specials[1:]]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A <|endoftext|>", special_tokens=around)
    return tokenizer


@pytest.mark.parametrize("kind", ["bytes", "unigram", "wordpiece"])
def test_stored_ids_are_the_tokenizers_own(corpus, tmp_path, kind):
    tokenizer, texts = trained(kind), ["Señor 😀 pear", *TEXTS[1:]]
    write(corpus / "prompts.tsv", "".join(f"u{number:03}\t{text}\n" for number, text in enumerate(texts)))
    expected = [encoding.ids for encoding in map(tokenizer.encode, texts)]
    tokenizer.enable_truncation(3)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text = {"units": "subwords", "vocabulary": str(tmp_path / "tokenizer.json")}
    report = speechpack.prepare(corpus, tmp_path / "b.h5", overrides={"streams.text": text})
    assert ("unknown_symbols" in [entry["reason"] for entry in report["warnings"]]) == (kind != "bytes")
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
    speechpack.prepare(corpus, tmp_path / "again.h5", overrides={"streams.text": text}, reuse=tmp_path / "b.h5")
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
    write(tmp_path / "tokenizer.json", content or trained("bytes").to_str())
    with pytest.raises(speechpack.UsageError, match=message):
        speechpack.load_recipe("hifigan", {"streams.text": settings | {"vocabulary": str(tmp_path)}})


def test_characters_that_a_tokenizer_drops_are_counted(corpus, tmp_path):
    tokenizer = Tokenizer(models.BPE(dropout=0.5))
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(show_progress=False))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    write(corpus / "prompts.tsv", f"u000\tpéar\nu001\t{TEXTS[1]}\n")
    text = {"units": "subwords", "vocabulary": str(tmp_path)}
    report = speechpack.prepare(corpus, tmp_path / "b.h5", overrides={"streams.text": text})
    assert any(entry["reason"] == "dropped_symbols" and "'é' x1" in entry["detail"] for entry in report["warnings"])
    assert len(speechpack.open(tmp_path / "b.h5")["u001"]["text"]) == 1  # no dropout
