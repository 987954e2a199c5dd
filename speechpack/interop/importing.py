"""``speechpack.import_bundle``: other tools' files, or several bundles, into one bundle."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from speechpack.bundle.columns import Texts
from speechpack.bundle.copying import Contents, Copy
from speechpack.bundle.finishing import finish
from speechpack.bundle.guarding import check_output
from speechpack.bundle.opening import is_bundle_path
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import INPUT_KEY, check_stream_names
from speechpack.bundle.shards import parse_shard_size
from speechpack.core.arrays import Array
from speechpack.core.errors import Fault, RunFailed, SpeechpackError, UsageError, choose, hint, some
from speechpack.core.ledger import WHOLE_CORPUS, Ledger, LedgerReport, SkipLimit
from speechpack.core.progress import show_progress
from speechpack.inference.reader import Paths, as_paths
from speechpack.interop import gathering
from speechpack.interop.importers import IMPORTERS, kaldi
from speechpack.interop.importers.frame_files import FORMATS
from speechpack.interop.merging import merge
from speechpack.interop.relabelling import folded
from speechpack.interop.source import FEATURES, LABELS, Entries, ImportSource, read_manifest, read_pairs
from speechpack.recipe.tables import read_symbols
from speechpack.storage.files import PathLike
from speechpack.storage.handles import OpenFiles
from speechpack.storage.hdf import decoded
from speechpack.storage.publishing import Workspace, real_output
from speechpack.text.label_maps import read_label_map

_HDF_FORMATS = ("bundle", "returnn")
_STREAM_OF = {"transcript": "text", "speaker": "speaker"}


class ImportReport(LedgerReport):
    """What `import_bundle` returns.

    Attributes:
        output: The bundle's path.
        format: The format of the first source.
        listed: The number of utterances in the sources: `packed` plus those in `skipped`.
        packed: The number of utterances in the bundle.
        streams: The names of the streams.
        inputs: The name of the stream that RETURNN calls `data`.
    """

    output: str
    format: str
    listed: int
    packed: int
    streams: list[str]
    inputs: str | None


def import_bundle(
    sources: Paths,
    output: PathLike,
    *,
    format: str | None = None,
    labels: PathLike | None = None,
    label_names: PathLike | None = None,
    label_map: PathLike | None = None,
    label_offset: int = 0,
    text: PathLike | None = None,
    utt2spk: PathLike | None = None,
    inputs: str | None = None,
    prefix: bool = False,
    max_skipped: str | float | None = None,
    shard_size: str | int | None = None,
    force: bool = False,
    progress: bool = False,
) -> ImportReport:
    """Pack features that exist already into a bundle, or merge bundles.

    Args:
        sources: Files or folders: all bundles and RETURNN's files, or all of the other formats.
        output: The bundle to write; with `shard_size`, a folder.
        format: `bundle`, `returnn`, `kaldi`, `htk`, `bvec`, `atrack`, `labels`, `mxnet`, `tacotron2` or `npy`.
            By default it is detected.
        labels: Frame labels: Kaldi alignments or posteriors, or `.lab` files.
        label_names: A file with the labels' names, such as Kaldi's `phones.txt`.
        label_map: Folds the labels: `timit39`, `timit48` or a file of pairs.
        label_offset: A number to subtract from each label.
        text: A file of `id text` lines, to attach as transcripts.
        utt2spk: A file of `id speaker` lines, to attach as speakers.
        inputs: The stream to store as the inputs, or a name for features that have none.
        prefix: Put each source's name before its ids, so that they are all different.
        max_skipped: Fail if more is faulty: a count, or a share such as `"5%"`. The default is 10% or 10
            utterances, whichever is more.
        shard_size: Write a folder of shards of about this size, such as `"2GB"`.
        force: Replace what is at `output`.
        progress: Show progress on stderr.
    """
    shard_bytes = parse_shard_size(shard_size)
    paths, target, skip_limit = as_paths(sources), real_output(output), SkipLimit(max_skipped)
    formats = [_format_of(path, format) for path in paths]
    if len({name in _HDF_FORMATS for name in formats}) != 1:
        raise UsageError("name sources that are all HDF5 files, or all of other kinds; merge the results afterwards")
    prefixes = _prefixes(paths) if prefix else [""] * len(paths)
    id_of = _namer(paths, prefixes)
    names = None if label_names is None else read_symbols(Path(label_names))
    mapping = {} if label_map is None else read_label_map(label_map)
    attached = {
        column: read_pairs(Path(file)) for column, file in {"transcript": text, "speaker": utt2spk}.items() if file
    }

    with ExitStack() as stack:
        workspace = stack.enter_context(Workspace(target, is_folder=bool(shard_bytes)))
        check_output(target, sharded=bool(shard_bytes), force=force)
        advance = stack.enter_context(show_progress("importing", None, shown=progress))
        gather = partial(gathering.gather, folder=workspace.folder, stack=stack, advance=advance)
        contents, source, inherited = None, ImportSource({}), Ledger()
        if formats[0] in _HDF_FORMATS:
            open_files = OpenFiles()
            bundles = [stack.enter_context(BundleReader([path], open_files=open_files)) for path in paths]
            contents = merge(bundles, prefixes)
            inherited, contents.ledger = contents.ledger, Ledger()
        else:
            source = _combined([_read(path, name) for path, name in zip(paths, formats, strict=True)], prefixes)
        if labels is not None:
            if LABELS in source.streams or (contents and LABELS in contents.rows):
                raise UsageError("--labels: the source has labels already")
            source.streams[LABELS] = _renamed(_read_labels(Path(labels), paths), id_of)
        if label_offset and LABELS not in source.streams:
            raise UsageError("--label-offset goes with --labels, or with a list that names label files")
        for name, entries in source.streams.items():
            entries = _shifted(entries, label_offset) if name == LABELS else entries
            gathered = gather(name, entries, source.known.get(name, {}))
            if contents is None:
                contents = gathering.start(name, gathered)
            else:
                gathering.join(contents, name, gathered, _frames(contents) if name == LABELS else None)
        assert contents is not None

        ledger, packed = contents.ledger, len(contents.tags)
        listed = packed + len(ledger.skipped)
        if problem := skip_limit.problem(ledger, listed, 0):
            counts = {"output": str(target), "format": formats[0], "listed": listed, "packed": packed}
            raise RunFailed(f"{target} was not written: {problem}", counts | ledger.document())
        attached = {column: {id_of(key): value for key, value in pairs.items()} for column, pairs in attached.items()}
        _attach(contents, source.texts | attached)
        if names or mapping:
            _fold(contents, names, mapping)
        _choose_inputs(contents, inputs)
        copy = Copy(contents, np.arange(packed), workspace.folder / "new", shard_bytes)
        finish(workspace, [copy.as_bundle(target, "import", Ledger.merged([inherited, ledger]))])
    ledger.warnings += [entry for entry in inherited.warnings if entry.reason == "not_carried_over"]
    return {
        "output": str(target),
        "format": formats[0],
        "listed": listed,
        "packed": packed,
        "streams": list(contents.rows),
        "inputs": contents.inputs,
        **ledger.document(),
    }


def _format_of(path: Path, asked: str | None) -> str:
    if asked:
        choose("format", asked, {**dict.fromkeys(_HDF_FORMATS), **IMPORTERS})
    if not path.exists():
        raise SpeechpackError(f"{path} does not exist; name a file or a folder (pipes and `ark:` are not read)")
    if asked:
        return asked
    if is_bundle_path(path) or path.suffix in (".bundle", ".h5", ".hdf"):
        with BundleReader([path]) as bundle:
            return "bundle" if bundle.header else "returnn"
    if found := next((name for name, importer in IMPORTERS.items() if importer.claims(path)), None):
        return found
    raise SpeechpackError(
        f"{path} is in no format that `import` knows ({', '.join(IMPORTERS)}, or HDF5), or is damaged; "
        "--format names one, and audio is packed by `speechpack prepare`"
    )


def _prefixes(paths: Sequence[Path]) -> list[str]:
    """Each source's name, with as many of its folders as are needed to make it unique."""
    parts = [path.absolute().with_suffix("").parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["/".join(own[-depth:]) + "/" for own in parts])) == len(paths):
            return names
    raise UsageError("--prefix: the sources' names do not differ; name each once")


