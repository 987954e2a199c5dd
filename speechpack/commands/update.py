"""``speechpack.update``: a bundle, or the parts of a split, made again as they were made before."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from speechpack.api.bundle import audio_roots, reader_of
from speechpack.api.made_with import MadeWith, as_command, is_from_rows, made_with
from speechpack.bundle import places
from speechpack.bundle.decisions import decisions_in, read_record
from speechpack.bundle.origins import origins_of
from speechpack.bundle.outputs import recorded_shards
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import is_bundle_path
from speechpack.commands.prepare.command import prepare
from speechpack.commands.prepare.convert import changed_stores, convert, differs_only_in_stores, needs_corpus
from speechpack.commands.prepare.invocation import RECORDED_OPTIONS
from speechpack.commands.prepare.previous import WouldReplace
from speechpack.commands.prepare.report import PrepareReport
from speechpack.commands.prepare.reuse import open_donor
from speechpack.commands.split.command import split
from speechpack.commands.split.earlier import parts_in
from speechpack.commands.split.memory import SplitRecord
from speechpack.commands.split.report import SplitReport
from speechpack.core.errors import (
    BundleError,
    CorpusError,
    RunFailed,
    SpeechpackError,
    UsageError,
    option,
    several,
    some,
    with_remedies,
)
from speechpack.core.ledger import SET_ASIDE, WHOLE_CORPUS, Entry, documents
from speechpack.core.where import Condition
from speechpack.features.measures import MEASURES
from speechpack.recipe.loader import Overrides, resolve
from speechpack.storage.files import PathLike, local_path
from speechpack.storage.hdf import OpenFiles
from speechpack.storage.paths import quoted, shown
from speechpack.storage.textfiles import Ids, files_among

_FEW_UTTERANCES = 10
_READING_OPTION = re.compile(r"--(prompts|layout|separator|quoting|encoding|subtitles|time-unit|\w+-column)")


class UpdatedSplitReport(SplitReport):
    """What `update` returns for the parts of a split.

    Attributes:
        bundles: The report of each bundle that was updated before it was split.
    """

    bundles: list[PrepareReport]


def update(
    bundle: PathLike,
    *,
    corrections: PathLike | Iterable[PathLike] = (),
    exclude: Ids = (),
    columns: PathLike | Iterable[PathLike] = (),
    where: str | None = None,
    allow: str | Iterable[str] = (),
    overrides: Overrides = (),
    audio_root: PathLike | None = None,
    max_skipped: str | float | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    force: bool = False,
    progress: bool = False,
) -> PrepareReport | UpdatedSplitReport:
    """Run `prepare` again as the bundle records it, with its decisions and any further ones.

    For the folder that `split` wrote, it updates the bundle and then the parts. No utterance changes its part.

    Args:
        bundle: A bundle that `prepare` wrote, or the folder that `split` wrote.
        corrections: A table of `id`, `action` and `text` to apply, or several, of which the later ones win.
        exclude: Ids to leave out, or a file with one on each line. A list may hold such files too, as path objects.
        columns: A table with the column `id`, or several, whose other columns are added to the corpus's own.
        where: Keep only the utterances that meet this condition. It replaces the earlier one, and `""` removes that.
        allow: Pack what would be left out for these [reasons of doubt](ledger.md#left-out-in-doubt). They are added to
            those that the bundle allows already, and `""` removes those.
        overrides: Changes to the recipe, as `"KEY=VALUE"` strings or as a dict of dotted keys.
        audio_root: The new place of the corpus or its audio, if that and the bundle have moved apart.
        max_skipped: Fail if more is faulty: a count, a share such as `"5%"`, or a duration.
        scheduler: The address of a Dask scheduler whose workers build the shards.
        jobs: The number of worker processes. The default is one for each core.
        force: Go on even if many utterances are no longer listed, or if an output was changed after it was written.
        progress: Show progress on stderr.
    """
    path = local_path(bundle)
    decisions = {"corrections": corrections, "exclude": exclude, "columns": columns, "overrides": overrides}
    decisions["allow"] = several(allow)
    changes = {name: value for name, value in decisions.items() if value} | ({} if where is None else {"where": where})
    run: dict[str, Any] = {"scheduler": scheduler, "jobs": jobs, "force": force, "progress": progress}
    run |= {} if max_skipped is None else {"max_skipped": max_skipped}
    if path.is_dir() and not is_bundle_path(path) and not recorded_shards(path):
        return _update_split(path, changes, audio_root, run)
    if (made := _made_by_prepare(path)) is None:
        raise _cannot_update(path)
    return _update_bundle(made, changes, audio_root, run)


def _opened(path: Path) -> BundleReader:
    """Shards open even if some of them, or their index, are lost."""
    return open_donor(path, OpenFiles()) if path.is_dir() else BundleReader.open([path])


def _condition_of(made: MadeWith) -> str | None:
    with _opened(made.output) as bundle:
        return decisions_in(bundle.leading_files[0]).where


def _made_by_prepare(path: Path) -> MadeWith | None:
    with _opened(path) as bundle:
        made = made_with(bundle.leading_files[0]) if bundle.header and bundle.header.made_by == "prepare" else None
    # Without its index, a shard does not know that it is one.
    return made._replace(output=path.resolve()) if made and path.is_dir() else made


def _cannot_update(path: Path) -> SpeechpackError:
    with BundleReader.open([path]) as bundle:
        header = bundle.header
        if is_from_rows(bundle.leading_files[0]):
            what = f"{shown(path)} was made from a program's rows"
            return SpeechpackError(f"{what}; run that program again, which takes further decisions and keeps the old")
    if header and header.made_by == "split":
        what = f"{shown(path)} is one part of a split; name its folder, {quoted(shown(path.parent))}"
        return UsageError(f"{what}, and then update whatever was split from this part")
    if header and header.made_by == "prepare":
        why = "is from a release that did not record how it was made"
        return SpeechpackError(f"{path} {why}; run its `prepare` command once more, which keeps its decisions")
    in_place = f"if a Writer replaced the bundle in place, run its `prepare` command with {option('force', True)}"
    advice = "update what it was made from, and make it again"
    advice += f"; {in_place}, which keeps its decisions" if header and header.made_by == "writer" else ""
    return SpeechpackError(f"{path} was not made by `prepare`; {advice}")


def _update_bundle(
    made: MadeWith, changes: dict[str, Any], audio_root: PathLike | None, run: dict[str, Any]
) -> PrepareReport:
    if unknown := made.options.keys() - {*RECORDED_OPTIONS, "layout", "recipe", "prompts", "audio_root", "folders"}:
        raise BundleError(f"{shown(made.output)} was made with {some(sorted(unknown))}; upgrade speechpack")
    arguments: dict[str, Any] = {"corpus": next(iter(made.inputs), None), "output": shown(made.output)}
    arguments |= made.options | changes | run
    audio = "audio_root" if "audio_root" in arguments else "corpus"
    if audio_root:
        arguments |= _moved_to(audio_roots(audio_root)[0], audio, arguments[audio], made.is_of_one_file)
    for name in ("corpus", "audio_root", "prompts"):
        if name in arguments and not (arguments[name] and places.exists(arguments[name])):
            if changes.keys() == {"overrides"} and (report := _converted(made, arguments)):
                return report
            again = "run its `prepare` command with the new paths, which keeps its decisions"
            advice = f"say where it is with {option('audio_root', 'PATH')}" if name == audio else again
            where = f"is no longer at {arguments[name]}" if arguments[name] else "is on another drive"
            what = "list" if name == "prompts" else "audio" if name == "audio_root" else "corpus"
            raise SpeechpackError(f"the {what} of {shown(made.output)} {where}; {advice}")
    try:
        return _prepare_again(made, arguments, may_replace=run["force"] or "overrides" in changes)
    except (CorpusError, RunFailed) as error:
        if changes.keys() == {"overrides"} and (conversion := _conversion_command(made, arguments)):
            error.args = (f"{error}. If the audio is gone for good, convert the bundle alone: {conversion}",)
        elif _READING_OPTION.search(str(error)):
            with _opened(made.output) as opened:
                command = as_command(opened) or "its `prepare` command"
            error.args = (f"{error}. Options that `update` lacks go with: {command}",)
        raise


def _converted(made: MadeWith, arguments: dict[str, Any]) -> PrepareReport | None:
    """Another store needs no corpus."""
    recipe = resolve(arguments["recipe"], arguments["overrides"])
    with reader_of(made.output) as bundle:
        if not differs_only_in_stores(bundle, recipe):
            return None
        size, progress = arguments.get("shard_size"), arguments["progress"]
        return convert(bundle, recipe, made.output, size, force=arguments["force"], progress=progress)


def _conversion_command(made: MadeWith, arguments: dict[str, Any]) -> str | None:
    """If only stores are to change, and that needs no corpus."""
    recipe, own = resolve(arguments["recipe"], arguments.get("overrides", ())), quoted(shown(made.output))
    with _opened(made.output) as bundle:
        changed = changed_stores(bundle, recipe) if differs_only_in_stores(bundle, recipe) else {}
        if not changed or any(needs_corpus(bundle, name, new) for name, new in changed.items()):
            return None
        changes = (f"--set streams.{name}.store={new.store}" for name, new in changed.items())
        return f"speechpack prepare {own} -o {own} -r {own} --reuse {own} {' '.join(changes)}{_shard_option(made)}"


def _shard_option(made: MadeWith) -> str:
    return f" --shard-size {quoted(str(size))}" if (size := made.options.get("shard_size")) else ""


def _moved_to(place: Path, name: str, old: str | None, was_a_file: bool) -> dict[str, Any]:
    """The arguments that give a corpus its new place. If it was one list, a folder's other lists are not read."""
    if name != "corpus" or not was_a_file or not old or not place.is_dir():
        return {name: place}
    if (moved := place / Path(old).name).is_file():
        return {"corpus": moved}
    if not places.exists(old):
        raise SpeechpackError(f"{place} has no {moved.name}; give {option('audio_root')} the new path of that file")
    return {"audio_root": place}


def _prepare_again(made: MadeWith, arguments: dict[str, Any], *, may_replace: bool) -> PrepareReport:
    replacing = partial(prepare, **arguments, reuse=made.output)
    if may_replace:
        return replacing()
    try:
        return prepare(**arguments)
    except WouldReplace as refusal:
        if refusal.lost is not None and refusal.lost <= min(_FEW_UTTERANCES, refusal.kept):
            return replacing()
        error = SpeechpackError(f"{shown(made.output)} {refusal.why}; if that is right, add {option('force', True)}")
        raise with_remedies(error, ["--force"]) from None


def _update_split(
    folder: Path, changes: dict[str, Any], audio_root: PathLike | None, run: dict[str, Any]
) -> UpdatedSplitReport:
    made = _made_by_split(folder)
    records = {path: _made_by_prepare(path) for path in map(Path, made.inputs)}
    bundles, fixed = list(filter(None, records.values())), [path for path, own in records.items() if not own]
    for_split = {name: changes.pop(name) for name in _for_the_split(changes, made, bundles, bool(fixed))}
    if "where" in for_split and not for_split["where"].strip() and not fixed:
        changes["where"] = ""  # else a second such run would remove the bundle's
    if (changes or audio_root) and fixed:
        raise _cannot_update(fixed[0])
    if audio_root and len(bundles) > 1:
        raise UsageError(f"{folder} was split from several bundles; give {option('audio_root')} to the one that moved")
    reports = []
    remarks = [f"{shown(path)} has no record of `prepare` to run again, so it is split as it is" for path in fixed]
    for own in bundles:
        if changes or audio_root or (own.inputs and places.exists(own.inputs[0])):
            reports.append(_update_bundle(own, changes, audio_root, run))
        else:
            remarks.append(f"the corpus of {shown(own.output)} is not where it was, so that is split as it is")
    options: dict[str, Any] = {"shard_size": made.options.get("shard_size"), "no_copy": "no_copy" in made.options}
    options |= {"force": run["force"], "progress": run["progress"]}
    inputs = list(map(shown, made.inputs))
    command = _split_command(" ".join(map(quoted, inputs)), made)
    for path in records:
        _refuse_old_copy(path, command)
    try:
        report = split(inputs, folder, **options, **for_split)
    except SpeechpackError as error:
        done = f"{some(inputs)} is up to date, but " * bool(reports)
        given = "".join(f" with this {option(name)}" for name in for_split)
        warnings = (own for report in reports for own in report["warnings"])
        aside = [own["detail"] for own in warnings if (own["id"], own["reason"]) == (WHOLE_CORPUS, SET_ASIDE)]
        error.args = (". ".join([f"{done}`{command}` fails{given}: {error}", *aside]),)
        raise
    report["warnings"] += documents([Entry(WHOLE_CORPUS, "not_updated", remark) for remark in remarks])
    return {**report, "bundles": reports}


def _split_command(bundles: str, made: MadeWith) -> str:
    """``split`` remembers all its options but how the parts are written."""
    how = " --no-copy" if "no_copy" in made.options else _shard_option(made)
    return f"speechpack split {bundles} -o {quoted(shown(made.output))}{how}"


def _refuse_old_copy(path: Path, split_command: str) -> None:
    with BundleReader.open([path]) as bundle:
        if changed := [shown(own.path) for own in origins_of(bundle) if own.is_copied and own.has_changed]:
            raise SpeechpackError(
                f"{shown(path)} is out of date, since {some(changed)} has changed after `import` or a Writer copied "
                f"it; make that copy again, or split it as it is with `{split_command}`"
            )


def _made_by_split(folder: Path) -> MadeWith:
    found = [made_with(part.leading_files[0]) for _, part in parts_in(folder)]
    if not found:
        raise BundleError(f"{folder} is no bundle, and holds no parts of a split; check the path")
    if (made := next(filter(None, found), None)) is None or not made.inputs:
        why = "a selection, a mix or a URL" if made else "a bundle that it does not record"
        raise SpeechpackError(f"{folder} was split from {why}; run that split again, which keeps the parts")
    if missing := [path for path in made.inputs if not places.exists(path)]:
        advice = f"run `{_split_command('BUNDLE', made)}`, which keeps the parts and the options"
        raise SpeechpackError(f"the bundle of {folder} is no longer at {some(missing)}; {advice}")
    return made


def _was_given_to_split(exclude: Ids, folder: Path) -> bool:
    """Only the split knows which clips the ids of such a file meant."""
    records = (read_record(part.files[0], SplitRecord) or SplitRecord() for _, part in parts_in(folder))
    known = {name for record in records for own in record.exclusions for name in own.files}
    return any(path.name in known for path in files_among(exclude))


def _for_the_split(
    changes: dict[str, Any], made: MadeWith, bundles: list[MadeWith], has_fixed_bundles: bool
) -> list[str]:
    """Decisions go to the bundle, unless it cannot take them or they replace the split's own condition.

    A condition that the bundle has already is only repeated, and replaces nothing.
    """
    names: list[str] = [name for name in ("exclude", "where") if name in changes and has_fixed_bundles]
    if "exclude" in changes and not has_fixed_bundles and _was_given_to_split(changes["exclude"], made.output):
        names.append("exclude")
    if "where" in changes and not has_fixed_bundles and changes["where"].strip() not in map(_condition_of, bundles):
        needs_measures = changes["where"].strip() and not set(Condition(changes["where"]).names).isdisjoint(MEASURES)
        names += ["where"] if needs_measures or made.options.get("where") else []
    return names
