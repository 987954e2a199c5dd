"""Transcripts as ids."""

import base64
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, islice, repeat
from operator import itemgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from speechpack.bundle.decisions import SymbolTable
from speechpack.bundle.files import BundleFile
from speechpack.bundle.schema import StreamInfo
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import Fault, UsageError, attempt, attempt_each, option, require, some
from speechpack.core.ledger import WHOLE_CORPUS, Ledger
from speechpack.core.settings import Conflicts
from speechpack.corpus.listing import Listing
from speechpack.corpus.manifest import Manifest
from speechpack.corpus.record import extras_of
from speechpack.streams.kind import Kind, LabelInputs, Labeller, Timing, label_conflicts
from speechpack.streams.kinds.earlier_ids import EarlierIds, keys_of
from speechpack.streams.recipe import Recipe
from speechpack.text import phonemes, subwords
from speechpack.text.cleaners import build_step
from speechpack.text.languages import code_and_region, language_tag
from speechpack.text.lost_letters import spoken_among
from speechpack.text.numbers import check_speller, converter_name
from speechpack.text.phonemes import find_voice
from speechpack.text.settings import AUTO, COLUMN, DEFAULT_LANGUAGE, Text
from speechpack.text.tokenizer import Tokenizer, Vocabulary, special_symbols

_LOANWORD_SHARE = 0.3
_TEXTS_AT_ONCE = 256
_COLUMN_NAMES = ("language", "lang", "locale", "language_code", "lang_code")
_ADVICE = "write a code such as `de` or `pt-BR` in the language column, or set the stream's `language` in the recipe"


def language_among(extras: Mapping[str, object]) -> str:
    """The value in the language column, or an empty string."""
    columns = {name.strip().lower(): str(value).strip() for name, value in extras.items()}
    return next((columns[name] for name in _COLUMN_NAMES if columns.get(name)), "")


@lru_cache(maxsize=1024)
def _language_in(extra: str | None) -> str:
    return language_among(extras_of(extra))


def _listed_languages(manifest: Manifest) -> set[str]:
    return set(map(_language_in, set(manifest.extras)))


@lru_cache(maxsize=1024)
def _resolve(value: str, needs_voice: bool, is_any_code_known: bool) -> str:
    if not value:
        raise Fault("unknown_language", f"it has no language; {_ADVICE}")
    tag = language_tag(value) or (value.lower() if is_any_code_known else None)
    if tag is None:
        raise Fault("unknown_language", f"its language {value[:40]!r} is not one that speechpack knows; {_ADVICE}")
    if needs_voice and find_voice(tag) is None:
        raise Fault("unknown_language", f"espeak-ng has no voice for its language {value!r}; {_ADVICE}")
    return tag


def utterance_language(extra: str | None, settings: Text) -> str:
    """The language in which a stream reads an utterance that has these other columns."""
    if settings.language != COLUMN or not settings.uses_language:
        return settings.fixed_language
    return _resolve(_language_in(extra), settings.needs_espeak, settings.language_token)


def fit_language(name: str, settings: Text, listing: Listing) -> Text:
    """The settings that a bundle stores: with the corpus's one language in place of ``auto``, or else ``column``."""
    if not settings.uses_language:
        return replace(settings, language=settings.fixed_language)
    values = sorted(_listed_languages(listing.manifest))
    if not any(values):
        if settings.language == COLUMN:
            raise UsageError(
                f"streams.{name}.language is `column`, but the corpus has no column named {some(_COLUMN_NAMES)}; "
                f"add one, or name the language, as in --set streams.{name}.language=de"
            )
        settings = with_saved_language(settings)
        texts = [text or "" for text in source_texts(listing.manifest, settings)]
        if settings.language == AUTO and (settings.needs_espeak or _have_foreign_numbers(texts)):
            what = "its phonemes need" if settings.needs_espeak else "its step `numbers` needs"
            naming = option("overrides", [f"streams.{name}.language=en-us"])
            raise UsageError(
                f"stream {name!r}: {what} a language, and neither the recipe nor the corpus names one; "
                f"name it, as in {naming} for English, or give the list a column `language`"
            )
        return replace(settings, language=settings.fixed_language)
    if settings.language not in (AUTO, COLUMN):
        return settings
    language = COLUMN if settings.language == COLUMN else _only_language(values, settings)
    if language != DEFAULT_LANGUAGE:
        listing.corpus.note(f"stream {name!r} takes its language from the corpus ({some(filter(None, values))})")
    return replace(settings, language=language)


