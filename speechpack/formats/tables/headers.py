"""What the name of a column, or a key in JSON, says about its role."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

_NAMES = {  # in order of preference
    "audio": "file_name filename audio_filepath audio_filename audio_file audio_path wav_filename wav_path "
    "wav_file file_path filepath path audio wav file clip recording basename",
    "id": "id utt_id utterance_id uttid utt key name audio_id file_id clip_id",
    "text": "normalized_text normalised_text text_normalized normalized_transcription normalized normalised "
    "text transcription transcript sentence prompt words wrd utterance content caption text_tn target",
    "raw": "raw_text text_raw original_text text_original raw_transcript raw_transcription raw original "
    "text transcription transcript sentence",
    "text_file": "text_filepath text_path text_file txt_path txt_file transcript_filepath transcript_path "
    "transcript_file transcription_path transcription_file",
    "speaker": "speaker speaker_id speaker_name client_id spk spk_id spkid spkr",
    "split": "split",
}
_KNOWN = {name for names in _NAMES.values() for name in names.split()}
_UNITS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis milliseconds",
    "samples": "sample samples",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_TIME_NAMES = {
    "start": "start begin beg from onset tmin xmin offset inicio inizio debut anfang",
    "end": "end stop to finish until tmax xmax ende fin fim",
    "duration": "duration dur seconds",
}
_TIME_NAME = re.compile(
    r"(?:(?:segment|seg|utt|utterance|audio|clip|time|timestamp|t)_)?([a-z]+?)(?:_?(?:time|timestamp|at))?"
    rf"(?:_hh)?(?:_mm)?(?:_ss)?(?:_(?:in_)?({'|'.join(_UNIT_OF)}))?"
)
_LENGTH_OF_AUDIO = re.compile(rf"^(audio|wav|clip)_len(gth)?|^len(gth)?(?=_({'|'.join(_UNIT_OF)})$)")
_DESCRIPTION = re.compile(
    r"(.*_)?(author|annotator|licen[cs]e|accent|dialect|gender|sex|age|emotion|style|class|category|genre|title|url"
    r"|notes?|comments?|date|country|device|language|lang|locale|len|length|size|count|votes|[cw]er|mos|snr|scores?"
    r"|conf|confidence|prob|loss|pitch|f0|energy|rms|rate|ratio|min|max|mean|std)"
)
_REFERENCE = re.compile(r"(^|_)(ref|reference|prompt|context|enroll?|enroll?ment)(_|$)")
_SAMPLE_COUNTS = ("num_samples", "n_samples")


def plain_name(name: str) -> str:
    """
    >>> plain_name("startTime (ms)")
    'start_time_ms'
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def names_text(names: Iterable[str]) -> bool:
    """Whether one of these names is that of a transcript."""
    known = {name for role in ("text", "raw", "text_file") for name in _NAMES[role].split()}
    return any(plain_name(name) in known for name in names)


def describes(name: str) -> bool:
    """Whether a name is that of a fact about a clip, such as a score, and so of no text, speaker or time."""
    return bool(_DESCRIPTION.fullmatch(plain_name(name)))


def is_reference(name: str) -> bool:
    """Whether a column is about another clip than the row's own, as a voice-cloning model's prompt is."""
    return bool(_REFERENCE.search(plain_name(name)))


def unit_of(name: str | None) -> str | None:
    """The unit of time that a column's name states.

    >>> unit_of("start_ms"), unit_of("num_samples"), unit_of("stop"), unit_of("Begin Time - ss.msec")
    ('ms', 'samples', None, 's')
    """
    words = plain_name(name or "").split("_")
    return "s" if "ss" in words else _UNIT_OF.get(words[-1])


def looks_like_header(cells: Sequence[str], asked: Collection[object] = ()) -> bool:
    """Whether a row is a header. It needs one known column name, or two if its first cell has a digit, as ids do."""
    known = sum(plain_name(cell) in _KNOWN or (cell.strip() in asked and not cell.strip().isdigit()) for cell in cells)
    needed = 2 if re.search(r"\d", cells[0]) else 1
    return known >= needed


def by_names(names: Sequence[str], known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Add the roles that the columns' names give to the ``known`` ones."""
    known = known or {}
    roles = dict(known)
    plain = {plain_name(name): name for name in reversed(names)}
    if audio := next((name for name in names if name.endswith("_file_name") and not is_reference(name)), None):
        roles.setdefault("audio", audio)
    for role, words in _NAMES.items():
        free = (plain[word] for word in words.split() if word in plain and plain[word] not in roles.values())
        if role not in roles and (name := next(free, None)) and not (role == "raw" and "text" in known):
            roles[role] = name
    if "audio" in roles and "id" not in known and plain_name(roles.get("id", "")) == "name":
        del roles["id"]  # beside a file, it is more likely a person's
    if "raw" in roles and "text" not in roles:
        roles["text"] = roles.pop("raw")
    return roles | _time_roles(name for name in names if name not in roles.values())


def _time_roles(names: Iterable[str]) -> dict[str, str]:
    stems: dict[str, str] = {}
    for name in names:
        if plain_name(name) in _SAMPLE_COUNTS:
            stems.setdefault("samples", name)
        elif match := _TIME_NAME.fullmatch(_LENGTH_OF_AUDIO.sub("duration", plain_name(name))):
            stems.setdefault(match[1], name)
    roles = {}
    for role, words in _TIME_NAMES.items():
        if stem := next((word for word in words.split() if word in stems), None):
            roles[role] = stems[stem]
    if "onset" in stems and "offset" in stems:
        roles["end"] = stems["offset"]
    if "samples" in stems:
        roles.setdefault("duration", stems["samples"])
    return roles


def header_names(cells: list[str]) -> list[str]:
    """A column whose heading is empty or repeated is named by its number."""
    names: list[str] = []
    for number, cell in enumerate(map(str.strip, cells), start=1):
        names.append(cell if cell not in ("", *names) else f"column_{number}")
    return names