def _namer(paths: Sequence[Path], prefixes: Sequence[str]) -> Callable[[str], str]:
    """From a key in a side file to its id. With one source, keys are that source's own."""
    if len(paths) > 1:
        return str
    ids = read_manifest(paths[0]).get("ids", {})
    return lambda key: prefixes[0] + ids.get(key, key)


def _read(path: Path, format: str) -> ImportSource:
    """Read a source. A folder that ``export`` wrote gets its ids and its streams' descriptions back."""
    source, manifest = IMPORTERS[format].read(path), read_manifest(path)
    if not manifest:
        return source
    ids = manifest["ids"]
    source.known |= {name: manifest["streams"][name] for name in source.streams if name in manifest["streams"]}
    source.streams = {
        name: _renamed(entries, lambda key: ids.get(key, key)) for name, entries in source.streams.items()
    }
    source.texts = {
        column: {ids.get(key, key): value for key, value in texts.items()} for column, texts in source.texts.items()
    }
    if "speaker" in source.texts:
        source.texts["speaker"] = {id: manifest["speakers"].get(key, "") for id, key in source.texts["speaker"].items()}
    return source


def _renamed(entries: Entries, rename: Callable[[str], str]) -> Entries:
    return ((rename(id), rows) for id, rows in entries)


def _combined(sources: Sequence[ImportSource], prefixes: Sequence[str]) -> ImportSource:
    streams: dict[str, list[Entries]] = defaultdict(list)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for source, prefix in zip(sources, prefixes, strict=True):
        for name, entries in source.streams.items():
            streams[name].append(_renamed(entries, prefix.__add__))
        for column, values in source.texts.items():
            texts[column] |= {prefix + id: value for id, value in values.items()}
    return ImportSource({name: chain(*pieces) for name, pieces in streams.items()}, sources[0].known, texts)