def with_saved_language(settings: Text) -> Text:
    """Where nothing else names a language, a Whisper tokenizer gives the tokens that it was saved with."""
    if not settings.language_token or settings.language != AUTO:
        return settings
    saved = subwords.HuggingFaceTokens(given_model(settings) or b"").saved_language
    return (
        replace(settings, language=language_tag(saved) or saved) if saved else replace(settings, language_token=False)
    )


def refuse_inferred_language(name: str, settings: object, inferred: str, listing: Listing) -> None:
    """A language that a bundle took from its own corpus is no choice for one that lists another, or none."""
    if not isinstance(settings, Text) or settings.language != inferred or inferred == COLUMN:
        return
    listed = {value for value in _listed_languages(listing.manifest) if language_tag(value)}
    if not listed and settings.needs_espeak:
        raise UsageError(
            f"stream {name!r}: the recipe's language came from another corpus, and this one names none; "
            f"name it, as in {option('overrides', [f'streams.{name}.language={inferred}'])}"
        )
    if listed and code_and_region(inferred)[0] not in {code_and_region(value)[0] for value in listed}:
        raise UsageError(
            f"stream {name!r}: the recipe's language, {inferred}, came from another corpus, and this one lists "
            f"{some(sorted(listed))}; give {option('overrides', [f'streams.{name}.language=auto'])}, or `column` "
            "in place of `auto` for all bundles that must open together"
        )


def _have_foreign_numbers(texts: Sequence[str]) -> bool:
    """Numbers are read as English by default, unless too many texts have letters that English lacks."""
    foreign = sum(any(own.isalpha() and not own.isascii() for own in text) for text in texts if not text.isascii())
    return foreign > _LOANWORD_SHARE * len(texts) and any(map(str.isdecimal, "".join(texts)))


def _only_language(values: list[str], settings: Text) -> str:
    """The language that all values mean, if a recipe could name it. Otherwise ``column``."""
    tag, *others = {attempt(_resolve, value, settings.needs_espeak, settings.language_token) for value in values}
    if others or isinstance(tag, Fault):
        return COLUMN
    if settings.spells_numbers and converter_name(*code_and_region(tag)) is None:
        return COLUMN
    return tag


def _contradicting(settings: Text, manifest: Manifest) -> set[str]:
    """The listed languages that are not the recipe's.

    A recipe may name one in place of the only one that the corpus lists, as for a dialect.
    English is too often a leftover for that.
    """
    if not settings.uses_language or settings.language == COLUMN:
        return set()
    named = code_and_region(settings.language)[0]
    known = {value for value in _listed_languages(manifest) if language_tag(value)}
    others = {value for value in known if code_and_region(value)[0] != named}
    return others if named == "en" or len({code_and_region(value)[0] for value in known}) > 1 else set()


class SourceText(Struct, frozen=True, gc=False):
    """All that decides an utterance's symbols, besides the stream's settings."""

    text: str
    language: str


def source_text(transcript: str | None, raw: str | None, extra: str | None, settings: Text) -> str | None:
    """The text that a stream is made from."""
    if settings.source == "transcript":
        return transcript
    if settings.source == "raw_transcript":
        return raw or transcript
    value = extras_of(extra).get(settings.source)
    return None if value is None else str(value)


def source_texts(manifest: Manifest, settings: Text) -> Iterator[str | None]:
    return map(source_text, manifest.transcripts, manifest.raw_transcripts, manifest.extras, repeat(settings))


