"""The settings of a text stream."""

import base64
from typing import Annotated, Literal, TypeAlias

from speechpack.core.settings import StreamSettings, Symbols, VocabularyFile, described
from speechpack.text.subwords import is_json

Step: TypeAlias = str | dict[str, dict[str, str]]

DEFAULT_LANGUAGE = "en-us"
COLUMN = "column"
"""As a `language`: each utterance has its own, from the corpus's language column."""
AUTO = "auto"
"""As a `language`: the recipe names none. Packing replaces it, so no bundle stores it."""


class Text(StreamSettings, frozen=True, kw_only=True):
    """A transcript as ids."""

    source: Annotated[str, described("`transcript`, `raw_transcript`, or another column.")] = "transcript"
    steps: Annotated[tuple[Step, ...], described("What is done to the text, in order.")] = ("nfc",)
    language: Annotated[
        str,
        described(
            "The language of `numbers`, `ipa`, `phonemes` and Whisper's tokens, or "
            " `column` for each utterance's own. "
            "Left out, or `auto`, it is the corpus's. The default is only for numbers, and for streams that use no "
            "language; phonemes have none."
        ),
    ] = DEFAULT_LANGUAGE
    units: Annotated[
        Literal["characters", "bytes", "tokens", "phonemes", "subwords"], described("What a symbol is.")
    ] = "characters"
    arpabet: Annotated[bool, described("Read `{HH AH0}` as the symbols `@HH` and `@AH0`.")] = False
    symbols: Symbols = None
    vocabulary: VocabularyFile = None
    vocab_size: Annotated[
        int, described("The maximum number of subwords to learn from the corpus.", ge=8, le=1 << 20)
    ] = 1000
    model: Annotated[
        str | None, described("A sentencepiece model or a `tokenizer.json`, in base64; `vocabulary` sets it.")
    ] = None
    language_token: Annotated[
        bool, described("Give each text Whisper's token for its `language`; `vocabulary` sets it.")
    ] = False
    space: Annotated[str | None, described("Among characters, the symbol that stands for a space.")] = None
    pad: Annotated[str | None, described("The symbol that pads batches.")] = "<pad>"
    unknown: Annotated[str | None, described("Replaces symbols not in the table; null drops them.")] = "<unk>"
    start: Annotated[str | None, described("A symbol put first.")] = None
    end: Annotated[str | None, described("A symbol put last.")] = None
    blank: Annotated[str | None, described("A symbol put between the others and around them.")] = None

    @property
    def has_json_model(self) -> bool:
        """Whether the model is a ``tokenizer.json``, which decides by itself where special symbols go."""
        return bool(self.model and is_json(base64.b64decode(self.model[:400])))

    @property
    def needs_espeak(self) -> bool:
        return self.units == "phonemes" or "ipa" in self.steps

    @property
    def spells_numbers(self) -> bool:
        return "numbers" in self.steps or "numbers_tacotron" in self.steps

    @property
    def uses_language(self) -> bool:
        return self.needs_espeak or self.language_token or self.spells_numbers

    def needs_language_for(self, text: str) -> bool:
        has_numbers = self.spells_numbers and any(map(str.isdecimal, text))
        return self.needs_espeak or self.language_token or has_numbers

    @property
    def fixed_language(self) -> str:
        """The language that the recipe names, or else the default."""
        return DEFAULT_LANGUAGE if self.language in (AUTO, COLUMN) else self.language
