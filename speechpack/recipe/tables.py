"""Reads the vocabularies and label maps that a recipe names, so that the resolved recipe needs no file."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import is_bundle_path
from speechpack.core.errors import UsageError, hint
from speechpack.core.settings import StreamSettings
from speechpack.storage.files import PathLike
from speechpack.storage.textfiles import decode, filled_lines, numbered_lines, open_binary
from speechpack.streams.kinds.alignment import Alignment
from speechpack.text import subwords
from speechpack.text.settings import AUTO, DEFAULT_LANGUAGE, Text
from speechpack.text.tokenizer import special_symbols

_TOKENIZER = "tokenizer.json"


def inline_tables(name: str, stream: StreamSettings) -> StreamSettings:
    if isinstance(stream, Alignment) and isinstance(stream.label_map, str):
        stream = replace(stream, label_map=read_label_map(stream.label_map))
    if not (vocabulary := getattr(stream, "vocabulary", None)):
        return stream
    return replace(stream, vocabulary=None, **_read_vocabulary(Path(vocabulary), name, stream))


def _read_vocabulary(path: Path, name: str, stream: StreamSettings) -> dict[str, Any]:
    if (path / _TOKENIZER).is_file():  # a model's folder
        path /= _TOKENIZER
    if path.is_dir() or is_bundle_path(path):
        return _from_bundle(path, name, stream)
    if isinstance(stream, Text) and stream.units == "subwords":
        with open_binary(path) as file:
            model = file.read()
        with suppress(UnicodeError):  # a SentencePiece model is not text
            model = decode(model).encode()
        return {"symbols": None} | _from_model(model, stream)
    symbols = read_symbols(path)
    # The file's ids stay as they are, so special symbols that it lacks go last.
    specials = special_symbols(stream).values() if isinstance(stream, Text) else ()
    return {"symbols": symbols + [symbol for symbol in dict.fromkeys(specials) if symbol not in symbols]}


def _from_model(model: bytes, stream: StreamSettings) -> dict[str, Any]:
    """A ``tokenizer.json`` gets no new symbols, since its model has no room for them."""
    values: dict[str, Any] = {"model": base64.b64encode(model).decode()}
    if not isinstance(stream, Text) or not subwords.is_json(model):
        return values
    tokens = subwords.HuggingFaceTokens(model)
    values |= {"unknown": tokens.unknown} | ({"pad": tokens.pad} if stream.pad == Text().pad else {})
    values["language_token"] = tokens.has_language_tokens
    if tokens.has_language_tokens and stream.language == DEFAULT_LANGUAGE:  # which a filled-in recipe has unasked
        values["language"] = AUTO
    for role, symbol in special_symbols(replace(stream, **values)).items():
        if symbol not in tokens.pieces:
            raise UsageError(f"`{role}`: the tokenizer has no {symbol!r}; {hint(symbol, reversed(tokens.pieces))}")
    return values


def read_symbols(path: Path) -> list[str]:
    """A table of symbols, in order of id."""
    lines = [line for _, line in numbered_lines(path)]
    return _from_json(path, "\n".join(lines)) if path.suffix == ".json" else _from_lines(path, lines)


def _from_bundle(path: Path, name: str, settings: StreamSettings) -> dict[str, Any]:
    with BundleReader.open([path]) as bundle:
        kind = type(settings).__name__.lower()
        labelled = {key: stream for key, stream in bundle.streams.items() if stream.labels and stream.sparse}
        alike = [stream for stream in labelled.values() if stream.kind == kind]
        stream = labelled.get(name) or (alike[0] if len(alike) == 1 else None)
    if stream is None:
        raise UsageError(f"{path} has no stream {name!r} with labels; {hint(name, labelled)}")
    if stream.model:
        return {"symbols": stream.labels} | _from_model(stream.model, settings)
    return {"symbols": stream.labels}


def _from_json(path: Path, text: str) -> list[str]:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from error
    if isinstance(table, dict) and isinstance(table.get("model"), dict):
        raise UsageError(f"{path} is a Hugging Face tokenizer, so set `units: subwords`")
    if isinstance(table, dict):
        return _in_order_of_id(path, list(table.items()))
    if not isinstance(table, list) or not all(isinstance(symbol, str) for symbol in table):
        raise UsageError(f"{path} must hold a list of symbols, or a mapping from symbol to id")
    return table


def _from_lines(path: Path, lines: list[str]) -> list[str]:
    """One symbol a line (a line of one space is the space), or ``symbol id`` as Kaldi writes them."""
    lines = [line for line in lines if line.strip(" \t") or len(line) == 1]
    pairs = [line.replace("\t", " ").rstrip(" ").rpartition(" ") for line in lines if line.strip(" \t")]
    if pairs and all(symbol and number.isascii() and number.isdigit() for symbol, _, number in pairs):
        return _in_order_of_id(path, [(symbol.strip() or " ", int(number)) for symbol, _, number in pairs])
    return [line.strip(" \t") or line for line in lines]


def _in_order_of_id(path: Path, pairs: list[tuple[str, Any]]) -> list[str]:
    symbols = {number: symbol for symbol, number in pairs if isinstance(number, int)}
    if sorted(symbols) != list(range(len(pairs))):
        raise UsageError(f"{path}: the ids must run from 0 to {len(pairs) - 1}, each given once")
    return [symbols[number] for number in range(len(pairs))]


def _folding(groups: dict[str, str]) -> dict[str, str]:
    return {old: new for new, olds in groups.items() for old in olds.split()}


# Lee and Hon (1989). The glottal stop is deleted.
_TIMIT_48 = _folding(
    {"ax": "ax-h", "er": "axr", "hh": "hv", "m": "em", "n": "nx", "ng": "eng", "uw": "ux", "": "q"}
    | {"cl": "pcl tcl kcl", "vcl": "bcl dcl gcl", "sil": "h# pau"}
)
_48_TO_39 = _folding({"aa": "ao", "ah": "ax", "ih": "ix", "l": "el", "n": "en", "sh": "zh", "sil": "cl vcl epi"})
_LABEL_MAPS = {
    "timit48": _TIMIT_48,
    "timit39": _48_TO_39 | {old: _48_TO_39.get(new, new) for old, new in _TIMIT_48.items()},
}


def read_label_map(source: PathLike) -> dict[str, str]:
    """Read a built-in map or a file. A line maps its first word to its last; a word alone on a line is deleted.

    >>> read_label_map("timit39")["ax-h"]
    'ah'
    """
    if str(source) in _LABEL_MAPS:
        return dict(_LABEL_MAPS[str(source)])
    pairs: dict[str, str] = {}
    for number, line in filled_lines(source):
        old, *rest = line.split()
        new = rest[-1] if rest else ""
        if pairs.setdefault(old, new) != new:
            raise UsageError(f"{source}:{number}: {old!r} is mapped twice; keep one of the lines")
    if not pairs:
        raise UsageError(f"{source} maps no labels; write a label and its new name on each line")
    return pairs
