"""Assigns roles to a list's columns: from their names, from the user's options, or from their values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from speechpack.core.errors import CorpusError, UsageError, hint
from speechpack.corpus.files import Corpus, ListOptions, split_named
from speechpack.corpus.record import AudioName, ListedUtterance, extra, malformed
from speechpack.storage.tree import clean_path, dirname, without_audio_suffix
from speechpack.text.numbers import english_numbers

_NAMES = {  # in order of preference
    "audio": "file_name filename audio_filepath audio_filename audio_file audio_path wav_filename wav_path "
    "wav_file file_path filepath path audio wav file clip recording",
    "id": "id utt_id utterance_id uttid utt key name audio_id file_id clip_id",
    "text": "normalized_text normalised_text text_normalized normalized_transcription normalized normalised "
    "text transcription transcript sentence prompt words utterance content caption",
    "raw": "raw_text original_text text_original raw_transcript raw_transcription raw original text transcription "
    "transcript sentence",
    "speaker": "speaker speaker_id speaker_name client_id spk spk_id spkid",
    "split": "split",
}
_KNOWN = {name for names in _NAMES.values() for name in names.split()}


class Columns(NamedTuple):
    """The name of the column that has each role."""

    audio: str
    id: str | None = None
    text: str | None = None
    raw: str | None = None
    speaker: str | None = None
    split: str | None = None

    def listed(self, row: Mapping[str, Any], folder: str, line: int) -> ListedUtterance:
        """One row as an utterance. The columns without a role become its extras."""
        values = [row.get(name) if name else None for name in self]
        if any(isinstance(value, list | dict | bytes) for value in values):
            return malformed(line, "a value that should be text is a list or an object; fix it")
        audio, id, text, raw, speaker, split = ("" if value is None else str(value).strip() for value in values)
        if not audio:
            return malformed(line, "the id or audio file is missing; add it")
        return ListedUtterance(
            without_audio_suffix(clean_path(id)),
            AudioName(audio, folder),
            (text or raw) if self.text else None,
            raw if raw and text and raw != text else None,
            speaker or None,
            split or None,
            extra=extra({name: value for name, value in row.items() if name not in self}),
            line=line,
        )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def looks_like_header(cells: Sequence[str], options: ListOptions) -> bool:
    """Whether a row is a header. It needs one known column name, or two if its first cell has a digit, as ids do."""
    asked = {options.id_column, options.text_column, options.speaker_column}
    known = sum(_plain(cell) in _KNOWN or (cell.strip() in asked and not cell.strip().isdigit()) for cell in cells)
    needed = 2 if re.search(r"\d", cells[0]) else 1
    return known >= needed


def chosen(names: Sequence[str], options: ListOptions, where: str) -> dict[str, str]:
    """The columns that the user chose, by name or by number from 1."""
    roles = {}
    for role in ("id", "text", "speaker"):
        if (choice := getattr(options, f"{role}_column")) is None:
            continue
        by_number = {str(number): name for number, name in enumerate(names, start=1)}
        name = str(choice) if str(choice) in names else by_number.get(str(choice))
        if name is None:
            advice = f"it has {len(names)}" if str(choice).isdigit() else hint(choice, names)
            raise UsageError(f"--{role}-column: {where} has no column {choice!r}; {advice}")
        roles[role] = name
    return roles


def by_names(names: Sequence[str], options: ListOptions, where: str, hits: Mapping[str, int] | None = None) -> Columns:
    """Assign roles from column names.

    ``hits`` counts the audio files that each column names. It is used only where the header is not enough.
    """
    roles = chosen(names, options, where)
    plain = {_plain(name): name for name in reversed(names)}
    if audio := next((name for name in names if name.endswith("_file_name")), None):
        roles["audio"] = audio
    for role, known in _NAMES.items():
        free = (plain[n] for n in known.split() if n in plain and plain[n] not in roles.values())
        if role not in roles and (name := next(free, None)) and (role != "raw" or options.text_column is None):
            roles[role] = name
    if "audio" in roles and options.id_column is None and _plain(roles.get("id", "")) == "name":
        del roles["id"]  # next to an audio column, "name" is more likely a person's name
    if hits and any(hits.values()) and not hits.get(roles.get("audio", "")):
        roles["audio"] = roles["id"] if hits.get(roles.get("id", "")) else max(hits, key=hits.__getitem__)
    if "audio" not in roles and "id" not in roles:
        raise CorpusError(f"{where}: no column names the audio ({', '.join(names)}); choose one with --id-column")
    if "audio" not in roles or roles["audio"] == roles.get("id"):
        roles["audio"] = roles.pop("id")
    if "raw" in roles and "text" not in roles:
        roles["text"] = roles.pop("raw")
    return Columns(**roles)


def _is_name_like(values: Sequence[str]) -> bool:
    """Whether a column looks like speakers: short values without a sentence's ending, or few distinct ones."""
    if not all(len(value) <= 128 and len(value.split()) <= 4 for value in values) or not any(values):
        return False
    if any(re.search(r"[!?。]$|[a-z]{2}\.$|^\d+[.,]\d+$", value) for value in values):
        return False
    is_word = all(" " not in value and unicodedata.east_asian_width(value[:1] or "a") != "W" for value in values)
    return is_word or all(map(str.istitle, values)) or 2 * len(set(values)) <= len(values)


