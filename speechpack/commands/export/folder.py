"""What every exporter gets: a bundle with its sound and texts, a folder to fill, and names that are safe to write."""

import hashlib
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from msgspec.structs import replace

from speechpack.bundle.reader import BundleReader
from speechpack.commands.export.sound import ExportedSound
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import Fault, SpeechpackError, option
from speechpack.core.ledger import Entry
from speechpack.corpus.record import extra
from speechpack.formats.kaldi import key_for
from speechpack.recipe.loader import resolve
from speechpack.streams.kinds.text import source_text, utterance_language
from speechpack.text.settings import Text
from speechpack.text.tokenizer import Tokenizer


def cleaned_transcripts(bundle: BundleReader) -> Texts:
    """The text that the first text stream was made from. Its units play no part, so it is never phonemes."""
    by_recipe = groupby(range(len(bundle)), bundle.recipe_at)
    return Texts.of(text for recipe, run in by_recipe for text in _cleaned(bundle, recipe, run))


def _cleaned(bundle: BundleReader, recipe: dict[str, Any] | None, indices: Iterable[int]) -> Iterator[str]:
    streams = resolve(recipe).streams.values() if recipe else ()
    settings = next((stream for stream in streams if isinstance(stream, Text)), None)
    if settings is None:
        raise SpeechpackError(f"{option('clean_text')} needs a recipe with a text stream, and {bundle.name} has none")
    tokenizer = Tokenizer(replace(settings, units="characters"))
    for stored in map(bundle.__getitem__, indices):
        others = extra(stored.extra)
        try:
            text = source_text(stored.transcript, stored.raw_transcript, others, settings)
            yield tokenizer.clean(text or "", utterance_language(others, settings))
        except Fault as fault:
            raise SpeechpackError(f"{bundle.name}: {stored.id!r}: {fault.detail}") from None


_MAX_NAME = 180
_DEVICES = r"con|prn|aux|nul|(com|lpt)[0-9¹²³]"  # Windows allows no file of these names, whatever its suffix
_RESERVED = re.compile(f"{_DEVICES}|__.*__", re.IGNORECASE)  # the last by WebDataset
_UNSAFE = re.compile(rf"^[.-]|~|^(?=({_DEVICES})(\.|$)).", re.IGNORECASE)


def file_keys(ids: Iterable[str]) -> list[str]:
    """One plain file name for each id. No name escapes its folder, and no two collide, even ignoring case.

    >>> file_keys(["a7", "../a 7", "A7", "nul.1"])
    ['a7', '%2E.%2Fa%207', 'A7~724f7bdf7e74', '%6Eul.1']
    """
    keys, taken = [], set()
    for id in ids:
        key = _UNSAFE.sub(lambda match: f"%{ord(match[0]):X}", quote(id, safe="+,=@"))
        if not key or len(key) > _MAX_NAME or key.lower() in taken:
            key = f"{key[:_MAX_NAME]}~{_short_hash(id)}"
        keys.append(key)
        taken.add(key.lower())
    return keys


def plain_keys(ids: Sequence[str]) -> list[str]:
    """Like ``file_keys``, but as plain as is safe in any file system and list. No name holds a dot or a space.

    >>> plain_keys(["wavs/agent-pass", "ann/1", "bob/1", "día 2.5", "a b", "a.b"])
    ['agent-pass', 'ann_1', 'bob_1', 'día_2_5', 'a_b-c8687a08aa5d', 'a_b-2e7336dc8eba']
    """

    def plain(text: str) -> str:
        kept = "".join(c if c in "+-" or unicodedata.category(c)[0] in "LMN" else "_" for c in text)
        kept = kept.encode()[:_MAX_NAME].decode(errors="ignore").lstrip("-")
        return f"_{kept}" if not kept or _RESERVED.fullmatch(kept) else kept

    def repeated(keys: Iterable[str]) -> set[str]:
        return {key for key, count in Counter(map(str.casefold, keys)).items() if count > 1}

    keys = [plain(id.rpartition("/")[2]) for id in ids]
    taken = repeated(keys)
    keys = [plain(id) if key.casefold() in taken else key for id, key in zip(ids, keys, strict=True)]
    taken = repeated(keys)
    return [
        f"{key}-{_short_hash(id)}" if key.casefold() in taken and key != id.casefold() else key
        for id, key in zip(ids, keys, strict=True)
    ]


