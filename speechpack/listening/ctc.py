"""Runs any CTC recogniser of transformers over audio of any length."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from speechpack.audio.streaming import windows
from speechpack.core.arrays import Array
from speechpack.core.errors import SpeechpackError, UsageError, require
from speechpack.listening.emissions import Emissions, frame_type, to_frames, write_frames
from speechpack.listening.loading import Pretrained
from speechpack.listening.spelling import Speller, has_letters

CACHE_VARIABLE = "SPEECHPACK_CACHE"
_REVISION = 1
_WINDOW_MS, _CONTEXT_MS = 16_000, 1000
_LEAST_S = 0.25  # shorter audio is padded, as a model's first layers need some
_LEAST_PROBABILITY = 1e-30


def is_ctc(pretrained: Pretrained) -> bool:
    from transformers import MODEL_FOR_CTC_MAPPING

    return type(pretrained.config) in MODEL_FOR_CTC_MAPPING


class CtcModel:
    """Its tokens that are no letters, such as the one between words, count as the blank, and case is ignored."""

    def __init__(self, pretrained: Pretrained, language: str | None = None) -> None:
        if not is_ctc(pretrained):
            raise UsageError(
                f"{pretrained.name} is a {pretrained.config.model_type} model, which gives no time for each letter; "
                "name a CTC model, such as facebook/wav2vec2-base-960h for English"
            )
        self._pretrained, self._model = pretrained, pretrained.weights("AutoModelForCTC")
        self._extractor, self._tokenizer = pretrained.part("AutoFeatureExtractor"), pretrained.part("AutoTokenizer")
        self.rate: int = self._extractor.sampling_rate
        self.blank: int = pretrained.config.pad_token_id
        names = self._tokenizer.convert_ids_to_tokens(list(range(pretrained.config.vocab_size)))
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
        """Models do not state this in one way, so it is measured. It is always a multiple of 10."""
        return 10 * round(200 / len(self._probabilities(np.zeros(2 * self.rate, np.float32))))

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
        key = xxhash.xxh3_128_hexdigest(repr((_REVISION, self._pretrained.identity, audio_key)).encode())
        path, kind = _cache_folder() / key, frame_type(len(self._spellings))
        if not path.exists():
            write_frames(path, self._frames(read()))
        frames = np.memmap(path, kind, "r") if path.stat().st_size else np.zeros(0, kind)
        return Emissions(np.asarray(frames), self._frame_ms, self.blank, self._spellings)

    def transcribe(self, clips: list[Array]) -> list[tuple[str, float]]:
        """The text of each clip, with the mean probability of its letters."""
        return [self._transcribe(clip) for clip in clips]

    def _transcribe(self, clip: Array) -> tuple[str, float]:
        probabilities = self._probabilities(clip)
        best = probabilities.argmax(axis=1)
        of_letters = probabilities.max(axis=1)[self._merged[best] != self.blank]
        text = self._tokenizer.decode(best.tolist())
        for token in self._tokenizer.all_special_tokens:
            text = text.replace(token, " ")
        return " ".join(text.split()), float(of_letters.mean()) if len(of_letters) else 0.0


def _cache_folder() -> Path:
    platformdirs: Any = require("platformdirs", "listen", "a pretrained model")
    folder = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("speechpack"), "heard")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SpeechpackError(f"cannot make {folder}: {error.strerror}; name a folder in {CACHE_VARIABLE}") from error
    return folder
