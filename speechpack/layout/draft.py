"""What follows a refusal: the corpus's shape, and a layout file for its owner to edit. Nothing is read by it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from speechpack.audio.names import AUDIO_SUFFIXES, audio_stem, is_audio_name, is_file_name, without_audio_suffix
from speechpack.core.errors import SpeechpackError, some
from speechpack.core.split_names import KIND_FOLDER, split_called
from speechpack.formats.json_files import as_field, json_items, leaves
from speechpack.formats.tables.cells import CELLS, TableFile, best_separator
from speechpack.formats.tables.headers import by_names, describes, looks_like_header
from speechpack.formats.tables.workbook import is_workbook
from speechpack.formats.timed.cue import Cue
from speechpack.formats.timed.files import CUE_READERS
from speechpack.formats.timed.times import EVIDENT_TIME, is_time
from speechpack.layout.language import LAYOUT_FILE
from speechpack.layout.paths import unpacked
from speechpack.storage.paths import basename, dirname, nfc
from speechpack.storage.textfiles import TextFile, is_plain_text

_MOST_SHAPES, _MOST_TRIED = 16, 6
_MANY_FILES = 4
_MOST_DEPTH = 4
_OTHER_ROLES = ("speaker", "split", "start", "end")
_NO_TRANSCRIPT = re.compile(r"transl|gloss|phon|align|\.(textgrid|phn|x?html?)$", re.IGNORECASE)
_TRANSCRIPT = re.compile(r"transcri|prompt|metadata|text|txt/|sentence", re.IGNORECASE)


def draft_lines(
    audio: Sequence[str],
    others: Sequence[str],
    blamed: str,
    table_at: Callable[[str], TableFile],
    fits: Callable[[str], bool],
) -> list[str]:
    """Of a corpus with these relative paths. ``blamed`` is the file that the refusal is about, if any.

    The draft is the likeliest one that ``fits``, given its text.
    """
    shape_of = _Shapes(audio, others)
    recordings, texts = shape_of.groups(audio), shape_of.groups(others)
    tables = {shape: table_at(paths[0]) for shape, paths in islice(texts.items(), 10 * _MOST_SHAPES)}
    samples = {shape: sample for shape, table in tables.items() if (sample := _first_row(table))}

    def promise_of_text(shape: str) -> tuple[object, ...]:
        words = " ".join(
            word for word in re.split(r"[\s'|,;]+|\\t", samples[shape]) if not is_file_name(word) and "/" not in word
        )
        has_words = bool(re.search(r"[^\W\d_]{2}", words))
        is_named = bool(_TRANSCRIPT.search(shape))
        names_audio = "{id}" in shape or any(map(tables[shape].is_key, re.split(r"[\s'|,;]+|\\t", samples[shape])))
        return (
            has_words,
            not _NO_TRANSCRIPT.search(shape),
            is_named,
            names_audio,
            blamed in texts[shape],
            len(texts[shape]),
        )

    def promise_of_audio(shape: str) -> tuple[object, ...]:
        format = AUDIO_SUFFIXES.index(recordings[shape][0].rpartition(".")[2].lower())
        return len(recordings[shape]), "{split}" in shape, -format

    lists = sorted(samples, key=promise_of_text, reverse=True)[:_MOST_SHAPES]
    patterns = sorted(recordings, key=promise_of_audio, reverse=True)[: _MOST_SHAPES // 2]
    entries = [[f"files: {_quoted(shape)}", *_keys(tables[shape], "{id}" in shape)] for shape in lists[:_MOST_TRIED]]
    drafts = [_draft(pattern, entry) for entry, pattern in product(entries or [[]], patterns[:2])]
    fitting = [draft for draft in drafts if fits("\n".join(draft))]
    rivals = [shape for shape in lists if any(f"  - files: {_quoted(shape)}" in draft for draft in fitting)]
    choice = [f"# Check that these are the transcripts, and not {some(rivals[1:])}."] if rivals[1:] else []
    unfit = ["# This draft does not read the corpus yet: most rows do not fit it, or none has audio.", *drafts[0]]
    return [
        "",
        "Its files have these shapes:",
        *(f"  {shape} ({len(recordings[shape])} audio), such as {recordings[shape][0]}" for shape in patterns),
        *(f"  {shape} ({len(texts[shape])}): {samples[shape]}" for shape in lists),
        "",
        f"Check this draft, and save it as {LAYOUT_FILE} at the corpus's top, or elsewhere for --layout FILE. "
        "See docs/layout-files.md.",
        "",
        *([*choice, *fitting[0]] if fitting else unfit),
        "",
    ]


def _draft(audio: str, entry: list[str]) -> list[str]:
    lines = []
    if not any(re.search(r"[{ ]file:", line) for line in entry):
        lines += ["# If a {folder} is a person, call it {speaker}."] if "{folder" in audio else []
        lines.append(f"audio: {_quoted(audio)}")
    return [*lines, "lists:", f"  - {entry[0]}", *(f"    {line}" for line in entry[1:])] if entry else lines


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_fixed(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class _Shapes:
    """Gives the pattern of a relative path, with fields for what varies."""

    def __init__(self, audio: Sequence[str], others: Sequence[str]) -> None:
        self._names = set(map(audio_stem, audio))
        siblings = defaultdict[tuple[str, ...], set[str]](set)
        for folders in {tuple(unpacked(path).split("/")[:-1]) for path in audio}:
            for depth, name in enumerate(folders):
                if not split_called(name) and not KIND_FOLDER.fullmatch(name):
                    siblings[folders[:depth]].add(name)
        varying = sorted((len(above), sorted(names)) for above, names in siblings.items() if len(names) > 1)
        depths = sorted({depth for depth, _ in varying})
        self._fields = {name: f"{{folder{depths.index(depth) + 1}}}" for depth, own in varying[::-1] for name in own}
        self._counts = Counter((dirname(path), basename(path).partition(".")[2]) for path in map(unpacked, others))

    def groups(self, paths: Sequence[str]) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for path in paths:
            found[self._of(unpacked(path))].append(path)
        return found

    def _of(self, path: str) -> str:
        *folders, name = path.split("/")
        shaped: list[str] = []
        for folder in folders:
            field = "{split}" if split_called(folder) else self._fields.get(folder)
            shaped.append("*" if field in shaped else field or _as_fixed(folder))
        stems = [without_audio_suffix(name), *(name[: dot.start()] for dot in re.finditer(r"\.", name))]
        suffix = name.partition(".")[2]
        if stem := next((own for own in stems if own != name and nfc(own) in self._names), None):
            name = "{id}" + _as_fixed(name.removeprefix(stem))
        elif suffix and self._counts[dirname(path), suffix] > _MANY_FILES:
            name = f"*.{_as_fixed(suffix)}"
        else:
            name = re.sub(r"[A-Za-z]+", lambda word: "{split}" if split_called(word[0]) else word[0], _as_fixed(name))
        return "/".join([*shaped, name])


def _first_object(file: TextFile) -> dict[str, Any]:
    """It is empty unless the file is JSON."""
    with suppress(SpeechpackError):
        if file.path.lower().removesuffix(".gz").endswith((".json", ".jsonl")):
            return next((value for _, value in islice(json_items(file), 1) if isinstance(value, dict)), {})
    return {}


def _first_cells(table: TableFile) -> list[list[str]]:
    """The first rows, if it is a table."""
    lines, is_sheet = table.file.sample, is_workbook(table.file.path)
    best = best_separator(lines, "\t|;,", lambda rows, _: sum(len(row) > 1 for row in rows))
    with suppress(SpeechpackError):
        if is_sheet or best.fit > 0.9 * len(lines):
            rows = table.rows(CELLS if is_sheet else best.sign)
            return [[cell.strip() for cell in row.cells] for row in islice(rows, 20)]
    return []


def _first_row(table: TableFile) -> str:
    if document := _first_object(table.file):
        return f"JSON with {some((key for key, _ in leaves(document)), 25)}"
    if is_workbook(table.file.path):
        return repr(_first_cells(table)[:2])[:200]
    with suppress(SpeechpackError):
        lines = table.file.raw_first_lines()[:2]
        return " ".join(repr(line[:120]) for line in lines) if all(map(is_plain_text, lines)) else ""
    return ""


def _keys(table: TableFile, is_own: bool) -> list[str]:
    """Those that read a file. One that ``is_own`` is named after its recording."""
    file, first = table.file, "".join(table.file.sample[:1]).strip()
    suffix = file.path.rpartition(".")[2].lower()
    if suffix in ("eaf", "textgrid"):
        return ["format: tiers", _choice_of_tiers(file)]
    if suffix in CUE_READERS:
        return [f"format: {suffix}"]
    if document := _first_object(file):
        return _json_keys(document, table.is_key, is_own)
    if is_own and first.startswith("<"):
        return ["format: ???  # no format takes markup apart, so give `prepare` the rows from Python"]
    is_table = len(rows := _first_cells(table)) > 1 and len(rows[0]) > 1
    has_times = is_table and sum(map(is_time, rows[-1])) > 1
    if is_own and not has_times and not re.match(r"\W*\d+[.:\s]\d", first):
        return ["format: text"]
    if is_table:
        return [_table_fields(rows, table.is_key, is_own)]
    return [f"line: {_quoted('{start} {end} {text}' if is_own else _line(file.sample, table.is_key))}"]


def _choice_of_tiers(file: TextFile) -> str:
    spaces = Counter[str]()
    with suppress(SpeechpackError):
        for cue in (cue for cue in CUE_READERS["tiers"](file) if isinstance(cue, Cue)):
            spaces[cue.columns["tier"]] += cue.text.count(" ")
    first, *others = [name for name, _ in spaces.most_common()] or ["NAME"]
    where = f"where: {_quoted(f'tier in {[first]}')}"
    return f"{where}  # add those that hold speech too: {some(map(repr, others), 20)}" if others else where


def _line(lines: list[str], knows: Callable[[str], bool]) -> str:
    """The pattern of the first line that names audio."""
    for line in map(str.strip, lines):
        if name := next(filter(knows, re.findall(r"[^\s|;,:=\"'<>()\[\]]+", line)), None):
            before, _, after = line.partition(audio_stem(name))
            mark = re.match(r"(\.\w{3,4}\b)?\W*", after)
            after_id = _as_fixed(mark[0] if mark else "")
            if mark and mark.end() == len(after):  # the name comes last
                return "{text}" + _as_fixed(re.split(r"[\w.?!]", before)[-1]) + "{id}" + after_id
            return _as_fixed(before) + "{id}" + after_id + "{text}"
    return "{id} {text}"


def _most_like_text(values: dict[Any, Any]) -> Any:
    """The key of the value with the most letters, among those with several words."""
    texts = {key: own for key, value in values.items() if isinstance(own := as_field(value), str)}
    prose = {key: own for key, own in texts.items() if not re.search(r"[/_{]", own) and not is_file_name(own)}
    return max(prose, key=lambda key: (" " in prose[key], sum(map(str.isalpha, prose[key]))), default=None)


def _fields(named: dict[str, Any], values: dict[Any, Any]) -> str:
    """The ``named`` ones, and those that the names of a row's other values give."""
    values = {key: value for key, value in values.items() if key not in named.values()}
    roles = by_names([key for key in values if isinstance(key, str)])
    fields = named | {
        "text": roles.get("text")
        or _most_like_text({key: own for key, own in values.items() if not describes(str(key))})
    }
    fields |= {role: roles.get(role) for role in _OTHER_ROLES}
    times = [key for key, own in values.items() if isinstance(own, str) and re.fullmatch(EVIDENT_TIME, own)]
    if len(times) == 2 and not fields["start"] and not named:
        fields["start"], fields["end"] = times
    line = f"fields: {{{', '.join(f'{name}: {_quoted(source)}' for name, source in fields.items() if source)}}}"
    others = [key for key, own in values.items() if " " in str(own).strip() and key not in fields.values()]
    return f"{line}  # check `text`; these have words too: {some(map(repr, others), 10)}" if others else line


