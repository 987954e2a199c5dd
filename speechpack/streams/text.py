"""Transcripts as ids."""

import base64
from collections import Counter

import numpy as np

from speechpack.arrays import Array
from speechpack.bundle.schema import Stream
from speechpack.corpus.record import Listed
from speechpack.errors import Fault, attempt, some
from speechpack.ledger import WHOLE_CORPUS
from speechpack.recipe.settings import Text
from speechpack.streams.labeller import Labeller, Survey, Timing
from speechpack.text import subwords
from speechpack.text.tokenizer import Tokenizer
from speechpack.text.vocabulary import Vocabulary, special_symbols


def source_text(utterance: Listed, settings: Text) -> str | None:
    if settings.source in ("transcript", "raw_transcript"):
        return getattr(utterance, settings.source) or utterance.transcript
    value = utterance.extras().get(settings.source)
    return None if value is None else str(value)


def given_model(settings: Text) -> bytes | None:
    return base64.b64decode(settings.model) if settings.model else None


def encode_units(units: list[str], vocabulary: Vocabulary) -> tuple[list[int], list[str]]:
    """The ids, and the units that the table lacks. Text of which nothing is known is a fault."""
    ids, lacking = vocabulary.encode(units)
    if not units:
        raise Fault("empty_transcript", "the recipe's text steps leave nothing of the transcript; check it")
    if lacking and set(units) - set(lacking) <= {" ", "▁"}:
        shown = some(map(repr, dict.fromkeys(lacking)))
        raise Fault("no_known_symbols", f"the table has none of {shown}; use a recipe whose text covers them")
    return ids, lacking


class TextLabeller(Labeller[Text]):
    def encode(self, survey: Survey) -> list[bytes | Fault]:
        settings, model = self.settings, given_model(self.settings)
        tokenizer = Tokenizer(settings, model)
        cleaned = [attempt(self._clean, tokenizer, utterance) for utterance in survey.utterances]
        texts = [text for text in cleaned if isinstance(text, str)]
        if settings.units == "subwords" and model is None and any(texts):
            model = subwords.train(texts, settings.vocab_size)
            tokenizer = Tokenizer(settings, model)
        symbols = tokenizer.symbols(texts) or list(special_symbols(settings).values())
        vocabulary = Vocabulary(symbols, settings)
        pad = vocabulary.special.get("pad", 0)
        self.stream = Stream("text", np.dtype(np.int32), (), len(symbols), symbols, pad=pad, model=model)
        self._compact = np.min_scalar_type(len(symbols))
        lost: Counter[str] = Counter()
        affected: list[str] = []

        def encode(id: str, text: str) -> bytes:
            ids, lacking = encode_units(tokenizer.split(text), vocabulary)
            if lacking:
                lost.update(lacking)
                affected.append(id)
            return bytes(ids) if self._compact == np.uint8 else np.array(ids, self._compact).tobytes()

        encoded = [
            text if isinstance(text, Fault) else attempt(encode, utterance.id, text)
            for utterance, text in zip(survey.utterances, cleaned, strict=True)
        ]
        if lost:
            fate = "dropped" if settings.unknown is None else f"stored as {settings.unknown}"
            counts = some((f"{symbol!r} x{count}" for symbol, count in lost.most_common()), 60)
            detail = f"stream {self.name!r}: {lost.total()} symbols that its table lacks were {fate}: {counts}"
            reason = "dropped_symbols" if settings.unknown is None else "unknown_symbols"
            survey.ledger.warn(WHOLE_CORPUS, reason, f"{detail}; in {len(affected)} utterances ({some(affected, 3)})")
        return encoded

    def _clean(self, tokenizer: Tokenizer, utterance: Listed) -> str:
        text = source_text(utterance, self.settings)
        if not text or text.isspace():
            raise Fault("empty_transcript", f"the {self.settings.source} is empty; write it, or remove the line")
        return tokenizer.clean(text)

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        return np.frombuffer(encoded, self._compact).astype(np.int32)