def _text_and_language(text: str | None, extra: str | None, settings: Text) -> SourceText:
    if not text or text.isspace():
        raise Fault("empty_transcript", f"the {settings.source} is empty; write it, or remove the line")
    return SourceText(text, utterance_language(extra, settings))


def _stored_keys(file: BundleFile, settings: Text) -> Array:
    """For each utterance of a file, the key of the text from which it got its ids."""
    columns, blank = map(file.read_column, ("transcript", "raw_transcript", "extra")), Texts.of([""] * len(file))
    transcripts, raw_transcripts, extras = (own if isinstance(own, Texts) else blank for own in columns)
    return _keys(transcripts, raw_transcripts, extras, settings)


def _keys(transcripts: Texts, raw_transcripts: Texts, extras: Texts | Array, settings: Text) -> Array:
    if settings.source != "transcript":
        transcripts = Texts.of(map(source_text, transcripts, raw_transcripts, extras, repeat(settings)))
    if settings.language != COLUMN:
        return keys_of(transcripts.encoded(), repeat(settings.fixed_language))
    return keys_of(transcripts.encoded(), (attempt(utterance_language, own, settings) for own in extras))


def _clean(tokenizer: Tokenizer, tools: Mapping[str, str], batch: list[tuple[int, SourceText]]) -> list[str | Fault]:
    """It may run on another machine, which must have the same ``tools``."""
    if (own := _tools(tokenizer.settings)) != tools:
        raise UsageError(f"a worker has {own}, and this machine {tools}; install the same on both")
    return [attempt(tokenizer.clean, source.text, source.language) for _, source in batch]


def given_model(settings: Text) -> bytes | None:
    return base64.b64decode(settings.model) if settings.model else None


def encode_units(units: list[str], vocabulary: Vocabulary) -> tuple[list[int], list[str]]:
    """The ids, and the units that the table lacks. A text with no known unit is a fault."""
    ids, lacking = vocabulary.encode(units)
    if not units:
        raise Fault("empty_transcript", "the recipe's text steps leave nothing of the transcript; check it")
    if lacking and set(units) - set(lacking) <= {" ", "▁", "|"}:
        shown = some(map(repr, dict.fromkeys(lacking)))
        raise Fault("no_known_symbols", f"the table has none of {shown}; use a recipe whose text covers them")
    return ids, lacking


def _continued(known: SymbolTable | None, texts: Iterable[str]) -> bytes | None:
    """A model that was learned earlier, with a piece for each character that it has not seen."""
    if not known or not known.model:
        return None
    new = sorted(own for own in set().union(*texts) - set(known.labels) if own.isprintable() and not own.isspace())
    return subwords.extended(known.model, known.labels, new) if new else known.model


