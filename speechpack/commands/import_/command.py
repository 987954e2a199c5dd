"""``speechpack.import_bundle``: other tools' files, or several bundles, into one bundle."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from speechpack.api.bundle import Bundle, BundleLike, as_paths, items_of, reader_of, refuse_other_recipes, with_sources
from speechpack.bundle.copy import Contents, Copy, finish, with_all_classes
from speechpack.bundle.differences import renumbered
from speechpack.bundle.files import refuse_duplicates
from speechpack.bundle.mix import Ingredient, extended_tables, mix_of
from speechpack.bundle.namesakes import refuse_merging_namesakes, refuse_namesakes, speakers_of
from speechpack.bundle.outputs import check_output
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.schema import INPUT_KEY, PART_COLUMN, check_stream_names
from speechpack.bundle.shards import is_bundle_path, parse_shard_size
from speechpack.commands.import_ import arrays
from speechpack.commands.import_.arrays import ImportedStream
from speechpack.commands.import_.labels import fold, read_labels, shifted
from speechpack.commands.import_.sources import IMPORTERS, CombinedSources
from speechpack.core.columns import Texts
from speechpack.core.errors import (
    BundleError,
    Fault,
    RunFailed,
    SpeechpackError,
    UsageError,
    choose,
    hint,
    option,
    some,
)
from speechpack.core.ledger import WHOLE_CORPUS, Entry, Ledger, LedgerReport, SkipLimit
from speechpack.core.limits import MAX_CLASSES
from speechpack.core.split_names import split_called
from speechpack.core.terminal import show_progress
from speechpack.formats.arrays import LABELS, Entries, renamed
from speechpack.formats.kaldi import read_pairs
from speechpack.formats.manifest import read_manifest
from speechpack.recipe.tables import read_label_map, read_symbols
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.hdf import OpenFiles, decoded
from speechpack.storage.ownership import refuse_inputs
from speechpack.storage.workspace import Workspace, real_output

_HDF_FORMATS = ("bundle", "returnn")
_STREAM_OF = {"transcript": "text", "speaker": "speaker"}
_CONTESTED = Fault(
    "duplicate_id",
    "several sources have this id, so the labels, text or speaker given for it may be another's; "
    "rename one, or import the sources separately",
)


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
    sources: BundleLike,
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
    same_speakers: bool = False,
    max_skipped: str | float | None = None,
    shard_size: str | int | None = None,
    force: bool = False,
    progress: bool = False,
) -> ImportReport:
    """Pack features that exist already into a bundle, or merge bundles.

    Args:
        sources: Files or folders: all bundles and RETURNN's files, or all of the other formats. A bundle may be open,
            so this also stores a selection or a mix.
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
        prefix: Put each source's name before its ids and its speakers, so that they are all different.
        same_speakers: Speakers of one name in different sources are one person, and get no prefix.
        max_skipped: Fail if more is faulty: a count, or a share such as `"5%"`. The default is 10% or 10
            utterances, whichever is more.
        shard_size: Write a folder of shards of about this size, such as `"2GB"`.
        force: Replace what is at `output`.
        progress: Show progress on stderr.
    """
    shard_bytes = parse_shard_size(shard_size)
    items, target, skip_limit = items_of(sources), real_output(output), SkipLimit(max_skipped)
    paths = list(map(_path_of, items))
    if not paths:
        raise UsageError("name at least one source to import")
    side_files = [local_path(path) for path in (labels, label_names, label_map, text, utt2spk) if path is not None]
    refuse_inputs([target], side_files)
    formats = [_format_of(item, format) for item in items]
    if len({name in _HDF_FORMATS for name in formats}) != 1:
        raise UsageError("name sources that are all HDF5 files, or all of other kinds; merge the results afterwards")
    prefixes = _prefixes(paths) if prefix else [""] * len(paths)
    speaker_prefixes = _prefixes_of_corpora(paths) if prefix and not same_speakers else [""] * len(paths)
    id_of = _namer(paths, prefixes)
    names = None if label_names is None else read_symbols(Path(label_names))
    if names == []:
        raise UsageError(f"{label_names} names no labels; write one on each line")
    if label_offset and (not isinstance(label_offset, Integral) or abs(label_offset) > MAX_CLASSES):
        raise UsageError(f"{option('label_offset')} is {label_offset!r}; give a whole number within ±{MAX_CLASSES:,}")
    mapping = {} if label_map is None else read_label_map(label_map)
    attached = {
        column: {id_of(key): value for key, value in read_pairs(Path(file)).items()}
        for column, file in {"transcript": text, "speaker": utt2spk}.items()
        if file
    }

    with ExitStack() as stack:
        workspace = stack.enter_context(Workspace(target, is_folder=bool(shard_bytes)))
        check_output(target, sharded=bool(shard_bytes), force=force)
        advance = stack.enter_context(show_progress("importing", None, shown=progress))

        def gather(name: str, entries: Entries, known: Mapping[str, Any]) -> ImportedStream:
            if name == LABELS:
                entries = shifted(entries, int(label_offset or 0))
            return arrays.gather(name, entries, known, workspace.folder, stack, advance)

        texts: dict[str, dict[str, str]] = {}
        contested: set[str] = set()
        inherited = Ledger()
        if formats[0] in _HDF_FORMATS:
            merged = _merged(items, prefixes, speaker_prefixes, stack, checks_speakers=not (same_speakers or prefix))
            merged.refuse_as_output(target)
            contents = Contents.for_copy(merged, target)
            inherited, contents.ledger = contents.ledger, Ledger()
            for remark in extended_tables(merged):
                contents.ledger.warn(WHOLE_CORPUS, "symbols_added", remark)
            _check_label_options(labels, label_offset, has_labels=LABELS in contents.rows, can_shift=False)
        else:
            combined = CombinedSources(paths, formats, prefixes, speaker_prefixes)
            has_labels = LABELS in combined.streams
            _check_label_options(labels, label_offset, has_labels=has_labels, can_shift=has_labels)
            contents = combined.contents(gather)
            texts, contested = combined.texts(), combined.contested
            if not (same_speakers or prefix or utt2spk):
                refuse_merging_namesakes(combined.speakers())
        of_unknown_owner = {id for id in contested if any(id in pairs for pairs in attached.values())}
        if labels is not None:
            gathered = gather(LABELS, renamed(read_labels(Path(labels), paths), id_of), {})
            arrays.join(contents, LABELS, gathered, arrays.frames_of(contents))
            # Labels that repeat the id too pair up in order, and `join` warns of that.
            of_unknown_owner |= contested - {id for id, _ in gathered.repeated}
        if of_unknown_owner:
            arrays.leave_out(contents, dict.fromkeys(of_unknown_owner, _CONTESTED))
        if len(contents.tags) and (names or mapping):
            fold(contents, names, mapping)

        ledger, packed = contents.ledger, len(contents.tags)
        listed = packed + len(ledger.skipped)
        if problem := skip_limit.problem(ledger, listed, 0):
            counts = {"output": str(target), "format": formats[0], "listed": listed, "packed": packed}
            raise RunFailed(f"{target} was not written: {problem}", counts | ledger.document())
        _attach_splits(contents, texts.pop("split", {}), texts.pop(PART_COLUMN, {}))
        _attach(contents, texts | attached)
        _choose_inputs(contents, inputs)
        copy = Copy(contents, np.arange(packed), workspace.folder / "new", shard_bytes)
        changed = _renumbered(target, contents)
        strays = finish(workspace, [copy.seal(target, "import", Ledger.merged([inherited, ledger]))])
    ledger.warnings += [*strays, *changed]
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


def _renumbered(output: Path, contents: Contents) -> list[Entry]:
    """Beside the bundle that is about to be replaced, if there is one."""
    with suppress(BundleError), BundleReader.open([output]) as earlier:
        return list(renumbered(earlier.streams, contents.streams))
    return []


def _merged(
    items: Sequence[Bundle | PathLike],
    prefixes: Sequence[str],
    speaker_prefixes: Sequence[str],
    stack: ExitStack,
    *,
    checks_speakers: bool,
) -> BundleReader:
    """The mix of bundles that have the same streams and recipe, so that its copy loses nothing."""
    open_files = OpenFiles()

    def open_one(item: Bundle | PathLike) -> BundleReader:
        if isinstance(item, Bundle):
            return reader_of(item)
        return with_sources(BundleReader.open(as_paths(item), open_files), ())

    bundles = [stack.enter_context(open_one(item)) for item in items]
    refuse_other_recipes((bundle.leading_files[0] for bundle in bundles), "merged")
    first = bundles[0]
    for other in bundles:
        if set(other.streams) != set(first.streams):
            streams = f"{some(first.streams)} and {some(other.streams)}"
            raise BundleError(f"{first.name} and {other.name} cannot be merged: their streams differ ({streams})")
    named = zip(bundles, prefixes, speaker_prefixes, strict=True)
    ingredients = [
        Ingredient(own.name, with_all_classes(own), of_ids, of_speakers) for own, of_ids, of_speakers in named
    ]
    merged = mix_of(ingredients, some(dict.fromkeys(bundle.name for bundle in bundles)))
    refuse_duplicates(merged.tags, merged.name, f"{option('prefix', True)} puts each source's name before its ids")
    for bundle in bundles if checks_speakers else ():
        refuse_namesakes(bundle)
    if checks_speakers and len(bundles) > 1:
        refuse_merging_namesakes(speakers_of(file) for own in bundles for file in own.files)
    return merged


def _path_of(item: Bundle | PathLike) -> Path:
    """It names the source. That of a bundle behind a URL leads nowhere."""
    return Path(str(reader_of(item).parts[0].files.places[0])) if isinstance(item, Bundle) else local_path(item)


def _format_of(item: Bundle | PathLike, asked: str | None) -> str:
    if asked:
        choose("format", asked, {**dict.fromkeys(_HDF_FORMATS), **IMPORTERS})
    if isinstance(item, Bundle):
        return "bundle" if reader_of(item).header else "returnn"
    if not (path := local_path(item)).exists():
        raise SpeechpackError(f"{path} does not exist; name a file or a folder (pipes and `ark:` are not read)")
    if asked:
        return asked
    if (exported := read_manifest(path).get("format")) in IMPORTERS:
        return str(exported)
    if is_bundle_path(path) or path.suffix in (".bundle", ".h5", ".hdf"):
        with BundleReader.open([path]) as bundle:
            return "bundle" if bundle.header else "returnn"
    if found := next((name for name, importer in IMPORTERS.items() if importer.claims(path)), None):
        return found
    raise SpeechpackError(
        f"{path} is in no format that `import` knows ({', '.join(IMPORTERS)}, or HDF5), or is damaged; "
        f"{option('format', 'NAME')} names one, and audio is packed by `speechpack prepare`"
    )


def _prefixes_of_corpora(paths: Sequence[Path]) -> list[str]:
    """Splits in one folder are one corpus, which is named after that folder."""
    corpora = [path.absolute().parent if split_called(path.stem) else path.absolute() for path in paths]
    distinct = list(dict.fromkeys(corpora))
    prefixes = dict(zip(distinct, _prefixes(distinct) if len(distinct) > 1 else [""], strict=True))
    return [prefixes[corpus] for corpus in corpora]


def _prefixes(paths: Sequence[Path]) -> list[str]:
    """Each source's name, with as many of its folders as are needed to make it unique."""
    parts = [path.absolute().with_suffix("").parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["/".join(own[-depth:]) + "/" for own in parts])) == len(paths):
            return names
    raise UsageError(f"{option('prefix')}: the sources' names do not differ; name each once")


