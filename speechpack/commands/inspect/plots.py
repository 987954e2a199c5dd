"""Pictures of a corpus and of one utterance (the ``report`` extra)."""

import io
import warnings
from typing import Any

import numpy as np

from speechpack.bundle.reader import BundleReader
from speechpack.commands.inspect.findings import Measures
from speechpack.core.arrays import Array
from speechpack.core.errors import UsageError, require
from speechpack.core.terminal import printable
from speechpack.storage.ownership import BLANK_MARK

_EXIF_SOFTWARE = 0x131
_COLOUR = "#3b6ea5"
_MAX_COLUMNS = 4000


def _figure(width: float, height: float) -> Any:
    return require("matplotlib.figure", "report", "a plot").Figure((width, height), dpi=100, layout="constrained")


def render(figure: Any, format: str) -> bytes:
    """The picture's file, with a blank mark where the format has room for one."""
    if format not in (formats := figure.canvas.get_supported_filetypes()):
        raise UsageError(
            f"--plot: there is no picture format {format!r}; end the name in .png, or in one of {', '.join(formats)}"
        )
    data = io.BytesIO()
    if format == "svgz":
        data.name = BLANK_MARK  # gzip's header keeps it
    with warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        figure.savefig(data, format=format, **_mark_options(format))
    return data.getvalue()


def _mark_options(format: str) -> dict[str, Any]:
    if format in ("png", "svg", "pdf", "ps", "eps"):
        return {"metadata": {"Software" if format == "png" else "Creator": BLANK_MARK}}
    if format in ("jpg", "jpeg", "gif"):
        return {"pil_kwargs": {"comment": BLANK_MARK}}
    if format in ("tif", "tiff", "webp", "avif"):
        exif = require("PIL.Image", "report", "a plot").Exif()
        exif[_EXIF_SOFTWARE] = BLANK_MARK
        return {"pil_kwargs": {"exif": exif}}
    return {}


def histograms(bundle: BundleReader) -> Any:
    m, texts, durations = Measures(bundle), bundle.texts("transcript"), bundle.durations
    series: dict[str, Array] = {f"frames of {bundle.main_stream}": bundle.lengths[bundle.main_stream]}
    if durations is not None:
        series = {"duration (s)": durations}
    if texts is not None:
        series["characters"] = np.fromiter(map(len, texts), float)
        if durations is not None:
            series["characters per second"] = series["characters"] / np.maximum(durations, 1e-3)
    series["speech level (dBFS)"] = m["speech_db"]
    series["speech above the quietest parts (dB)"] = m["speech_db"] - m["noise_db"]
    series["longest silence at an edge (s)"] = np.maximum(*m.edge_silences())
    series = {title: values[np.isfinite(values)] for title, values in series.items() if np.isfinite(values).any()}
    rows, columns = -(-len(series) // 3), min(len(series), 3)
    figure = _figure(3.7 * columns, 2.2 * rows)
    for number, (title, values) in enumerate(series.items(), start=1):
        axes = figure.add_subplot(rows, columns, number)
        low, high = float(values.min()), float(values.max())
        axes.hist(values, bins=40, range=(low, max(high, low + 0.01)), color=_COLOUR)
        axes.set_xlabel(printable(title), parse_math=False)
        axes.set_ylabel("utterances" if number % 3 == 1 else "")
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def streams(bundle: BundleReader, index: int, names: list[str], *, titled: bool = True) -> Any:
    names = [name for name in names if bundle.streams[name].kind != "strings"]
    figure = _figure(10, 2 * len(names) + 0.3) if titled else _figure(5.4, 1.5 * len(names))
    if titled:
        utterance = bundle[index]
        figure.suptitle(printable(f"{utterance.id}: {utterance.transcript or ''}")[:120], parse_math=False, size=10)
    for number, name in enumerate(names, start=1):
        axes, stream = figure.add_subplot(len(names), 1, number), bundle.streams[name]
        count = bundle.lengths[name].item(index)
        # A long utterance is thinned out as it is read. A waveform keeps more, so that its outline stays true.
        step = 1 + count // (_MAX_COLUMNS * (50 if stream.width == 1 else 1))
        rows = np.concatenate([block[::step] for block in bundle.blocks(name, index)] or [np.zeros((1, stream.width))])
        rows, end = rows.reshape(len(rows), -1).astype(np.float32), max(count, 1) / (stream.frame_rate or 1)
        if stream.width > 1 and not stream.sound:
            is_plain_magnitude = stream.kind in ("linear", "mel") and rows.min() >= 0
            image = np.log(rows.T + 1e-5) if is_plain_magnitude else rows.T
            axes.imshow(image, origin="lower", aspect="auto", cmap="magma", extent=(0, end, 0, stream.width))
        else:
            style = {"lw": 0.5} if stream.sound else {"drawstyle": "steps-post"}
            axes.plot(np.linspace(0, end, rows.size, endpoint=False), rows.ravel(), color=_COLOUR, **style)
            axes.set_xlim(0, end)
        axes.set_ylabel(printable(name), parse_math=False)
        if titled:
            axes.set_xlabel("seconds" if stream.frame_rate else "position")
    return figure