class TextLabeller(Labeller[Text]):
    def encode(self, inputs: LabelInputs) -> Iterator[bytes | Fault]:
        settings, model = self.settings, given_model(self.settings)
        tokenizer = Tokenizer(settings, model)
        learns_model = settings.units == "subwords" and model is None  # it then needs the cleaned text itself
        is_reusable = not learns_model and not settings.has_json_model
        self._faults: dict[int, Fault] = {}
        self._check_languages(inputs)
        is_found = inputs.reused[self.name] = np.zeros(len(inputs.manifest), bool)
        earlier = self._find_earlier(inputs, is_found) if is_reusable else []
        cleaned = self._cleaned(inputs, tokenizer, is_found)

        def texts() -> Iterator[str]:
            return (text for _, own in cleaned for text in own)

        known = inputs.known.get(self.name)
        if learns_model and any(texts()):
            model = _continued(known, texts()) or subwords.train(list(texts()), settings.vocab_size)
            tokenizer = Tokenizer(settings, model)
        units = chain(map(tokenizer.split, texts()), (own.symbols() for own in earlier))
        symbols = tokenizer.symbols(units) or list(special_symbols(settings).values())
        if known:
            symbols = inputs.after_known(self.name, symbols)
        vocabulary = Vocabulary(symbols, settings)
        pad = vocabulary.special.get("pad", 0)
        self.stream = StreamInfo("text", np.dtype(np.int32), (), len(symbols), symbols, pad=pad, model=model)
        self._compact = np.min_scalar_type(len(symbols))
        taken = (run for own in earlier for run in own.translated(vocabulary, self._compact))
        runs = sorted(self._faults.items()), self._encoded(inputs, cleaned, tokenizer, vocabulary), *taken
        self._faults = {}  # a labeller is sent to workers
        return map(itemgetter(1), heapq.merge(*runs))

    def _sources(self, manifest: Manifest) -> Iterator[SourceText | Fault]:
        texts = source_texts(manifest, self.settings)
        for position, (text, extra) in enumerate(zip(texts, manifest.extras, strict=True)):
            yield self._faults.get(position) or attempt(_text_and_language, text, extra, self.settings)

    def _check_languages(self, inputs: LabelInputs) -> None:
        manifest, others = inputs.manifest, _contradicting(self.settings, inputs.manifest)
        for position, source in enumerate(self._sources(manifest) if others else ()):
            listed = _language_in(manifest.extras[position])
            if listed in others and isinstance(source, SourceText) and self.settings.needs_language_for(source.text):
                what = f"its language is {listed!r}, and stream {self.name!r} would read it as {source.language!r}"
                detail = f"{what}; --set streams.{self.name}.language=auto follows the list"
                if fault := attempt(inputs.doubts.settle, manifest[position], "other_language", detail):
                    self._faults[position] = fault

    def _find_earlier(self, inputs: LabelInputs, is_found: Array) -> list[EarlierIds]:
        if not (streams := inputs.earlier.get(self.name)):
            return []
        manifest, found = inputs.manifest, []
        wanted = _keys(manifest.transcripts, manifest.raw_transcripts, manifest.extras, self.settings)
        wanted[list(self._faults)] = b""
        order = np.argsort(wanted)
        for bundle, name in streams:
            if not any(entry.reason == "dropped_symbols" for entry in bundle.ledger().warnings):
                found.append(earlier := EarlierIds(name, Vocabulary(bundle.streams[name].labels or [], self.settings)))
                for file in bundle.files:
                    earlier.take_from(file, _stored_keys(file, self.settings), wanted, order, is_found)
        return found

    def _cleaned(self, inputs: LabelInputs, tokenizer: Tokenizer, is_found: Array) -> list[tuple[Array, Texts]]:
        """Runs of positions, in order, with their cleaned texts. Workers take the steps that are slow."""

        def wanted() -> Iterator[tuple[int, SourceText]]:
            for position, source in enumerate(self._sources(inputs.manifest) if not is_found.all() else ()):
                if isinstance(source, Fault):
                    self._faults[position] = source
                elif not is_found[position]:
                    yield position, source

        settings, items, runs = self.settings, wanted(), []
        batches = iter(lambda: list(islice(items, _TEXTS_AT_ONCE)), [])
        work = partial(_clean, tokenizer, _tools(settings))
        is_slow = settings.needs_espeak or settings.spells_numbers
        for batch, results in inputs.map(work, batches) if is_slow else ((own, work(own)) for own in batches):
            results = [results] if isinstance(results, Fault) else results
            texts = dict(zip(map(itemgetter(0), batch), results, strict=True))
            self._faults |= (faults := {position: own for position, own in texts.items() if isinstance(own, Fault)})
            if positions := [position for position in texts if position not in faults]:
                runs.append((np.array(positions, np.int32), Texts.of(map(texts.get, positions))))
        return sorted(runs, key=lambda run: run[0].item(0))

    def _encoded(
        self, inputs: LabelInputs, cleaned: list[tuple[Array, Texts]], tokenizer: Tokenizer, vocabulary: Vocabulary
    ) -> Iterator[tuple[int, bytes | Fault]]:
        manifest, is_byte = inputs.manifest, self._compact == np.uint8
        lost: Counter[str] = Counter()
        affected: list[str] = []

        def encode(position: int, text: str) -> bytes:
            ids, lacking = encode_units(tokenizer.split(text), vocabulary)
            if lacking and self.settings.unknown is None and (spoken := spoken_among(lacking, text)):
                what = f"the table of stream {self.name!r} would drop {some(map(repr, spoken))}, which is spoken"
                inputs.doubts.settle(
                    manifest[position], "dropped_symbols", f"{what}; write it out in the table's letters"
                )
            if lacking:
                lost.update(lacking)
                affected.append(manifest.ids[position])
            return bytes(ids) if is_byte else np.array(ids, self._compact).tobytes()

        cleaned.reverse()
        while cleaned:  # each run is freed once it is encoded
            positions, texts = cleaned.pop()
            yield from zip(positions.tolist(), attempt_each(encode, positions.tolist(), texts), strict=True)
        if lost:
            self._warn_of_lost_symbols(lost, affected, inputs.doubts.ledger)

    def _warn_of_lost_symbols(self, lost: Counter[str], affected: list[str], ledger: Ledger) -> None:
        unknown = self.settings.unknown
        fate = "dropped" if unknown is None else f"stored as {unknown}"
        counts = some((f"{symbol!r} x{count}" for symbol, count in lost.most_common()), 60)
        detail = f"stream {self.name!r}: {lost.total()} symbols that its table lacks were {fate}: {counts}"
        reason = "dropped_symbols" if unknown is None else "unknown_symbols"
        ledger.warn(WHOLE_CORPUS, reason, f"{detail}; in {len(affected)} utterances ({some(affected, 3)})")

    def rows(self, encoded: bytes, timing: Timing) -> Array:
        return np.frombuffer(encoded, self._compact).astype(np.int32)

    def joined_rows(self, encoded: Sequence[bytes], timings: Iterable[Timing]) -> tuple[Array, list[int]]:
        width = self._compact.itemsize
        return np.frombuffer(b"".join(encoded), self._compact).astype(np.int32), [len(ids) // width for ids in encoded]


def _conflicts(settings: Text, recipe: Recipe) -> Conflicts:
    yield from label_conflicts(settings.symbols, None, recipe)
    for step in settings.steps:
        try:
            if step in ("numbers", "numbers_tacotron"):
                check_speller(settings.fixed_language)
            build_step(step, settings.fixed_language)
        except UsageError as error:
            yield "steps", str(error)
    if settings.units == "subwords" and settings.symbols and not settings.model:
        yield (
            "symbols",
            "subwords come from a model; set `vocabulary` to such a file or to a bundle",
        )
    if (
        settings.space
        and settings.symbols
        and settings.units == "characters"
        and settings.space not in settings.symbols
    ):
        yield "space", f"the table lacks {settings.space!r}; set `space` to the symbol that it has, or to null"
    if settings.language_token and (not settings.has_json_model or settings.arpabet):
        yield "language_token", "it needs Whisper's tokenizer.json as the `vocabulary`, and no `arpabet`"
    if settings.model and settings.units != "subwords":
        yield "units", "the vocabulary is a model of subwords, so set `units: subwords`"
    for role, symbol in special_symbols(settings).items():
        if settings.symbols and symbol not in settings.symbols:
            yield (role, f"the table lacks {symbol!r}; add it, or set `{role}` to one of its symbols or to null")


def _tools(settings: Text) -> dict[str, str]:
    if settings.units == "subwords" and not settings.has_json_model:
        require("sentencepiece", "subwords", "subwords")
    return {"espeak-ng": phonemes.version(settings.fixed_language)} if settings.needs_espeak else {}


TEXT = Kind(
    settings=Text, maker=TextLabeller, traits=frozenset({"symbolic"}), revision=4, conflicts=_conflicts, tools=_tools
)
