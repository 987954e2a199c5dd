"""The lists of MXNet's speech demo: feature files, each with a label file on its line or the next."""

from itertools import islice
from pathlib import Path
from typing import Any

from speechpack.commands.import_.formats import kaldi
from speechpack.commands.import_.formats.frame_files import FORMATS, format_of, read_labels
from speechpack.commands.import_.source import FEATURES, LABELS, ImportSource, listed_file, read_each
from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault
from speechpack.core.options import option
from speechpack.storage.textfiles import filled_lines, locate_listed, numbered_lines

_NO_TRANSFORM = "NO_FEATURE_TRANSFORM"


def claims(path: Path) -> bool:
    if path.is_dir():
        return False
    words = [word for _, line in islice(numbered_lines(path, strict=False), 20) for word in line.split()[:1]]
    is_named = path.name.removesuffix(".gz").endswith(".lst")
    return is_named or _NO_TRANSFORM in words or bool(locate_listed((word[:1000] for word in words), path.parent))


def read(path: Path) -> ImportSource:
    lines = [(number, line.split()) for number, line in filled_lines(path)]
    if any(":" in words[-1][:6] for _, words in lines):
        return _read_kaldi(path, lines)
    files = locate_listed((word for _, words in lines for word in words), path.parent)
    if all(len(words) == 1 for _, words in lines) and _alternates([words[0] for _, words in lines[1:8:2]], files):
        pairs = zip(lines[::2], [*lines[1::2], (0, [])], strict=False)
        lines = [(number, features + labels) for (number, features), (_, labels) in pairs]
    has_labels = any(len(words) > 1 for _, words in lines)
    features: list[tuple[str, Path | Fault]] = []
    labels = []
    for number, words in lines:
        if len(words) != (2 if has_labels else 1):
            features.append((f"{path.name}:{number}", Fault("malformed_line", "expected `features labels`; fix it")))
            continue
        id = Path(words[0]).name  # with its suffix, as MXNet has it
        features.append((id, listed_file(words[0], files)))
        labels += [(id, listed_file(name, files)) for name in words[1:]]
    known: dict[str, Any] = {}

    def read_features(file: Path) -> Array:
        return (format_of(file) or FORMATS["htk"]).read_file(file, known)

    source = ImportSource({FEATURES: read_each(features, read_features)}, {FEATURES: known})
    if has_labels:
        source.streams[LABELS] = read_each(labels, lambda file: read_labels(file, {}))
    return source


def _alternates(second_lines: list[str], files: dict[str, Path]) -> bool:
    return any(name in files and FORMATS["labels"].fits(files[name]) for name in second_lines)


def _read_kaldi(path: Path, lines: list[tuple[int, list[str]]]) -> ImportSource:
    """Read a list with the line ``NO_FEATURE_TRANSFORM scp:feats.scp``, then one such as ``ark:labels.post``."""
    tables: list[Path] = []
    found = locate_listed((word.partition(":")[2] for _, words in lines for word in words), path.parent)
    for number, words in lines:
        names = [word.partition(":")[2] for word in words if word != _NO_TRANSFORM]
        files = [found.get(name) for name in names]
        if not all(files):
            raise CorpusError(
                f"{path}:{number}: only {_NO_TRANSFORM} and `ark:FILE` or `scp:FILE` with an existing file are read; "
                "apply any transform or pipe with Kaldi first"
            )
        tables += filter(None, files)
    if len(tables) > 2:
        raise CorpusError(
            f"{path} lists several tables; import the features as sources, with {option('labels', 'FILE')}"
        )
    names = [FEATURES, LABELS][: len(tables)]
    return ImportSource(
        {n: kaldi.read_table(table, as_labels=n == LABELS) for n, table in zip(names, tables, strict=True)}
    )
