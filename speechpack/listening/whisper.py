"""Transcribes clips with a Whisper model."""

import math
from collections import Counter

from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, hint
from speechpack.core.options import option
from speechpack.listening.loading import Pretrained
from speechpack.text.languages import code_and_region

_TOKENS_PER_S, _MAX_TOKENS = 30, 440  # no speech needs more, but a model that repeats itself would use them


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

    def transcribe(self, clips: list[Array]) -> list[tuple[str, float]]:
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
                max_new_tokens=min(_MAX_TOKENS, math.ceil(_TOKENS_PER_S * (1 + max(map(len, clips)) / self.rate))),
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
        return [(" ".join(text.split()), mean) for text, mean in zip(texts, means.tolist(), strict=True)]