def _read_labels(path: Path, sources: Sequence[Path]) -> Entries:
    """A Kaldi table, a folder of label files, or one label file for one feature file."""
    files = FORMATS["labels"]
    if path.is_dir():
        return files.read(path).streams[FEATURES]
    if len(sources) == 1 and files.claims(path) and not kaldi.claims(path):
        return _renamed(files.read(path).streams[FEATURES], lambda _: sources[0].stem)
    return kaldi.read_table(path, as_labels=True)


def _shifted(entries: Entries, offset: int) -> Iterator[tuple[str, Array | Fault]]:
    for id, rows in entries:
        if not isinstance(rows, Fault) and (rows.ndim != 1 or rows.dtype.kind not in "iu"):
            rows = Fault("bad_labels", "its labels are a matrix, not an alignment or posterior; check --labels")
        yield id, rows if isinstance(rows, Fault) or not offset else rows - offset


def _frames(contents: Contents) -> str | None:
    return next((name for name, rows in contents.rows.items() if rows.stream.dense), contents.inputs)


def _attach(contents: Contents, texts: dict[str, dict[str, str]]) -> None:
    ids = decoded(contents.tags)
    for column, values in texts.items():
        if column == "speaker" and all(values.get(id) in (id, "") for id in ids):
            continue  # Kaldi's way of saying that they are unknown
        if column in contents.table:
            if any(rows.stream.kind == _STREAM_OF[column] for rows in contents.rows.values()):
                raise UsageError(f"a stream was made from the bundle's own {column}s; change them with `prepare`")
            values = dict(zip(ids, contents.table[column], strict=True)) | values
        contents.table[column] = Texts.of(values.get(id) for id in ids)
        if missing := [id for id in ids if id not in values]:
            detail = f"{len(missing)} utterances have no {column}: {some(missing)}"
            contents.ledger.warn(WHOLE_CORPUS, "missing_text", detail)


def _fold(contents: Contents, names: list[str] | None, mapping: dict[str, str]) -> None:
    sparse = [name for name, rows in contents.rows.items() if rows.stream.sparse]
    name = next((name for name in (LABELS, "classes") if name in sparse), sparse[0] if len(sparse) == 1 else None)
    if name is None:
        raise UsageError("--label-names and --label-map need one stream of labels; give --labels")
    if mapping and not mapping.keys() & set(names or contents.rows[name].stream.labels or ()):
        raise UsageError(f"--label-map names none of the labels of {name!r}; give their names with --label-names")
    contents.rows[name] = folded(contents.rows[name], names, mapping, name)
    contents.header = replace(contents.header, numerics=None)  # these rows are no longer what the recipe makes


def _choose_inputs(contents: Contents, inputs: str | None) -> None:
    """``inputs`` chooses a stream, or else names the one that another tool left without a name."""
    rows = contents.rows
    if inputs and inputs not in rows:
        if contents.inputs != INPUT_KEY:
            raise UsageError(f"--inputs: there is no stream {inputs!r}; {hint(inputs, rows)}")
        contents.rows = {inputs if name == INPUT_KEY else name: value for name, value in rows.items()}
    elif inputs and inputs != INPUT_KEY and INPUT_KEY in rows:  # RETURNN refuses a target of that name
        contents.rows = {"features" if name == INPUT_KEY else name: value for name, value in rows.items()}
    contents.train_moments = {
        new: contents.train_moments[old]
        for old, new in zip(rows, contents.rows, strict=True)
        if old in contents.train_moments
    }
    contents.inputs = inputs or contents.inputs or _frames(contents) or next(iter(rows))
    check_stream_names([name for name in contents.rows if name not in rows], contents.inputs)
