"""Transcripts as ids."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, UsageError, attempt, require, some
from speechpack.core.ledger import WHOLE_CORPUS, Ledger
from speechpack.core.settings import Conflicts
from speechpack.corpus.record import ListedUtterance
from speechpack.streams.earlier_units import EarlierUnits, JoinedUnits, SourceText
from speechpack.streams.kind import Kind
from speechpack.streams.labeller import LabelInputs, Labeller, Timing, label_conflicts
from speechpack.streams.language_column import utterance_language
from speechpack.streams.recipe import Recipe
from speechpack.text import espeak, subwords
from speechpack.text.cleaning import build_step
from speechpack.text.numbers import check_speller
from speechpack.text.phonemes import needs_espeak
from speechpack.text.settings import Text
from speechpack.text.tokenizer import Tokenizer
from speechpack.text.vocabulary import Vocabulary, special_symbols


def source_text(utterance: ListedUtterance, settings: Text) -> str | None:
    if settings.source in ("transcript", "raw_transcript"):
        return getattr(utterance, settings.source) or utterance.transcript
    value = utterance.extras().get(settings.source)
    return None if value is None else str(value)


def _text_and_language(utterance: ListedUtterance, settings: Text) -> SourceText:
    text = source_text(utterance, settings)
    if not text or text.isspace():
        raise Fault("empty_transcript", f"the {settings.source} is empty; write it, or remove the line")
    return SourceText(text, utterance_language(utterance, settings))


def _stored_texts(bundle: BundleReader, settings: Text) -> Iterator[SourceText | None]:
    """The text from which each utterance of a bundle got its ids."""
    transcripts, raw_transcripts, extras = (
        bundle.texts(name) or [""] * len(bundle) for name in ("transcript", "raw_transcript", "extra")
    )
    for transcript, raw, extra in zip(transcripts, raw_transcripts, extras, strict=True):
        source = attempt(_text_and_language, ListedUtterance("", "", transcript, raw, extra=extra), settings)
        yield None if isinstance(source, Fault) else source


def given_model(settings: Text) -> bytes | None:
    return base64.b64decode(settings.model) if settings.model else None


def encode_units(units: list[str], vocabulary: Vocabulary) -> tuple[list[int], list[str]]:
    """The ids, and the units that the table lacks. A text with no known unit is a fault."""
    ids, lacking = vocabulary.encode(units)
    if not units:
        raise Fault("empty_transcript", "the recipe's text steps leave nothing of the transcript; check it")
    if lacking and set(units) - set(lacking) <= {" ", "▁"}:
        shown = some(map(repr, dict.fromkeys(lacking)))
        raise Fault("no_known_symbols", f"the table has none of {shown}; use a recipe whose text covers them")
    return ids, lacking


class TextLabeller(Labeller[Text]):
    def encode(self, inputs: LabelInputs) -> list[bytes | Fault]:
        settings, model = self.settings, given_model(self.settings)
        tokenizer = Tokenizer(settings, model)
        learns_model = settings.units == "subwords" and model is None  # it then needs the cleaned text itself
        is_reusable = not learns_model and not settings.has_json_model
        earlier = EarlierUnits(inputs.earlier.get(self.name, ()) if is_reusable else (), settings, _stored_texts)
        cleaned = [attempt(self._clean, tokenizer, earlier, utterance) for utterance in inputs.utterances]
        inputs.reused[self.name] = np.array([isinstance(text, JoinedUnits) for text in cleaned], bool)
        texts = [text for text in cleaned if isinstance(text, str)]
        if learns_model and any(texts):
            model = subwords.train(texts, settings.vocab_size)
            tokenizer = Tokenizer(settings, model)

        def split(text: str) -> list[str]:
            return text.units() if isinstance(text, JoinedUnits) else tokenizer.split(text)

        symbols = tokenizer.symbols(map(split, texts)) or list(special_symbols(settings).values())
        vocabulary = Vocabulary(symbols, settings)
        pad = vocabulary.special.get("pad", 0)
        self.stream = StreamInfo("text", np.dtype(np.int32), (), len(symbols), symbols, pad=pad, model=model)
        self._compact = np.min_scalar_type(len(symbols))
        lost: Counter[str] = Counter()
        affected: list[str] = []

        def encode(id: str, text: str) -> bytes:
            ids, lacking = encode_units(split(text), vocabulary)
            if lacking:
                lost.update(lacking)
                affected.append(id)
            return bytes(ids) if self._compact == np.uint8 else np.array(ids, self._compact).tobytes()

        encoded = [
            text if isinstance(text, Fault) else attempt(encode, utterance.id, text)
            for utterance, text in zip(inputs.utterances, cleaned, strict=True)
        ]
        if lost:
            self._warn_of_lost_symbols(lost, affected, inputs.ledger)
        return encoded

    def _warn_of_lost_symbols(self, lost: Counter[str], affected: list[str], ledger: Ledger) -> None:
        unknown = self.settings.unknown
        fate = "dropped" if unknown is None else f"stored as {unknown}"
        counts = some((f"{symbol!r} x{count}" for symbol, count in lost.most_common()), 60)
        detail = f"stream {self.name!r}: {lost.total()} symbols that its table lacks were {fate}: {counts}"
        reason = "dropped_symbols" if unknown is None else "unknown_symbols"
        ledger.warn(WHOLE_CORPUS, reason, f"{detail}; in {len(affected)} utterances ({some(affected, 3)})")

    def _clean(self, tokenizer: Tokenizer, earlier: EarlierUnits, utterance: ListedUtterance) -> str:
        source = _text_and_language(utterance, self.settings)
        return earlier.find(source) or tokenizer.clean(source.text, source.language)

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        return np.frombuffer(encoded, self._compact).astype(np.int32)

    def joined_rows(self, encoded: Sequence[bytes], timings: Iterable[Timing]) -> tuple[Array, list[int]]:
        width = self._compact.itemsize
        return np.frombuffer(b"".join(encoded), self._compact).astype(np.int32), [len(ids) // width for ids in encoded]


def _conflicts(settings: Text, recipe: Recipe) -> Conflicts:
    yield from label_conflicts(settings.symbols, None, recipe)
    for step in settings.steps:
        try:
            if step == "numbers":
                check_speller(settings.fixed_language)
            build_step(step, settings.fixed_language)
        except UsageError as error:
            yield "steps", str(error)
    if settings.units == "subwords" and settings.symbols and not settings.model:
        yield (
            "symbols",
            "subwords come from a model; set `vocabulary` to such a file or to a bundle",
        )
    if settings.model and settings.units != "subwords":
        yield "units", "the vocabulary is a model of subwords, so set `units: subwords`"
    for role, symbol in special_symbols(settings).items():
        if settings.symbols and symbol not in settings.symbols:
            yield (role, f"the table lacks {symbol!r}; add it, or set `{role}` to one of its symbols or to null")


def _tools(settings: Text) -> dict[str, str]:
    if settings.units == "subwords" and not settings.has_json_model:
        require("sentencepiece", "subwords", "subwords")
    return {"espeak-ng": espeak.version(settings.fixed_language)} if needs_espeak(settings) else {}


KIND = Kind(
    settings=Text, maker=TextLabeller, traits=frozenset({"symbolic"}), revision=2, conflicts=_conflicts, tools=_tools
)
