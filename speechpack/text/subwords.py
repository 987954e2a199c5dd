"""Subwords from sentencepiece, or from a Hugging Face ``tokenizer.json``."""

import io
import json
import re
import struct
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from speechpack.core.errors import Fault, UsageError, require
from speechpack.core.limits import MAX_CLASSES
from speechpack.text.languages import code_and_region

_UNKNOWN = "(unknown to the tokenizer)"
_NORMAL, _CONTROL, _RARE = 1, 3, -20.0  # two types of piece in sentencepiece_model.proto, and a score
_USUAL_PADS = ("<pad>", "[PAD]", "<|pad|>", "<|endoftext|>", "</s>")
_START, _END_OF_ENGLISH_ONLY = "<|startoftranscript|>", 50256
_LANGUAGE_TOKEN = re.compile(r"<\|[a-z]{2,3}\|>")
_WHISPER_CODES = {"cmn": "zh", "fil": "tl", "jv": "jw", "nb": "no"}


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


def extended(model: bytes, controls: Sequence[str], characters: Sequence[str]) -> bytes:
    """A sentencepiece model with further pieces at its end. Protocol buffers merge when their bytes are joined."""
    known = set(SentencePieces(model).pieces)
    kinds = dict.fromkeys(characters, _NORMAL) | dict.fromkeys(controls, _CONTROL)
    for piece in (piece for piece in dict.fromkeys([*controls, *characters]) if piece not in known):
        model += _first_field(_first_field(piece.encode()) + struct.pack("<BfBB", 0x15, _RARE, 0x18, kinds[piece]))
    return model


def _first_field(data: bytes) -> bytes:
    """That is a model's `pieces`, and a piece's text. Its length is a varint."""
    sevens = [len(data) >> shift & 0x7F for shift in range(0, max(len(data).bit_length(), 1), 7)]
    return bytes([0x0A, *(0x80 | seven for seven in sevens[:-1]), sevens[-1]]) + data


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


def _encoder(document: dict[str, Any]) -> Any:
    library = require("tokenizers", "subwords", "a tokenizer.json")
    try:
        tokenizer = library.Tokenizer.from_str(json.dumps(document))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # tokenizers 1.0 added this step
    except Exception as error:  # before 1.0, it raises just that
        raise UsageError(f"the `vocabulary` of subwords is JSON, but no tokenizer.json: {error}") from error


class HuggingFaceTokens:
    """Gives the tokens of a ``tokenizer.json``, with those that it puts around a text. It never pads or cuts."""

    def __init__(self, model: bytes) -> None:
        try:
            document = json.loads(model)
            settings, pad = document["model"], (document.get("padding") or {}).get("pad_token")
            settings |= {"dropout": None} if "dropout" in settings else {}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(f"the `vocabulary` of subwords is JSON, but no tokenizer.json ({error!r})") from error
        document |= {"padding": None, "truncation": None}
        self._tokenizer = self._probe = _encoder(document)
        self._ids: dict[str, int] = self._tokenizer.get_vocab()
        by_id = {number: piece for piece, number in self._ids.items()}
        if not 0 <= max(by_id, default=-1) < MAX_CLASSES:
            raise UsageError(f"the tokenizer's ids must lie within 0..{MAX_CLASSES - 1}")
        self.pieces: list[str] = [by_id.get(number, f"<unused {number}>") for number in range(max(by_id) + 1)]
        self.pad: str | None = next((name for name in (pad, *_USUAL_PADS) if name in self._ids), None)
        self._unknown_id = self._ids.get(settings.get("unk_token"), settings.get("unk_id"))
        self.unknown = None if self._unknown_id is None else self.pieces[self._unknown_id]
        if self.unknown is None and "merges" in settings:
            # Such a BPE leaves out the characters that it lacks. A copy with a token for them shows which.
            self._unknown_id = len(self.pieces)
            settings |= {"unk_token": _UNKNOWN, "vocab": settings["vocab"] | {_UNKNOWN: self._unknown_id}}
            self._probe = _encoder(document | {"added_tokens": [], "post_processor": None})

    @property
    def has_language_tokens(self) -> bool:
        """Whether it is that of a multilingual Whisper. Those for English alone have the tokens, but never use them."""
        is_whisper = {_START, "<|en|>"} <= self._ids.keys() and _START in self._around
        return is_whisper and self._ids.get("<|endoftext|>") != _END_OF_ENGLISH_ONLY

    @property
    def saved_language(self) -> str | None:
        """The language whose token it puts before each text."""
        return next((own[2:-2] for own in self._around if _LANGUAGE_TOKEN.fullmatch(own)), None)

    @cached_property
    def _around(self) -> list[str]:
        return [self.pieces[number] for number in self._tokenizer.encode("").ids]

    def with_language(self, text: str, language: str) -> str:
        """The text after its language's token, for ``split_with_language``."""
        code = code_and_region(language)[0].lower()
        if (token := f"<|{_WHISPER_CODES.get(code, code)}|>") not in self._ids or not _LANGUAGE_TOKEN.match(token):
            advice = "write the code of a language that it has in the language column, or in the stream's `language`"
            raise Fault("unknown_language", f"the tokenizer has no token for its language {language[:40]!r}; {advice}")
        return token + text

    def split_with_language(self, text: str) -> list[str]:
        token, _, text = text.partition("|>")
        if not (pieces := self.split(text)):
            return []
        task = [] if {"<|transcribe|>", "<|translate|>"} & {*self._around} else ["<|transcribe|>"]
        first = pieces.index(_START) + 1
        return [*pieces[:first], f"{token}|>", *task, *pieces[first + bool(self.saved_language) :]]

    def _has_unknown(self, text: str) -> bool:
        return self._unknown_id in self._probe.encode(text, add_special_tokens=False).ids

    def split(self, text: str) -> list[str]:
        """What the tokenizer does not know is given as symbols that it lacks, so that they are counted."""
        if not text.strip():
            return []
        pieces = [self.pieces[number] for number in self._tokenizer.encode(text).ids]
        if (self.unknown and self.unknown in text) or not self._has_unknown(text):
            return pieces
        lacking = [character for character in text if character not in self._ids and self._has_unknown(character)]
        if self.unknown is None:
            return pieces + (lacking or [_UNKNOWN])
        names = iter(lacking)
        return [next(names, _UNKNOWN) if piece == self.unknown else piece for piece in pieces]

    def join(self, pieces: list[str]) -> str:
        return str(self._tokenizer.decode([self._ids[piece] for piece in pieces if piece in self._ids]))