def _namer(paths: Sequence[Path], prefixes: Sequence[str]) -> Callable[[str], str]:
    """From a key in a side file to its id. With one source, keys are that source's own."""
    if len(paths) > 1:
        return str
    ids = read_manifest(paths[0]).get("ids", {})
    return lambda key: prefixes[0] + ids.get(key, key)


def _check_label_options(labels: PathLike | None, offset: int, *, has_labels: bool, can_shift: bool) -> None:
    if labels is not None and has_labels:
        raise UsageError(f"{option('labels')}: the source has labels already; leave this option out")
    if offset and labels is None and not can_shift:
        raise UsageError(
            f"{option('label_offset')} goes with {option('labels', 'FILE')}, or with a list that names label files"
        )


def _attach_splits(contents: Contents, splits: Mapping[str, str], parts: Mapping[str, str]) -> None:
    ids = decoded(contents.tags)
    if splits:
        contents.table["split"] = Texts.of(map(splits.get, ids))
    if parts:
        contents.set_parts([parts.get(id, "") for id in ids])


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


def _choose_inputs(contents: Contents, inputs: str | None) -> None:
    """``inputs`` chooses a stream, or else names the one that another tool left without a name."""
    rows = contents.rows
    if inputs and inputs not in rows:
        if contents.inputs != INPUT_KEY:
            raise UsageError(f"{option('inputs')}: there is no stream {inputs!r}; {hint(inputs, rows)}")
        contents.rows = {inputs if name == INPUT_KEY else name: value for name, value in rows.items()}
    elif inputs and inputs != INPUT_KEY and INPUT_KEY in rows:  # RETURNN refuses a target of that name
        contents.rows = {"features" if name == INPUT_KEY else name: value for name, value in rows.items()}
    contents.train_moments = {
        new: contents.train_moments[old]
        for old, new in zip(rows, contents.rows, strict=True)
        if old in contents.train_moments
    }
    contents.inputs = inputs or contents.inputs or arrays.frames_of(contents) or next(iter(rows))
    check_stream_names([name for name in contents.rows if name not in rows], contents.inputs)
