"""What programs write into transcripts, and nobody said: tags, control tokens and a diariser's marks."""

import re

_PUNCTUATION = {"<COMMA>": ",", "<PERIOD>": ".", "<QUESTIONMARK>": "?", "<EXCLAMATIONPOINT>": "!"}
PUNCTUATION_TAG = re.compile(rf" ?({'|'.join(_PUNCTUATION)})")
_NOT_SPEECH = {"<SIL>", "<MUSIC>", "<NOISE>", "<OTHER>"}
_LABEL = r"(?:speaker|spk)[ _-]?"
_CLOCK = r"[\[(]?(?:\d+:){1,2}\d\d[\])]?"
TURN = re.compile(
    rf"(?i:(?:\[|(?<![^\W\d_] )\()({_LABEL}(?:\d+|[a-z?]|turn))[\])]:?)|\[(S\d\d?)\]:?|^(S\d\d?):|^\[(UNKNOWN|None)\]:?"
    rf"|\b(SPEAKER_\d+):|^(SPEAKER_\d+)\b ?[|-]?"
    rf"|(?i:^({_LABEL}\d+|speaker[ _][a-z])(?::| [-|] |\s+{_CLOCK}:?)|<\|?((?:speaker|spk)[:_ ]?\d+)\|?>)"
)
CONTROL_TOKEN = re.compile(r"<\|[\w.]{1,24}\|>|\[(?:BLANK_AUDIO|_[A-Z]+_\d*)\]")


def without_tags(text: str) -> str:
    """
    >>> without_tags("SO <NOISE> WHAT <QUESTIONMARK>")
    'SO WHAT?'
    """
    words = " ".join(word for word in text.split() if word not in _NOT_SPEECH)
    return PUNCTUATION_TAG.sub(lambda match: _PUNCTUATION[match[1]], words)


def without_turns(text: str) -> str:
    """
    >>> without_turns("[SPEAKER_00]: Yes. (speaker 1) No.")
    'Yes. No.'
    """
    return " ".join(TURN.sub(" ", text).split())


def turns_in(text: str) -> list[str]:
    """A diariser's labels, each once."""
    lower = text.lower()
    turns = TURN.findall(text) if "speaker" in lower or "spk" in lower or "[" in text or ":" in text[:4] else []
    return list(dict.fromkeys("".join(groups).replace(":", "_") for groups in turns))
