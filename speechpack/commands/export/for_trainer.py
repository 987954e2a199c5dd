"""Writes a corpus as a trainer's record says, without the clips that the trainer cannot take."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.selection import extras_of
from speechpack.commands.export.folder import ExportFolder, one_line, plain_keys
from speechpack.commands.export.sound import ExportedSound
from speechpack.commands.export.speakers import numbered_speakers, speaker_names
from speechpack.commands.export.speech import require_text, start_lists, trained_on, write_wavs
from speechpack.commands.export.trainers import Trainer, Written
from speechpack.core.arrays import Array
from speechpack.core.columns import Texts
from speechpack.core.errors import Fault, SpeechpackError, UsageError, attempt, option, some
from speechpack.core.ledger import Entry
from speechpack.core.split_names import split_called
from speechpack.formats.kaldi import key_for
from speechpack.recipe.loader import resolve
from speechpack.streams.kinds.text import language_among
from speechpack.text.languages import code_and_region, language_tag
from speechpack.text.phonemes import find_voice, ipa
from speechpack.text.settings import COLUMN, DEFAULT_LANGUAGE, Text

_MARK = re.compile(r" *([;:,.!?¡¿—…\"«»“”]) *")


class ForTrainer:
    """``select`` comes first, and ``write`` then takes the folder of what it kept."""

    def __init__(self, trainer: Trainer, format: str, language: str | None) -> None:
        if language and not language_tag(language):
            raise UsageError(f"{option('language')}: {language!r} is not known; give a code such as `de` or `pt-BR`")
        self._trainer, self._format, self._given_language = trainer, format, language
        self.skipped: list[Entry] = []
        self.warnings: list[Entry] = []
        self._languages: dict[str, str] = {}
        self._ipa: dict[str, str] = {}
        self._speakers = 1

    def select(self, bundle: BundleReader, texts: Texts | None, sound: ExportedSound) -> Array:
        """The positions of the clips that the trainer can take."""
        trainer, kept, rate, durations = self._trainer, [], sound.rate, bundle.durations
        require_text(bundle, texts, self._format)
        listed = self._listed_languages(bundle)
        if (trainer.languages or trainer.takes_ipa) and not any(listed):
            what = f"{trainer.title} needs a language, and neither the recipe nor the corpus names one"
            raise UsageError(f"{what}; give it, as in {option('language', 'en-us')}")
        for index, (id, text) in enumerate(zip(bundle.ids, texts or (), strict=True)):
            seconds = None if durations is None else float(durations[index])
            if isinstance(fault := attempt(self._take, id, text, listed[index], seconds, rate), Fault):
                self.skipped.append(Entry(id, fault.reason, fault.detail))
            else:
                kept.append(index)
        if not kept:
            id, _, detail = self.skipped[0]
            raise SpeechpackError(f"{trainer.title} can take none of the {len(bundle)} clips; of {id!r}, {detail}")
        return np.array(kept)

    def _listed_languages(self, bundle: BundleReader) -> list[str]:
        """An utterance's own comes first."""
        streams = resolve(bundle.recipe).streams.values() if bundle.recipe else ()
        named = (own for own in streams if isinstance(own, Text) and own.language != COLUMN)
        of_recipe = next((own.language for own in named if own.uses_language or own.language != DEFAULT_LANGUAGE), "")
        given = self._given_language or of_recipe
        listed = [language_among(extra) or given for extra in extras_of(bundle)]
        # The one that is given may name the dialect.
        is_alike = {own: code_and_region(own)[0] == code_and_region(given)[0] for own in set(listed)}
        return [given if is_alike[own] else own for own in listed]

    def _take(self, id: str, text: str, language: str, seconds: float | None, rate: int) -> None:
        trainer = self._trainer
        least_s = max(trainer.least_s, trainer.least_samples / rate)
        if seconds is not None and seconds < least_s:
            raise Fault("too_short", f"it lasts {seconds:.3f} s, and {trainer.title} needs {least_s:.3g} s")
        if seconds is not None and seconds > trainer.most_s:
            what = f"it lasts {seconds:.1f} s, and {trainer.title} takes up to {trainer.most_s:g} s"
            raise Fault("too_long", f"{what}; `speechpack segment` cuts long recordings")
        if not any(map(str.isalnum, text)):
            raise Fault("empty_transcript", "it has no words; write its transcript")
        tag = language_tag(language)
        if trainer.languages and code_and_region(language)[0] not in trainer.languages:
            known = some(sorted(set(trainer.languages.values())))
            raise Fault("unknown_language", f"its language is {language[:40]!r}, and {trainer.title} has {known}")
        if trainer.takes_ipa:
            if not tag or not find_voice(tag):
                raise Fault("unknown_language", f"espeak-ng has no voice for its language {language[:40]!r}")
            # StyleTTS 2 was trained with each mark as a word of its own, and has no brackets.
            said = re.sub(r"[()\[\]{}]", "", ipa(one_line(text).replace("|", " "), tag))
            text = self._ipa[id] = " ".join(_MARK.sub(r" \1 ", said).split())
        if trainer.most_characters and len(text) > trainer.most_characters:
            what = f"it has {len(text)} symbols, and {trainer.title} takes up to {trainer.most_characters}"
            raise Fault("too_long", f"{what}; `speechpack segment` cuts long recordings")
        self._languages[id] = tag or language
        if seconds is not None and seconds < trainer.passes_over_s:
            what = f"it lasts {seconds:.2f} s, and {trainer.title} does not use clips under {trainer.passes_over_s:g} s"
            self.warnings.append(Entry(id, "passed_over", what))

    def write(self, target: ExportFolder) -> None:
        trainer = self._trainer
        unusable = r"\s" if not trainer.columns else r"[\r\n]" if trainer.is_csv else r"[\r\n|]"
        if "{folder}" in trainer.audio and (sign := re.search(unusable, str(target.final_folder))):
            what = f"{trainer.title} cannot read a path that has {sign[0]!r}, as {target.final_folder} does"
            raise UsageError(f"{what}; export to another folder")
        if trainer.columns:
            self._write_lists(target)
        else:
            _write_kaldi_folder(target)

    def _write_lists(self, target: ExportFolder) -> None:
        trainer, ids = self._trainer, target.bundle.ids
        lists = start_lists(target, *trainer.lists)
        write_wavs(target)
        names = speaker_names(target) if "speaker" in trainer.columns else [""] * len(ids)
        if trainer.speakers == "numbers" and len(set(names)) > 1:
            labels = {name: str(number) for name, number in numbered_speakers(target, names).items()}
            self._speakers = 1 + max(map(int, labels.values()))
        else:
            labels = {name: "0" if trainer.speakers == "numbers" else self._label(name) for name in set(names)}
            self._speakers = len({names[index] for index in lists.get(trainer.lists[0], ())})
        target.speakers = {labels[name]: name for name in sorted(set(names)) if name}
        is_lone = trainer.omits_lone_speaker and len(set(names)) == 1
        columns = [column for column in trainer.columns if column != "speaker" or not is_lone]
        target.remembered["rows"] = {"columns": columns, "is_csv": trainer.is_csv, "has_header": bool(trainer.header)}
        if trainer.takes_ipa:
            target.remembered["text_of"] = {target.keys[n]: [self._ipa[id], target.text(n)] for n, id in enumerate(ids)}
        as_written = target.text_on_one_line if trainer.is_csv else target.pipe_free_text
        texts = [self._ipa.get(id) or as_written(index) for index, id in enumerate(ids)]
        target.notes += self._of_unsure_symbols(texts)

        def row(index: int) -> list[str]:
            cells = {
                "audio": trainer.audio.format(folder=target.final_folder, key=target.keys[index]),
                "text": texts[index],
                "speaker": labels[names[index]],
                "language": (trainer.languages or {}).get(code_and_region(self._languages[ids[index]])[0], ""),
            }
            return [cells[column] for column in columns]

        for name, indices in lists.items():
            rows = [*filter(None, [trainer.header]), *map(row, indices)]
            target.write_lines(name, map(_as_csv if trainer.is_csv else "|".join, rows))

    def _label(self, speaker: str) -> str:
        """Different speakers keep different ones."""
        unusable = r"%|^\s|\s$|[\x00-\x1f\x85\u2028\u2029]" + ("" if self._trainer.is_csv else r"|\|")
        return re.sub(unusable, lambda match: f"%{ord(match[0]):02X}", speaker)

    def _of_unsure_symbols(self, texts: Iterable[str]) -> Iterator[str]:
        pattern = self._trainer.sure_symbols
        if pattern and (others := sorted(own for own in set().union(*texts) if not re.fullmatch(pattern, own))):
            what = f"{self._trainer.title} loses the symbols that its table lacks"
            yield f"{what}; check that your model's table has {some(map(repr, others), 40)}"

    def usage(self, target: ExportFolder, manifest: Mapping[str, Any]) -> list[str]:
        """The trainer's own command or settings. It is empty if no part is for training."""
        trainer, folder, trained = self._trainer, str(target.final_folder), trained_on(target)
        places = {f"{folder}/{name}": split for name, split in manifest.get("lists", {}).items()}
        if not trainer.columns:
            places = {f"{folder}/{name}": split for name, split in target.part_folders.items()} or {
                folder: target.splits[0]
            }
            train = next((place for place, split in places.items() if split in trained), None)
        else:
            train = f"{folder}/{trainer.lists[0]}" if trainer.lists[0] in manifest["lists"] else None
        if train is None:
            return []
        dev = next((place for place, split in places.items() if split_called(split or "") == "dev"), None)
        if trainer.needs_dev and not dev:
            target.notes.append(f"{trainer.title} also needs a part to validate on; `speechpack split --dev` makes one")
        languages = set(self._languages.values())
        language = min(languages) or None if len(languages) == 1 else None
        digest = xxhash.xxh3_64_hexdigest(repr(manifest["digests"]).encode())[:8]
        (name,) = plain_keys([target.final_folder.name])
        lines = list(
            trainer.usage(Written(folder, name, train, dev, target.sound.rate, self._speakers, language, digest))
        )
        if language is None and any(" LANGUAGE " in line for line in lines):
            advice = f"write espeak-ng's voice in place of LANGUAGE, or give {option('language')}"
            if len(known := sorted(filter(None, languages))) > 1:
                what = f"{trainer.title} reads one language, and these clips have {some(known)}"
                advice = f"{what}; choose one with {option('where')}"
            target.notes.append(advice)
        return lines


def _as_csv(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO(), delimiter="|", lineterminator="").writerow(cells)
    return line.getvalue()


def _write_kaldi_folder(target: ExportFolder) -> None:
    target.keys = plain_keys(target.bundle.ids)
    target.files[target.bundle.own_waveform or "audio"] = "wavs"
    write_wavs(target)
    names = speaker_names(target)
    target.speakers = {key_for(name): name for name in sorted(set(names))}
    target.write_table("wav.scp", (f"{target.final_folder}/wavs/{key}.wav" for key in target.keys))
    target.write_table("text", map(target.text_on_one_line, range(len(names))))
    target.write_speaker_tables(list(map(key_for, names)))
    speakers = zip(target.keys, target.bundle.texts("speaker") or (), strict=False)
    target.remembered |= {
        "lists": {"text": target.splits[0] or None},
        "rows": {"columns": ["audio", "text"], "separator": " "},
        "speaker_of": {key: speaker for key, speaker in speakers if speaker},
    }
