"""Transcripts after a recipe's text steps."""

from msgspec.structs import replace

from speechpack.bundle.columns import Texts
from speechpack.bundle.reader import BundleReader
from speechpack.core.errors import Fault, SpeechpackError
from speechpack.core.options import option
from speechpack.corpus.record import ListedUtterance, extra
from speechpack.recipe.loading import resolve
from speechpack.streams.kinds.text import source_text
from speechpack.streams.language_column import utterance_language
from speechpack.text.settings import Text
from speechpack.text.tokenizer import Tokenizer


def cleaned_transcripts(bundle: BundleReader) -> Texts:
    """The text that the first text stream was made from. Its units play no part, so it is never phonemes."""
    streams = resolve(bundle.recipe).streams.values() if bundle.recipe else ()
    settings = next((stream for stream in streams if isinstance(stream, Text)), None)
    if settings is None:
        raise SpeechpackError(f"{option('clean_text')} needs a recipe with a text stream, and {bundle.name} has none")
    tokenizer = Tokenizer(replace(settings, units="characters"))

    def clean(index: int) -> str:
        stored = bundle[index]
        listed = ListedUtterance(stored.id, "", stored.transcript, stored.raw_transcript, extra=extra(stored.extra))
        try:
            return tokenizer.clean(source_text(listed, settings) or "", utterance_language(listed, settings))
        except Fault as fault:
            raise SpeechpackError(f"{bundle.name}: {stored.id!r}: {fault.detail}") from None

    return Texts.of(map(clean, range(len(bundle))))
