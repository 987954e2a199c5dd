"""Names and numbers for the speakers of an export."""

from collections.abc import Iterable
from pathlib import Path

from speechpack.bundle.origins import origins_of
from speechpack.bundle.reader import BundleReader
from speechpack.commands.export.folder import ExportFolder
from speechpack.formats.manifest import read_manifest

_NUMBERS = "speaker_numbers"


def speaker_names(target: ExportFolder) -> list[str]:
    """For trainers that need one for each clip. Those without share a name, within each corpus of a mix."""
    bundle = target.bundle
    names = list(bundle.texts("speaker") or [""] * len(bundle))
    if any(names) and not all(names):
        target.notes.append(f"{names.count('')} clips name no speaker, and are written as if one person said them")
    unnamed = "speaker"
    while any(name.rpartition("/")[2] == unnamed for name in set(names)):
        unnamed += "_"
    return [name or bundle.part_of(index).speaker_prefix + unnamed for index, name in enumerate(names)]


def numbered_speakers(target: ExportFolder, exported: Iterable[str]) -> dict[str, int]:
    """Their ids in a stream of speakers, or else their order.

    That is the order in the whole bundle, so that its parts agree. The export that is replaced keeps its numbers.
    """
    exported = set(exported)
    labels = next((stream.labels for stream in target.bundle.streams.values() if stream.kind == "speaker"), None)
    earlier = read_manifest(target.final_folder).get(_NUMBERS, {})
    earlier = {} if labels or exported.isdisjoint(earlier) else earlier
    names = dict.fromkeys([*(labels or ()), *sorted(all_speakers(target.bundle)), *sorted(exported)])
    new = (name for name in names if name not in earlier)
    numbers = earlier | {name: number for number, name in enumerate(new, max(earlier.values(), default=-1) + 1)}
    target.remembered[_NUMBERS] = {name: numbers[name] for name in numbers if name in exported or name in earlier}
    return dict(numbers)


def all_speakers(bundle: BundleReader) -> set[str]:
    """With those that are not selected, or that are in other parts of its split."""
    names = set(bundle.unselected().texts("speaker") or ())
    for origin in origins_of(bundle) if names and not any(part.speaker_prefix for part in bundle.parts) else ():
        with BundleReader.open([Path(origin.path)]) as source:
            own = set(source.texts("speaker") or ())
            names |= own if not origin.is_copied and names & own else set()
    return names - {""}
