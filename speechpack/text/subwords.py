"""Subwords from sentencepiece."""

import io
from collections.abc import Iterable
from typing import Any

from speechpack.core.errors import UsageError, require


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


class Subwords:
    """Splits text into subwords, and joins them, with a sentencepiece model."""

    def __init__(self, model: bytes) -> None:
        try:
            self._processor = _library().SentencePieceProcessor(model_proto=model)
        except (RuntimeError, ValueError) as error:
            raise UsageError("the `vocabulary` of subwords is not a sentencepiece model or bundle") from error
        self.pieces: list[str] = self._processor.id_to_piece(list(range(self._processor.get_piece_size())))

    def split(self, text: str) -> list[str]:
        return list(self._processor.encode(text, out_type=str))

    def join(self, pieces: list[str]) -> str:
        return str(self._processor.decode_pieces(pieces))