def _short_hash(id: str) -> str:
    return hashlib.sha256(id.encode()).hexdigest()[:12]


def one_line(text: str | None) -> str:
    return re.sub(r"[\r\n\v\f\x85\u2028\u2029]+", " ", text or "")


@dataclass
class ExportFolder:
    """The folder that an export writes, with a record of what was written."""

    bundle: BundleReader
    streams: list[str]
    """The streams that the user chose, or else all streams with the main one first."""
    is_chosen: bool
    folder: Path
    final_folder: Path
    """Where the files will be once they are published."""
    keys: list[str]
    """What each utterance is called there."""
    transcripts: Texts | None
    sound: ExportedSound
    splits: list[str]
    """Each utterance's part, or else the corpus's own split, or else an empty string."""
    files: dict[str, str] = field(default_factory=dict)
    """The file or folder of each stream that was written."""
    speakers: dict[str, str] = field(default_factory=dict)
    """The speaker that each written name stands for."""
    notes: list[str] = field(default_factory=list)
    warnings: list[Entry] = field(default_factory=list)
    remembered: dict[str, Any] = field(default_factory=dict)
    """More for the manifest."""
    part_folders: dict[str, str] = field(default_factory=dict)
    """For a format that gives each part a folder, the split that each holds."""
    usage: list[str] = field(default_factory=list)
    """What to tell the trainer."""

    def read(self, name: str, index: int) -> Array:
        blocks = list(self.bundle.checked_blocks(name, index))
        return np.concatenate(blocks) if blocks else self.bundle.read(name, index)

    def write_array(self, folder: str, name: str, rows: Array) -> None:
        """Write a .npy file. numpy does not notice when its own last write to a file fails, so Python writes it."""
        np.save(data := io.BytesIO(), rows)
        (self.folder / folder / name).write_bytes(data.getbuffer())

    def write_lines(self, name: str, lines: Iterable[str]) -> None:
        with (self.folder / name).open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)

    def write_table(self, name: str, values: Iterable[str]) -> None:
        """A Kaldi-style table of keys and values, sorted as in the C locale."""
        self.write_lines(
            name, (f"{key} {value}".rstrip() for key, value in sorted(zip(self.keys, values, strict=True)))
        )

    def write_transcripts(self, name: str) -> None:
        if self.transcripts is not None:
            self.write_table(name, map(one_line, self.transcripts))

    def write_speaker_tables(self, speakers: list[str]) -> None:
        self.write_table("utt2spk", speakers)
        by_speaker = defaultdict(list)
        for key, speaker in sorted(zip(self.keys, speakers, strict=True)):
            by_speaker[speaker].append(key)
        self.write_lines("spk2utt", (" ".join([speaker, *keys]) for speaker, keys in sorted(by_speaker.items())))

    def speaker_keys(self) -> list[str]:
        """Each utterance's speaker without whitespace, or an empty string."""
        names = list(self.bundle.texts("speaker") or [""] * len(self.bundle))
        keys = {name: key_for(name).replace("|", "%7C") for name in set(names)}
        self.speakers = {key: name for name, key in sorted(keys.items()) if name}
        return [keys[name] for name in names]

    def text(self, index: int) -> str:
        return self.transcripts[index] if self.transcripts else ""

    def text_on_one_line(self, index: int) -> str:
        text = one_line(self.text(index))
        if text != self.text(index):
            self.warnings.append(Entry(self.bundle.ids[index], "changed_text", "its line breaks are written as spaces"))
        return text

    def pipe_free_text(self, index: int) -> str:
        text, note = self.text_on_one_line(index), "`|` separates this format's columns, so it is written as a space"
        if "|" in text:
            self.warnings.append(Entry(self.bundle.ids[index], "changed_text", note))
            self.notes += [] if note in self.notes else [note]
        return text.replace("|", " ")
