"""``speechpack.FrontEnd``: features for new audio and ids for new text, by the code that packs them."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.api.bundle import Bundle, opened
from speechpack.audio.clip import Clip, to_clip
from speechpack.audio.pcm import to_float
from speechpack.audio.recording import AS_IN_OLD_BUNDLES, Recording, Segment
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import StreamInfo
from speechpack.bundle.shards import is_bundle_path
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, UsageError, at_least, hint
from speechpack.core.limits import check_duration, check_text
from speechpack.recipe.builtin import builtin_paths
from speechpack.recipe.loader import Overrides, RecipeLike, resolve
from speechpack.storage.files import PathLike
from speechpack.storage.locations import DiskFile
from speechpack.streams.extractor import Extractor
from speechpack.streams.kinds.text import encode_units, given_model, with_saved_language
from speechpack.text.languages import language_tag
from speechpack.text.settings import AUTO, COLUMN, Text
from speechpack.text.tokenizer import Tokenizer, Vocabulary

_MAX_CHANNELS = 64


class FrontEnd:
    """Computes features for new audio, and ids for new text, with the code that packs them.

    Threads may share it, and it can be pickled.

    Args:
        source: A bundle, open or by its path. Or a recipe, if its symbol table is fixed or no text is encoded.
        overrides: Changes to the recipe, as `"KEY=VALUE"` strings or as a dict of dotted keys.

    >>> FrontEnd("tacotron2").encode("Hi!").tolist()
    [9, 36, 54, 1]
    """

    def __init__(self, source: Bundle | RecipeLike, overrides: Overrides = ()) -> None:
        self._stored: dict[str, StreamInfo] = {}
        self._use_kernel, self._is_by_soxr_alone = True, False
        if isinstance(source, Bundle) or _is_bundle_path(source):
            with opened(source) as bundle:
                if (recipe := bundle.recipe) is None:
                    raise UsageError(f"{bundle.name} was not made from a recipe, so its front end is unknown")
                source = _with_open_languages(recipe, bundle)
                self._stored = {name: own for name, own in bundle.streams.items() if name not in bundle.replaced}
                header = bundle.header
                self._use_kernel = bool(
                    header and header.kernel_streams is not None
                )  # the last bits are then as stored
                self._is_by_soxr_alone = bool(header and header.is_by_soxr_alone)
        self._recipe = resolve(source, overrides)
        self._local = threading.local()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._recipe, self._stored, self._use_kernel, self._is_by_soxr_alone

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._recipe, self._stored, self._use_kernel, self._is_by_soxr_alone = state
        self._local = threading.local()

    @property
    def recipe(self) -> dict[str, Any]:
        """The recipe with every key filled in."""
        return self._recipe.document()

    def features(self, audio: PathLike | Array, sample_rate: int | None = None) -> dict[str, Array]:
        """Compute every stream that is made from audio, as it would be stored. The recipe's filters do not apply.

        Args:
            audio: A file, or an array of (samples,) or (samples, channels): floats in -1..1, or 16- or 32-bit integers.
            sample_rate: The rate of an array. The default is the recipe's.
        """
        clip, extractor = self._clip(audio, sample_rate), extractor_of(self)
        samples = clip.resampled(self._recipe.audio.sample_rate, None if self._is_by_soxr_alone else extractor.kernel)
        return extractor.extract(extractor.signals_of(samples, clip.peak))

    def _clip(self, audio: PathLike | Array, rate: int | None) -> Clip:
        channel = self._recipe.audio.picked_channel
        if isinstance(audio, str | os.PathLike):
            try:
                with Recording(DiskFile(os.fspath(audio))) as recording:
                    for_rate = AS_IN_OLD_BUNDLES if self._is_by_soxr_alone else self._recipe.audio.sample_rate
                    return recording.clip(Segment(channel=channel), for_rate=for_rate)
            except Fault as fault:
                raise Fault(fault.reason, f"{audio}: {fault.detail}") from None
        at_least(1000, sample_rate=rate)
        samples, rate = np.asarray(audio), rate or self._recipe.audio.sample_rate
        samples = samples[:, None] if samples.ndim == 1 else samples
        if samples.ndim != 2 or not 0 < samples.shape[1] <= _MAX_CHANNELS:
            raise UsageError(f"samples must be (samples,) or (samples, channels), not {samples.shape}; transpose them")
        if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
            raise UsageError(f"samples must be floats, int16 or int32, not {samples.dtype}")
        check_duration(len(samples) / rate)
        return to_clip([to_float(samples)], rate, samples.shape[1], channel)

    def encode(self, text: str, stream: str | None = None, *, language: str | None = None) -> Array:
        """Turn a text into int32 ids.

        Args:
            text: The text, before the recipe's steps.
            stream: The text stream whose steps and symbols to use. The default is the first.
            language: The text's language, written as in a corpus's language column, such as `"de"` or `"pt_BR"`.
                A bundle whose utterances each had their own language needs it. The default is the recipe's.
        """
        tokenizer, vocabulary = self._text(stream)
        check_text(text, "text")
        cleaned = tokenizer.clean(text, _language(language, tokenizer.settings))
        return np.array(encode_units(tokenizer.split(cleaned), vocabulary)[0], np.int32)

    def decode(self, ids: Iterable[int], stream: str | None = None) -> str:
        """Turn ids back into cleaned text, without the padding, start, end and blank symbols.

        Args:
            ids: The ids, as `encode` or a model gives them.
            stream: The text stream whose symbols to use. The default is the first.
        """
        tokenizer, vocabulary = self._text(stream)
        return tokenizer.join(vocabulary.decode(ids))

    def _text(self, name: str | None) -> tuple[Tokenizer, Vocabulary]:
        texts = {key: stream for key, stream in self._recipe.streams.items() if isinstance(stream, Text)}
        name = name or next(iter(texts), "text")
        if name not in texts:
            raise UsageError(f"the recipe has no text stream {name!r}; {hint(name, texts)}")
        made: dict[str, tuple[Tokenizer, Vocabulary]] = vars(self._local).setdefault("texts", {})
        if name not in made:
            settings, stored = with_saved_language(texts[name]), self._stored.get(name)
            tokenizer = Tokenizer(settings, stored.model if stored else given_model(settings))
            symbols = stored.labels if stored else tokenizer.symbols(())
            if symbols is None:
                raise UsageError(
                    f"the vocabulary of stream {name!r} is built from a corpus; make the FrontEnd from the bundle"
                )
            made[name] = tokenizer, Vocabulary(symbols, settings)
        return made[name]


def extractor_of(front_end: FrontEnd) -> Extractor:
    """The calling thread's own."""
    if not hasattr(front_end._local, "extractor"):
        front_end._local.extractor = Extractor(front_end._recipe, use_kernel=front_end._use_kernel)
    extractor: Extractor = front_end._local.extractor
    return extractor