def _audio_field(values: dict[Any, Any], knows: Callable[[str], bool]) -> dict[str, Any]:
    texts = {key: value for key, value in values.items() if isinstance(value, str)}
    for test in (lambda value: is_audio_name(value) and knows(value), is_audio_name, knows):
        if key := next((key for key, value in texts.items() if test(value)), None):
            return {"file" if "/" in texts[key] else "id": key}
    roles = by_names([key for key in values if isinstance(key, str)])
    return {"id": roles.get("audio") or roles.get("id") or next(iter(values), None)}


def _table_fields(rows: list[list[str]], knows: Callable[[str], bool], is_own: bool) -> str:
    names_audio = [any(map(knows, row)) for row in rows]
    lacks_times = any(map(is_time, rows[1])) and not any(map(is_time, rows[0]))
    has_header = not names_audio[0] and (looks_like_header(rows[0]) or all(names_audio[1:]) or lacks_times)
    names: Sequence[Any] = rows[0] if has_header else range(1, len(rows[0]) + 1)
    values = dict(zip(names, rows[names_audio.index(True) if any(names_audio) else 1], strict=False))
    return _fields({} if is_own else _audio_field(values, knows), values)


def _json_keys(document: dict[str, Any], knows: Callable[[str], bool], is_own: bool) -> list[str]:
    if not is_own and (keyed := next(_keyed_rows(document, knows, ()), None)):
        path, row = keyed
        values = dict(leaves(row)) if isinstance(row, dict) else {"value": row}
        return [f"rows: {_quoted('.'.join(path))}", _fields({"id": "key"}, values)]
    found = dict(leaves(document))
    timed = {key.rpartition(".")[0] for key in found if "start" in by_names([key.rpartition(".")[2]])}
    text = _most_like_text({key: own for key, own in found.items() if key.rpartition(".")[0] in timed})
    rows = (text or _most_like_text(found) or "").rpartition(".0.")[0]
    steps = rows.split(".0.") if rows else []
    prefixes = ["".join(f"{step}.0." for step in steps[:count]) for count in range(len(steps), -1, -1)]
    seen = {key.removeprefix(next(filter(key.startswith, prefixes))): own for key, own in found.items()}
    inside = {key.removeprefix(prefixes[0]): own for key, own in found.items() if key.startswith(prefixes[0])}
    fields = _fields({} if is_own else _audio_field(seen, knows), inside)
    return [f"rows: {_quoted(rows.replace('.0.', '.'))}", fields] if rows else [fields]


def _keyed_rows(
    value: Any, knows: Callable[[str], bool], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path to objects whose keys name audio, each with one of its rows."""
    if not isinstance(value, dict) or len(above) > _MOST_DEPTH:
        return
    if key := next(filter(knows, value), None):
        yield (*above, "*"), value[key]
    inner = {key: own for key, own in islice(value.items(), 50) if isinstance(own, dict)}
    for key, own in inner.items():
        yield from _keyed_rows(own, knows, (*above, "*" if len(inner) == len(value) > 1 else key))
