"""``speechpack.stats``."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, TypedDict

from speechpack.api.bundle import BundleLike, opened
from speechpack.bundle.outputs import SmallFile, write_files
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.statistics import DurationsReport, by_speaker, moments_of, summarise_durations, symbol_counts
from speechpack.core.arrays import json_numbers
from speechpack.core.errors import SpeechpackError, UsageError, several
from speechpack.core.where import parse_where
from speechpack.features.moments import Moments
from speechpack.formats.statistics import MeasuredMoments, encode_statistics, format_for, read_statistics
from speechpack.storage.files import PathLike, local_path


class MomentsReport(TypedDict):
    """The statistics of one dense stream. A value that is not finite is None.

    Attributes:
        frames: The number of rows; of pitch, the voiced ones.
        mean: The mean of each dimension.
        std: The population standard deviation of each.
        min: The least value of each.
        max: The greatest value of each.
    """

    frames: int
    mean: list[float | None]
    std: list[float | None]
    min: list[float | None]
    max: list[float | None]


class SummaryReport(TypedDict):
    """The statistics of a set of utterances.

    Attributes:
        utterances: Their number.
        durations: Their lengths, if those are known.
        streams: Each dense stream by its name.
        symbols: For each sparse stream, how often each symbol occurs, most frequent first.
    """

    utterances: int
    durations: DurationsReport | None
    streams: dict[str, MomentsReport]
    symbols: dict[str, dict[str, int]]


class StatsReport(SummaryReport):
    """What `stats` returns.

    Attributes:
        train: In a part of a split, the dense streams of the training part.
        speakers: With `by="speaker"`, the statistics of each.
        files: The files that were written.
        notes: Remarks on `where`, and on what their format could not hold.
    """

    train: dict[str, MomentsReport]
    speakers: dict[str, SummaryReport]
    files: list[str]
    notes: list[str]


def stats(
    bundle: BundleLike,
    *,
    streams: str | Iterable[str] = (),
    where: str | None = None,
    by: Literal["speaker"] | None = None,
    output: PathLike | None = None,
    format: str | None = None,
    force: bool = False,
) -> StatsReport:
    """Measure the mean, deviation and extremes of each dimension, and count symbols and durations.

    Args:
        bundle: An open bundle, its path, or a list of these.
        streams: Measure only these streams.
        where: Use only the utterances that meet this condition, such as `"duration < 15"`.
        by: `"speaker"` also measures each speaker.
        output: A file to write the statistics to.
        format: `npz`, `json`, `kaldi`, `returnn`, `returnn-hdf` or `mxnet`. By default the suffix of `output` decides.
        force: Also replace a file of statistics that cannot be shown to be as speechpack wrote it.
    """
    if by not in (None, "speaker"):
        raise UsageError(f"--by takes `speaker`, not {by!r}")
    format = format_for(output and local_path(output), format)
    condition = parse_where(where)
    with opened(bundle, condition) as source:
        names = several(streams) or source.main_first()
        dense = [name for name in names if source.stream(name).has_mean]
        sparse = [name for name in names if source.stream(name).sparse]
        groups = by_speaker(source, "--by speaker") if by else {}
        measured = MeasuredMoments(
            {name: moments_of(source, name) for name in dense},
            {speaker: {name: moments_of(source, name, own) for name in dense} for speaker, own in groups.items()},
        )
        report: StatsReport = {
            **_summary(source, None, measured.overall, sparse),
            "train": _described({name: m for name, m in source.train_moments().items() if name in dense}),
            "speakers": {s: _summary(source, own, measured.speakers[s], sparse) for s, own in groups.items()},
            "files": [],
            "notes": condition.remarks() if condition else [],
        }
        if output is not None and format:
            if not dense and format != "json":
                raise SpeechpackError(
                    f"{source.name} has no dense stream here, so no mean; --format json has its counts"
                )
            files, notes = encode_statistics(output, format, measured, report)
            small = [SmallFile(*file, "a file of statistics", _holds_statistics) for file in files.items()]
            write_files(small, source, force)
            report["files"] = list(map(str, files))
            report["notes"] += notes
        return report


def _holds_statistics(path: Path) -> bool:
    try:
        read_statistics(path)
    except SpeechpackError:
        return False
    return True


def _summary(
    bundle: BundleReader, indices: list[int] | None, moments: Mapping[str, Moments], sparse: list[str]
) -> SummaryReport:
    durations = bundle.durations
    return {
        "utterances": len(bundle if indices is None else indices),
        "durations": None if durations is None else summarise_durations(durations[indices or slice(None)]),
        "streams": _described(moments),
        "symbols": {name: symbol_counts(bundle, name, indices) for name in sparse},
    }


def _described(moments: Mapping[str, Moments]) -> dict[str, MomentsReport]:
    return {
        name: {
            "frames": m.frames,
            "mean": json_numbers(m.mean),
            "std": json_numbers(m.std),
            "min": json_numbers(m.minimum),
            "max": json_numbers(m.maximum),
        }
        for name, m in moments.items()
    }
