"""M-AILABS: an LJSpeech folder for each book, under ``by_book/<gender>/<speaker>`` or ``by_book/mix``."""

import re
from collections.abc import Iterator

from speechpack.corpus.files import Corpus
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance, extra

_BOOK = (
    r"(?:(?P<language>[^/]+)/)?by_book/(?:mix|(?P<gender>female|male)/(?P<speaker>[^/]+))/(?P<book>[^/]+)/metadata\.csv"
)


def find(corpus: Corpus) -> list[str]:
    return corpus.named(_BOOK)


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    match = re.search(_BOOK, path, re.IGNORECASE)
    facts = match.groupdict() if match else {}
    speaker = facts.pop("speaker", None)
    if not re.fullmatch(r"[a-z]{2}_[A-Z]{2}", facts.get("language") or ""):
        facts.pop("language", None)
    for utterance in read_table(corpus, path):
        utterance.speaker, utterance.split, utterance.extra = speaker, None, extra(facts)
        yield utterance
