"""Pretrained CTC and Whisper models, from the Hugging Face hub or a folder. Code that comes with one is never run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from speechpack.audio.clip import windows
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, hint, option, require
from speechpack.listening.emissions import Emissions, frame_type, to_frames
from speechpack.listening.spelling import Speller, has_letters
from speechpack.storage.cache import CACHE_VARIABLE, cache_folder, read_cached, write_cached
from speechpack.text.languages import code_and_region

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


class Pretrained:
    """The parts of one model. Each is fetched only when it is asked for."""

    def __init__(self, name: str, device: str | None, *, progress: bool = False) -> None:
        self.name, self._progress = name, progress
        if not os.path.isdir(name) and (os.path.exists(name) or not _HUB_NAME.fullmatch(name)):
            raise UsageError(f"the model {name!r} is neither a folder nor a name such as facebook/wav2vec2-base-960h")
        self._transformers = require("transformers", "listen", "a pretrained model")
        self.device = _choose_device(device)
        self.config = self.part("AutoConfig")

    def part(self, loader: str, **options: Any) -> Any:
        """Load with one of the ``Auto`` classes of transformers."""
        try:
            with self.quietly():
                return getattr(self._transformers, loader).from_pretrained(
                    self.name, trust_remote_code=False, **options
                )
        except Exception as error:  # transformers passes on the errors of many libraries
            cause = " ".join(str(error).split())[:300]
            raise SpeechpackError(
                f"cannot load the model {self.name}: {cause.rstrip('.')}. Check its name and the network, or name a "
                "folder that holds it. A model that needs code of its own is not loaded"
            ) from error

    def weights(self, loader: str, **options: Any) -> Any:
        model, found = self.part(loader, output_loading_info=True, dtype="float32", **options)
        if any("head" in key for key in found["missing_keys"]):
            raise SpeechpackError(f"{self.name} was never trained to write text; name a fine-tuned recogniser")
        return model.to(self.device).eval()

    @cached_property
    def identity(self) -> str:
        """Changes when the model does: a commit on the hub, or the sizes and times of a folder's files."""
        if not os.path.isdir(self.name):
            config = self._transformers.utils.cached_file(self.name, "config.json", local_files_only=True)
            return f"{self.name}@{Path(config).parent.name}"
        files = sorted(path for path in Path(self.name).iterdir() if path.is_file())
        return repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Within the block, transformers gives no advice that is meant for programmers."""
        logging = self._transformers.utils.logging
        verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        if not (self._progress and os.isatty(2)):
            logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if has_bars:
                logging.enable_progress_bar()


def _choose_device(name: str | None) -> Any:
    torch = require("torch", "listen", "a pretrained model")
    name = name or ("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:200]
        raise UsageError(f"{option('device', name)} cannot be used ({cause}); try cpu or cuda:0") from error
    return torch.device(name)


_REVISION = 2
_MEASURED_MS = 1920  # a multiple of every usual stride
_WINDOW_MS, _CONTEXT_MS = 16_000, 1000
_LEAST_S = 0.25  # shorter audio is padded, as a model's first layers need some
_LEAST_PROBABILITY = 1e-30


class Transcription(NamedTuple):
    text: str
    score: float
    is_whole: bool = True
    """Whether the model came to its end before it ran out of room."""


def is_ctc(pretrained: Pretrained) -> bool:
    from transformers import MODEL_FOR_CTC_MAPPING

    return type(pretrained.config) in MODEL_FOR_CTC_MAPPING


def has_adapters(pretrained: Pretrained) -> bool:
    """Whether it has weights and letters for each of several languages, as MMS does."""
    return bool(getattr(pretrained.config, "adapter_attn_dim", None) and pretrained.part("AutoTokenizer").target_lang)


def _adapter_for(model: str, known: Collection[str], language: str | None) -> str:
    if len(known) == 1 and not language:
        return next(iter(known))
    if not language:
        raise UsageError(f"{model} has weights for each of {len(known)} languages; give {option('language', 'CODE')}")
    code = code_and_region(language)[0]
    fitting = [own for own in known if own == language] or [own for own in known if code_and_region(own)[0] == code]
    if len(fitting) != 1:
        raise UsageError(f"{model} has no single set of weights for {language!r}; {hint(language, fitting or known)}")
    return fitting[0]


class CtcModel:
    """Its tokens that are no letters, such as the one between words, count as the blank, and case is ignored."""

    def __init__(self, pretrained: Pretrained, language: str | None = None) -> None:
        if not is_ctc(pretrained):
            raise UsageError(
                f"{pretrained.name} is a {pretrained.config.model_type} model, which gives no time for each letter; "
                "name a CTC model, such as facebook/wav2vec2-base-960h for English"
            )
        self._extractor, self._tokenizer = pretrained.part("AutoFeatureExtractor"), pretrained.part("AutoTokenizer")
        self._adapter = (
            _adapter_for(pretrained.name, self._tokenizer.vocab, language) if has_adapters(pretrained) else None
        )
        choice = {"target_lang": self._adapter, "ignore_mismatched_sizes": True} if self._adapter else {}
        self._pretrained, self._model = pretrained, pretrained.weights("AutoModelForCTC", **choice)
        if self._adapter:
            self._tokenizer.set_target_lang(self._adapter)
        self.rate: int = self._extractor.sampling_rate
        self.blank: int = pretrained.config.pad_token_id
        names = self._tokenizer.convert_ids_to_tokens(list(range(self._model.config.vocab_size)))
        special = {*self._tokenizer.all_special_tokens, None}
        self._spellings = [name.replace("▁", " ").lower() if name not in special else "" for name in names]
        self._spellings[self.blank] = ""
        first = {spelling: token for token, spelling in reversed(list(enumerate(self._spellings)))}
        self._merged = np.array([first[own] if has_letters(own) else self.blank for own in self._spellings])
        between_words = (getattr(self._tokenizer, "word_delimiter_token", "|"), "▁", " ")
        self._ends_word = np.array([name in between_words for name in names])
        alphabet = "".join(name for name in names if name not in special)
        self.speller = Speller(alphabet, self._encode, self.blank, language)

    def _encode(self, word: str) -> list[int]:
        tokens = self._tokenizer(word, add_special_tokens=False)["input_ids"]
        merged = (int(self._merged[token]) for token in tokens if token < len(self._merged))
        return [token for token in merged if token != self.blank]

    def _probabilities(self, samples: Array) -> Array:
        import torch

        samples = np.pad(samples, (0, max(0, round(_LEAST_S * self.rate) - len(samples))))
        with torch.inference_mode(), self._pretrained.quietly():
            inputs = self._extractor(samples, sampling_rate=self.rate, return_tensors="pt")
            logits = self._model(**inputs.to(self._pretrained.device)).logits[0]
            return np.asarray(logits.float().softmax(-1).cpu().numpy())

    @cached_property
    def _frame_ms(self) -> int:
        """Models do not state this in one way, so it is measured: by the frames that more audio adds."""
        lengths = (self.rate * ms // 1000 for ms in (1000, 1000 + _MEASURED_MS))
        fewer, more = (len(self._probabilities(np.zeros(length, np.float32))) for length in lengths)
        return round(_MEASURED_MS / (more - fewer))

    def _frames(self, blocks: Iterable[Array]) -> Iterator[Array]:
        hop = self._frame_ms * self.rate // 1000
        size, context = _WINDOW_MS // self._frame_ms, _CONTEXT_MS // self._frame_ms
        for number, window in enumerate(windows(blocks, size * hop, context * hop)):
            probabilities = self._probabilities(window)[context if number else 0 :][:size]
            merged = np.full(probabilities.shape[::-1], _LEAST_PROBABILITY, np.float32)
            np.add.at(merged, self._merged, probabilities.T)
            yield to_frames(np.log(merged.T), self._ends_word[probabilities.argmax(axis=1)])

    def listen(self, audio_key: str, read: Callable[[], Iterable[Array]]) -> Emissions:
        """Hear audio at ``rate``, unless the cache has what this model heard under the same key."""
        key = xxhash.xxh3_128_hexdigest(repr((_REVISION, self._pretrained.identity, self._adapter, audio_key)).encode())
        path, kind = cache_folder("heard") / key, frame_type(len(self._spellings))
        if (frames := read_cached(path, kind)) is None:
            write_cached(path, self._frames(read()))
            if (frames := read_cached(path, kind)) is None:
                raise SpeechpackError(f"{path} cannot be read back; name another folder in {CACHE_VARIABLE}")
        return Emissions(frames, self._frame_ms, self.blank, self._spellings)

    def transcribe(self, clips: list[Array]) -> list[Transcription]:
        """The text of each clip, with the mean probability of its letters."""
        return [self._transcribe(clip) for clip in clips]

    def _transcribe(self, clip: Array) -> Transcription:
        probabilities = self._probabilities(clip)
        best = probabilities.argmax(axis=1)
        of_letters = probabilities.max(axis=1)[self._merged[best] != self.blank]
        text = self._tokenizer.decode(best.tolist())
        for token in self._tokenizer.all_special_tokens:
            text = text.replace(token, " ")
        return Transcription(" ".join(text.split()), float(of_letters.mean()) if len(of_letters) else 0.0)


_MAX_TOKENS = 440  # all that its decoder has room for


class WhisperModel:
    def __init__(self, pretrained: Pretrained, language: str | None) -> None:
        self._pretrained, self._model = pretrained, pretrained.weights("AutoModelForSpeechSeq2Seq")
        self._extractor, self._tokenizer = pretrained.part("AutoFeatureExtractor"), pretrained.part("AutoTokenizer")
        self.rate: int = self._extractor.sampling_rate
        self.max_s: float = self._extractor.chunk_length
        self.languages: Counter[str] = Counter()
        """How many clips it took to be in each language, where it had to guess."""
        config = self._model.generation_config
        known = config.lang_to_id if getattr(config, "is_multilingual", False) else {}
        self._codes = {token: name.strip("<|>") for name, token in known.items()}
        self._language = language and self._code_of(language)

    def _code_of(self, language: str) -> str:
        known = list(self._codes.values()) or ["en"]
        code = code_and_region(language)[0]
        code = language.lower() if language.lower() in known else {"cmn": "zh", "nb": "no"}.get(code, code)
        if code not in known:
            raise UsageError(f"{option('language', language)}: {self._pretrained.name} lacks it; {hint(code, known)}")
        return code

    def transcribe(self, clips: list[Array]) -> list[Transcription]:
        """The text of each clip, with the geometric mean of its tokens' probabilities."""
        import torch

        model, options = self._model, dict[str, object]()
        with torch.inference_mode(), self._pretrained.quietly():
            inputs = self._extractor(clips, sampling_rate=self.rate, return_tensors="pt")
            encoded = model.get_encoder()(inputs["input_features"].to(self._pretrained.device))
            if self._codes and not self._language:
                guesses = [self._codes[token] for token in model.detect_language(encoder_outputs=encoded).tolist()]
                self.languages.update(guesses)
                options = {"language": guesses, "task": "transcribe"}
            elif self._codes:
                options = {"language": self._language, "task": "transcribe"}
            output = model.generate(
                encoder_outputs=encoded,
                max_new_tokens=_MAX_TOKENS,
                num_beams=1,
                return_timestamps=False,
                return_dict_in_generate=True,
                output_scores=True,
                force_unique_generate_call=True,
                **options,
            )
            scores = model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
            tokens = output.sequences[:, -scores.shape[1] :]
            is_text = tokens < self._tokenizer.eos_token_id
            means = (scores.where(is_text, 0).sum(1) / is_text.sum(1).clamp(min=1)).exp()
            texts = self._tokenizer.batch_decode(tokens, skip_special_tokens=True)
            have_ended = (tokens == self._tokenizer.eos_token_id).any(1).tolist()
        return list(map(Transcription, (" ".join(text.split()) for text in texts), means.tolist(), have_ended))