def _with_open_languages(recipe: dict[str, Any], bundle: BundleReader) -> dict[str, Any]:
    """In a mix of languages, Whisper's token cannot be that of the first corpus."""
    headers = (file.header for file in bundle.leading_files if file.header)
    recipes = [own for header in headers for own in (header.recipe, *(header.recipes or {}).values()) if own]
    streams = dict(recipe["streams"])
    for name, settings in streams.items():
        languages = {own["streams"].get(name, settings).get("language") for own in recipes}
        if settings.get("language_token") and len(languages) > 1:
            streams[name] = settings | {"language": COLUMN}
    return recipe | {"streams": streams}


def _language(given: str | None, settings: Text) -> str:
    if not settings.uses_language:
        return settings.fixed_language
    if given is None:
        if settings.language == COLUMN:
            raise UsageError("the recipe takes each text's language from the corpus; pass one, such as language='de'")
        if settings.language == AUTO and settings.needs_espeak:
            raise UsageError("the recipe names no language, and phonemes need one; pass it, such as language='en-us'")
        return settings.fixed_language
    if given == settings.fixed_language or (settings.language_token and not language_tag(given)):
        return given
    if (tag := language_tag(given)) is None:
        raise UsageError(f"language {given!r} is not known; give a code such as 'de' or 'pt-BR', or an English name")
    return tag


def _is_bundle_path(source: RecipeLike) -> bool:
    if not isinstance(source, str | os.PathLike) or source in builtin_paths():
        return False
    return Path(source).is_dir() or is_bundle_path(Path(source))
