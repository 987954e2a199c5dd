"""From the paths that a user names to a corpus's files. An archive counts as a folder."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from speechpack.audio.names import without_audio_suffix
from speechpack.core.errors import CorpusError, Fault, UsageError
from speechpack.core.split_names import split_named
from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.layouts import detect
from speechpack.corpus.matcher import Matcher
from speechpack.corpus.tree import Tree
from speechpack.formats.aligned import ALIGNED, read_aligned
from speechpack.formats.manifest import IN_CORPUS, MANIFEST, read_manifest
from speechpack.formats.oggzip import is_oggzip
from speechpack.formats.tables.workbook import is_workbook
from speechpack.layout.language import LayoutFile
from speechpack.layout.lists import Fields
from speechpack.storage.archives import ARCHIVE_NAME, Archives
from speechpack.storage.files import PathLike
from speechpack.storage.paths import absolute, basename, common_folder, dirname, is_in_visible_folder, nfc
from speechpack.storage.workspace import refuse_half_published

_LIST_FOLDERS = ("etc", "filelists", "sharded_manifests", "stm")  # the audio is beside such a folder, not in it
_CONTAINER = re.compile(rf"{ARCHIVE_NAME.pattern}|\.(parquet|arrow|ark)$", re.IGNORECASE)
_SAMPLE_LISTS = 50
_SAMPLE_ROWS = 20
_MAX_NESTING = 3


def open_corpus(
    path: PathLike,
    audio_root: PathLike | None,
    options: ListOptions,
    archives: Archives,
    layout: str | LayoutFile | None = None,
    is_foreign: Callable[[str], bool] | None = None,
) -> Corpus:
    """Find a corpus's files. The archives among them are entered if it has no audio without them.

    A file that ``is_foreign``, such as a table of decisions, is no part of it.
    """
    path = absolute(path)
    refuse_half_published(path)
    if is_recording(path) and not audio_root:
        tree = _tree_of_recording(path)
        return Corpus(tree, tree, options, archives)
    if audio_root and is_recording(os.fspath(audio_root)) and os.path.isfile(path):
        return Corpus(path, _tree_of_recording(absolute(audio_root)), options, archives)
    folder = folder_at(path, archives, layout)
    if not folder and not archives.is_file(path) and not os.path.exists(path):
        raise CorpusError(f"{path} does not exist; name a corpus's folder, its archive or its list")
    audio_folder = audio_folder_of(audio_root or path, archives, layout) if audio_root or not folder else folder
    lists = _tree(folder, archives) if folder else path
    tree = lists if isinstance(lists, Tree) and not audio_root else _tree(audio_folder, archives)
    for own in (own for own in (lists, tree) if isinstance(own, Tree)):
        own.others = [path for path in own.others if not (is_foreign and is_foreign(own.absolute(path)))]
        _leave_out_exports(own, archives)
    for _ in range(_MAX_NESTING):
        trial = Corpus(lists, tree, options, archives)
        if not trial.closed_archives or (layout != "webdataset" and _has_its_audio(trial, layout)):
            break
        trial.enter(path for path in trial.closed_archives if path not in trial.explained)
    return Corpus(lists, tree, options, archives)


def root_of_rows(rows: list[Fields]) -> str:
    """For rows with no audio root: the working folder, or the one that holds all their files. Those become absolute."""
    for row in (row for row in rows if row["file"]):
        row["file"] = absolute(str(row["file"]))
    common = common_folder({f"{dirname(row['file'])}/" for row in rows if row["file"]})
    return absolute(".") if common.startswith(f"{absolute('.')}/") or not common else common


def corpus_of_rows(audio_root: PathLike, options: ListOptions, archives: Archives) -> Corpus:
    """A folder is not searched, since the rows name all that is wanted of it."""
    folder = audio_folder_of(audio_root, archives)
    tree = Tree(folder, paths=()) if os.path.isdir(folder) else _tree(folder, archives)
    return Corpus(tree, tree, options, archives)


def _leave_out_exports(tree: Tree, archives: Archives) -> None:
    """An export or alignments that were written into their own corpus are no part of that, unless all that is left."""
    folders = (dirname(path) for path in tree.others if path.endswith(f"/{MANIFEST}"))
    exports = tuple(f"{own}/" for own in folders if read_manifest(Path(tree.absolute(own)), archives).get(IN_CORPUS))
    aligned = (dirname(path) for path in tree.others if path.endswith(f"/{ALIGNED}"))
    exports += tuple(
        f"{own}/" for own in aligned if own not in tree.audio_folders and read_aligned(Path(tree.root, own))
    )
    sources = chain(tree.audio, filter(_CONTAINER.search, tree.others))
    if exports and any(not path.startswith(exports) for path in sources):
        tree.remove_folders(exports)


def is_recording(path: str) -> bool:
    return without_audio_suffix(path) != path and os.path.isfile(path)


def _tree_of_recording(path: str) -> Tree:
    """One recording, with the files beside it that are named after it."""
    folder, name = os.path.split(path)
    prefix = f"{nfc(without_audio_suffix(name))}."
    others = [other for other in os.listdir(folder) if nfc(other).startswith(prefix)]
    return Tree(folder, [name, *(other for other in others if without_audio_suffix(other) == other)])


def folder_at(path: str, archives: Archives, layout: str | LayoutFile | None = None) -> str | None:
    """The folder that a path means, on disk or in an archive. An archive with one top folder means that folder."""
    archives.enter_along(path)
    if os.path.isdir(path):
        return path
    if not archives.is_file(path):
        return path if any(member.startswith(f"{path}/") for member in archives.members) else None
    if path not in archives.indexes:
        if layout == "oggzip" or not archives.is_archive(path) or _is_read_as_a_list(path):
            return None
        archives.enter([path])
    archives.refuse_if_unreadable(path)
    names = (member.path.removeprefix(f"{path}/") for member in archives.indexes[path].members)
    top, *others = {name.partition("/")[:2] for name in names if is_in_visible_folder(f"{name}/")} or {("", "")}
    return f"{path}/{top[0]}" if top[1] and not others and not split_named(top[0]) else path


def audio_folder_of(place: PathLike, archives: Archives, layout: str | LayoutFile | None = None) -> str:
    """The folder that the names of audio files are relative to, for a folder, an archive or a list."""
    path = absolute(place)
    if folder := folder_at(path, archives, layout):
        return folder
    if not archives.is_file(path) and not os.path.exists(path):
        raise CorpusError(f"{place} is not a folder or an archive; check the path")
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if basename(folder) in _LIST_FOLDERS else folder


def _is_read_as_a_list(path: str) -> bool:
    """Whether a zip is meant as a list: it is a workbook, is named as a document, or is RETURNN's ogg-zip."""
    return is_workbook(path) or path.lower().endswith((".docx", ".odt", ".csv", ".tsv", ".txt")) or is_oggzip(path)


def _tree(folder: str, archives: Archives) -> Tree:
    if os.path.isdir(folder):
        return Tree(folder)
    prefix = f"{folder}/"
    return Tree(folder, [path.removeprefix(prefix) for path in archives.members if path.startswith(prefix)])


def _has_its_audio(corpus: Corpus, layout: str | LayoutFile | None) -> bool:
    """Whether there is audio among the files, or a list leads to some: elsewhere, or in archives that it knows."""
    if corpus.tree.audio:
        return True
    with suppress(CorpusError, UsageError):
        reader, found = detect(corpus, layout)
        lists = reader.choose(corpus, list(found))
        if reader.enters_archives:
            return True
        rows = [row for path in lists[:_SAMPLE_LISTS] for row in islice(reader.read(corpus, path), _SAMPLE_ROWS)]
        Matcher(corpus).resolve(rows)
        return any(not isinstance(row.audio, Fault) for row in rows)
    return False