def _are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether one column is a normalised form of the other."""

    def alike(raw: str, text: str) -> bool:
        return not text or SequenceMatcher(None, raw, text).ratio() > 0.6 or english_numbers(raw) == text

    pairs = [(a[:200].casefold(), b[:200].casefold()) for a, b in zip(first[:50], second, strict=False)]
    return 2 * sum(alike(*pair) for pair in pairs) >= len(pairs)


def by_values(table: Mapping[str, Sequence[str]], known: dict[str, str], *, is_piped: bool) -> Columns | None:
    """Assign roles to the columns that are not in ``known``. Returns None if their values are ambiguous."""
    rest = [name for name in table if name not in known.values() and any(table[name])]
    if "text" in known or not rest:
        empty = next((name for name in table if name not in known.values()), None)
        return Columns(**known)._replace(text=known.get("text", empty))
    if len(rest) == 2 and _are_alike(table[rest[0]], table[rest[1]]):
        return Columns(**known, raw=rest[0], text=rest[1])
    names = [name for name in rest if _is_name_like(table[name])]
    texts = [name for name in rest if name not in names and not all(re.fullmatch(r"[\d.,]*", v) for v in table[name])]
    if not texts:  # single words: the text is the column that varies most
        variety = {name: len(set(table[name])) for name in rest}
        words = [name for name in rest if not all(map(str.isdigit, table[name]))] or rest
        texts = [max(words, key=variety.__getitem__)]
        if any(2 * variety[name] > variety[texts[0]] for name in words if name not in texts):
            return None
    if len(texts) > 2 or (len(texts) == 2 and not is_piped and not _are_alike(table[texts[0]], table[texts[1]])):
        return None
    order = list(table)
    speakers = (name for name in names if name not in texts and order.index(name) > order.index(known["audio"]))
    speaker, raw = known.get("speaker") or next(speakers, None), texts[0] if len(texts) == 2 else None
    return Columns(**known)._replace(speaker=speaker, raw=raw, text=texts[-1])


def read_objects(
    corpus: Corpus,
    path: str,
    rows: Iterable[tuple[int, dict[str, Any] | ListedUtterance]],
    hidden: Collection[str] = (),
) -> Iterator[tuple[ListedUtterance, dict[str, Any]]]:
    """Read rows whose keys name their columns. Yields (utterance, row); the utterance omits ``hidden`` keys."""
    where, folder = corpus.name(path), dirname(path)
    split, known = split_named(where), {}
    for line, row in rows:
        if isinstance(row, ListedUtterance):
            yield row, {}
            continue
        values = {key: value for key, value in row.items() if key not in hidden}
        try:
            if (keys := tuple(values)) not in known:
                known[keys] = by_names(keys, corpus.options, where)
            utterance = known[keys].listed(values, folder, line)
        except (CorpusError, UsageError) as error:
            if not known and isinstance(error, UsageError):
                raise
            utterance = malformed(line, str(error).removeprefix(f"{where}: "))
        utterance.split = utterance.split or split
        yield utterance, row
