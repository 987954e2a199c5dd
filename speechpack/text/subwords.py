"""Subwords from sentencepiece, or from a Hugging Face ``tokenizer.json``."""

import io
import json
import re
from collections.abc import Iterable
from typing import Any

from speechpack.core.errors import UsageError, require
from speechpack.core.limits import MAX_CLASSES

_USUAL_PADS = ("<pad>", "[PAD]", "<|pad|>", "<|endoftext|>", "</s>")


def _library() -> Any:
    return require("sentencepiece", "subwords", "subwords")


def train(texts: Iterable[str], vocab_size: int) -> bytes:
    """Learn a model that covers every character and changes none. One thread makes it reproducible."""
    model = io.BytesIO()
    try:
        _library().SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 20,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        reason = str(error).rpartition("] ")[2]
        raise UsageError(f"no subwords could be learned with vocab_size {vocab_size}: {reason}") from error
    return model.getvalue()


def is_json(model: bytes) -> bool:
    return bool(re.match(rb'\s*\{\s*"', model))


def load(model: bytes) -> "SentencePieces | HuggingFaceTokens":
    return HuggingFaceTokens(model) if is_json(model) else SentencePieces(model)


class SentencePieces:
    """Splits text into subwords, and joins them, with a sentencepiece model."""

    def __init__(self, model: bytes) -> None:
        try:
            self._processor = _library().SentencePieceProcessor(model_proto=model)
        except (RuntimeError, ValueError) as error:
            raise UsageError(
                "the `vocabulary` of subwords is not a sentencepiece model, a tokenizer.json or a bundle"
            ) from error
        self.pieces: list[str] = self._processor.id_to_piece(list(range(self._processor.get_piece_size())))

    def split(self, text: str) -> list[str]:
        return list(self._processor.encode(text, out_type=str))

    def join(self, pieces: list[str]) -> str:
        return str(self._processor.decode_pieces(pieces))


class HuggingFaceTokens:
    """Gives the tokens of a ``tokenizer.json``, with those that it puts around a text. It never pads or cuts."""

    def __init__(self, model: bytes) -> None:
        library = require("tokenizers", "subwords", "a tokenizer.json")
        try:
            self._tokenizer = tokenizer = library.Tokenizer.from_buffer(model)
        except ValueError as error:
            raise UsageError(f"the `vocabulary` of subwords is JSON, but no tokenizer.json: {error}") from error
        self._ids: dict[str, int] = tokenizer.get_vocab()
        by_id = {number: piece for piece, number in self._ids.items()}
        if not 0 <= max(by_id, default=-1) < MAX_CLASSES:
            raise UsageError(f"the tokenizer's ids must lie within 0..{MAX_CLASSES - 1}")
        self.pieces: list[str] = [by_id.get(number, f"<unused {number}>") for number in range(max(by_id) + 1)]
        names = [(tokenizer.padding or {}).get("pad_token"), *_USUAL_PADS]
        self.pad: str | None = next((name for name in names if name in self._ids), None)
        described = json.loads(model)["model"]
        unknown_id = self._ids.get(described.get("unk_token"), described.get("unk_id"))
        self.unknown = None if unknown_id is None else self.pieces[unknown_id]
        self._drops_text = (
            self.unknown is None and described.get("type") == "BPE" and not described.get("byte_fallback")
        )
        self._characters = set("".join(self._ids))
        if described.get("dropout"):
            tokenizer.model.dropout = None
        tokenizer.no_padding()
        tokenizer.no_truncation()

    def split(self, text: str) -> list[str]:
        """Text that the tokenizer does not know is given as it is, so that it can be counted."""
        if not text.strip():
            return []
        encoding = self._tokenizer.encode(text)
        pieces = [self.pieces[number] for number in encoding.ids]
        for place, (start, stop) in enumerate(encoding.offsets):
            if pieces[place] == self.unknown and start < stop and text[start:stop] not in self._ids:
                pieces[place] = text[start:stop]
        return pieces + (self._dropped(text) if self._drops_text else [])

    def _dropped(self, text: str) -> list[str]:
        """Without a token for the unknown, BPE leaves out the characters that it lacks."""
        normalizer, splitter = self._tokenizer.normalizer, self._tokenizer.pre_tokenizer
        text = normalizer.normalize_str(text) if normalizer else text
        text = "".join(word for word, _ in splitter.pre_tokenize_str(text)) if splitter else text
        return [character for character in text if character not in self._characters]

    def join(self, pieces: list[str]) -> str:
        return str(self._tokenizer.decode([self._ids[piece] for piece in pieces if piece in self._ids]))
