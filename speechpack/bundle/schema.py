"""The names inside a bundle, its header, and the description of a stream. docs/format.md is the specification."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from speechpack.core.errors import UsageError, some

FORMAT_VERSION = 2
"""Only a bundle that needs it has this one. All others have version 1, which RETURNN reads."""

# RETURNN's names.
INPUTS = "inputs"
INPUT_KEY = "data"
INPUT_DIM = "inputPattSize"
INPUT_LABELS = "labels"
TAGS = "seqTags"
LENGTHS = "seqLengths"
TARGETS = "targets/data"
TARGET_SIZES = "targets/size"
TARGET_LABELS = "targets/labels"
UNREAD = ("times", "ctcIndexTranscription")

# Ours.
ROOT = "speechpack"
VERSION = "format_version"
HEADER = f"{ROOT}/header"
LEDGER = f"{ROOT}/ledger"
RECORD = f"{ROOT}/record"
CHECKSUMS = f"{ROOT}/checksums"
STREAMS = f"{ROOT}/streams"
UTTERANCES = f"{ROOT}/utterances"
OWN_LENGTHS = f"{ROOT}/lengths"
"""In format 2, in place of ``LENGTHS``, without which RETURNN refuses a file."""
POSITIONS = f"{ROOT}/positions"
RECIPE_COLUMN = "recipe"
PART_COLUMN = "part"
SEGMENT_COLUMNS = ("source_digest", "segment_start", "segment_end", "channel", "source_s")
ORDER_COLUMN = "list_order"
CRC, SIZE = "crc32", "size"
"""Each has a column ``NAME/STREAM``: of an utterance's stored bytes, and for an encoded stream of their number."""
TAIL = "tail"
FACTS_OF_STREAMS = (TAIL, "zero_code")
"""Each has a column ``FACT/STREAM`` for some streams of a recipe."""

DESCRIBED = ("kind", "frame_rate", "pad", "levels")
"""The facts about a stream that its rows do not show, which the header therefore keeps."""

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_BLOCK_VALUES = 1 << 17


Trait: TypeAlias = Literal["spectral", "sound", "symbolic", "ids", "voiced", "paired", "timed", "standardized"]
"""What a reader must know about a kind of stream. docs/format.md explains those that are stored: not the last three."""

Store: TypeAlias = Literal["plain", "compact", "flac", "opus", "source"]

_TRAITS_BY_KIND: dict[str, list[Trait]] = {
    "linear": ["spectral"],
    "mel": ["spectral"],
    "mfcc": ["spectral"],
    "waveform": ["sound"],
    "codes": ["sound", "ids"],
    "text": ["symbolic"],
    "speaker": ["symbolic"],
    "alignment": ["symbolic"],
    "durations": ["symbolic"],
}
"""For files that name a stream's kind and not its traits. New kinds store theirs, so this table never grows."""


def traits_of(described: Mapping[str, Any]) -> frozenset[Trait]:
    return frozenset(described.get("traits", _TRAITS_BY_KIND.get(described["kind"], ())))


def facts_of(described: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a ``StreamInfo`` that its ``described`` gave."""
    if (store := described.get("store", "plain")) not in get_args(Store):
        raise ValueError(f"the store {store!r} is unknown")
    facts = {key: described[key] for key in DESCRIBED}
    return facts | {"traits": traits_of(described), "store": store, "step": float(described.get("step", 0))}


@dataclass(frozen=True)
class StreamInfo:
    """What every row of a stream is like."""

    kind: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """The shape of one row; ``()`` for class ids."""
    dim: int
    """The width of a row, or the number of classes."""
    labels: list[str] | None = None
    frame_rate: float | None = None
    """Rows per second, or None where rows do not follow time."""
    pad: float | list[float] = 0
    """The stream's own silence."""
    levels: int | None = None
    """The number of codes of a quantised waveform, or of ids in each codebook."""
    model: bytes | None = None
    """The sentencepiece model, or the `tokenizer.json`, of a stream of subwords."""
    traits: frozenset[Trait] = frozenset()
    counted_rate: float | None = None
    """Of the frames that durations count. Only transforms are told this."""
    blocks: int = 1
    """How often a row has the same bands, because of deltas or stacked frames. The same goes for this."""
    store: Store = "plain"
    """How a file holds the rows. All else describes them as they are read."""
    step: float = 0
    """Of which ``compact`` values are multiples."""

    @property
    def is_encoded(self) -> bool:
        return self.store != "plain"

    @property
    def as_stored(self) -> "StreamInfo":
        """What a file holds: for an encoded stream, rows of one byte."""
        return _BYTES if self.is_encoded else self

    def stored_as(self, store: Store) -> "StreamInfo":
        return replace(self, store=store, step=self.step if store == "compact" else 0)

    @property
    def sparse(self) -> bool:
        return self.shape == () and self.dtype.kind in "iu"

    @property
    def dense(self) -> bool:
        """Whether rows are numbers with a mean, and neither class ids nor strings."""
        return not self.sparse and self.dtype.kind in "fiub"

    @property
    def has_codebooks(self) -> bool:
        """Whether each row is several class ids, as a codec gives them."""
        return self.kind == "classes" and "ids" in self.traits and bool(self.shape)

    @property
    def has_mean(self) -> bool:
        return self.dense and not self.has_codebooks

    @property
    def has_gaps(self) -> bool:
        """Whether a row of 0 stands for no value, as pitch has none where the sound is unvoiced."""
        return "voiced" in self.traits

    @property
    def is_tallied(self) -> bool:
        """Whether its moments are taken while its rows are written. Rows with gaps are measured afterwards."""
        return self.has_mean and not self.has_gaps

    @property
    def spectral(self) -> bool:
        return "spectral" in self.traits or (self.kind == "features" and self.width > 1)

    @property
    def sound(self) -> bool:
        return "sound" in self.traits

    @property
    def holds_ids(self) -> bool:
        """Whether values are class ids, of which a row may have several."""
        return self.sparse or "ids" in self.traits

    @property
    def is_sequence(self) -> bool:
        """Whether rows are symbols, or one value for each symbol, and do not follow time."""
        return "symbolic" in self.traits and not self.frame_rate

    @property
    def full_scale(self) -> int:
        """The stored value that stands for 1.0."""
        return 32768 if self.kind == "waveform" and self.dtype == np.int16 else 1

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def block_rows(self) -> int:
        """How many rows are summed at a time. Stored moments depend on it in their last bit."""
        return max(1, _BLOCK_VALUES >> (self.width - 1).bit_length())  # a power of two, as blocks of spectra are

    def described(self) -> dict[str, Any]:
        """What the header keeps."""
        described = {key: getattr(self, key) for key in DESCRIBED}
        described |= {"store": self.store} if self.is_encoded else {}
        described |= {"step": self.step} if self.step else {}
        return described if self.traits == traits_of(described) else described | {"traits": sorted(self.traits)}

    def with_classes(self, count: int) -> "StreamInfo":
        """This sparse stream with a label for each of ``count`` ids: its own if it has them, else their numbers."""
        has_labels = self.labels is not None and len(self.labels) == count and self.labels != ["dummy-label"]
        return replace(self, dim=count, labels=self.labels if has_labels else list(map(str, range(count))))


_BYTES = StreamInfo("bytes", np.dtype(np.uint8), (), 256)


def plain_stream(dtype: np.dtype[Any], shape: tuple[int, ...], dim: int = 0, **known: Any) -> StreamInfo:
    """Describe rows of which little is known but their type. ``dim`` counts the classes of ids."""
    if shape == () and dtype.kind in "iu":
        known.setdefault("kind", "classes")
    else:
        known.setdefault("kind", {"f": "features", "S": "strings"}.get(dtype.kind, "integers"))
        dim = shape[-1] if shape else 1
    known["traits"] = traits_of(known)
    return StreamInfo(**known, dtype=dtype.newbyteorder("="), shape=shape, dim=dim)


def first_timed(streams: Mapping[str, StreamInfo]) -> str | None:
    """The first stream that is spectral, else sound."""
    timed = [name for name, stream in streams.items() if stream.spectral or stream.sound]
    return min(timed, key=lambda name: streams[name].sound, default=None)


def own_waveform(streams: Mapping[str, StreamInfo], recipe: Mapping[str, Any] | None) -> str | None:
    """The stream that holds the utterances' own samples: not those of a paired folder, nor standardised ones."""
    settings = (recipe or {}).get("streams", {})
    for name, stream in streams.items():
        is_waveform = stream.kind == "waveform" and stream.width == 1 and stream.frame_rate
        own = settings.get(name, {})
        if is_waveform and not own.get("folder") and not own.get("standardize"):
            return name
    return None


def stream_difference(ours: StreamInfo, theirs: StreamInfo) -> str | None:
    """How two streams differ, if they do."""
    if ours.sparse and theirs.sparse and (ours.labels, ours.model) != (theirs.labels, theirs.model):
        return "vocabulary"
    keys = ("kind", "shape", "dim", "dtype", "frame_rate", "levels")
    key = next((key for key in keys if getattr(ours, key) != getattr(theirs, key)), None)
    if not key and ours.pad != theirs.pad and not (ours.dense and np.allclose(ours.pad, theirs.pad, rtol=1e-6)):
        key = "pad"  # a spectrum's silence may differ in its last digit, if another CPU computed it
    if key == "dtype" and ours.dtype.kind == theirs.dtype.kind == "S":
        return "longest string"
    return key and f"{key} ({getattr(ours, key)} and {getattr(theirs, key)})"


def difference_of(ours: Mapping[str, StreamInfo], theirs: Mapping[str, StreamInfo]) -> str | None:
    """Why two bundles' streams cannot be read as one, if so."""
    if set(ours) != set(theirs):
        return f"their streams differ ({some(ours)} and {some(theirs)})"
    for name, stream in ours.items():
        if difference := stream_difference(stream, theirs[name]):
            advice = "; merge them with `speechpack import`" if difference == "vocabulary" else ""
            return f"stream {name!r} differs in its {difference}{advice}"
    return None


def rows_path(name: str, inputs: str | None) -> str:
    return INPUTS if name == inputs else f"{TARGETS}/{name}"


def encoded_path(name: str) -> str:
    return f"{STREAMS}/{name}/encoded"


def length_columns(names: list[str], inputs: str | None) -> list[str]:
    """The streams in the order of the columns of ``seqLengths``."""
    return sorted(names, key=lambda name: (name != inputs, name))


def check_stream_names(names: list[str], inputs: str | None) -> None:
    for name in names:
        if not _NAME.fullmatch(name) or name.endswith(("_lengths", "_mask")):
            raise UsageError(
                f"{name!r} cannot name a stream: use up to 64 letters, digits, '_', '-' or '.', "
                "without the endings '_lengths' and '_mask', which batches add"
            )
    if INPUT_KEY in names and inputs != INPUT_KEY:
        raise UsageError(f"RETURNN keeps the name {INPUT_KEY!r} for the inputs; rename that stream")


MIXED_REVISIONS = 0
"""The revision of a kind whose rows come from different releases. No release reuses them."""


@dataclass(frozen=True)
class BundleHeader:
    made_by: str = ""
    """``prepare``, ``split``, ``import`` or ``writer``."""
    recipe: dict[str, Any] | None = None
    """As it was stored, so without the keys that later releases added."""
    numerics: int | None = None
    """The revision of decoding and of the audio chain. None means that the rows are not just the recipe's."""
    revisions: dict[str, int] | None = None
    """The revision of each kind of stream in the recipe. Without them, all are 1."""
    tools: dict[str, str] | None = None
    """The versions of outside programs that decided labels."""
    kernel_streams: list[str] | None = None
    """The streams that the compiled kernel made. With a list, even an empty one, it took the quality measures too."""
    part: str | None = None
    """In a split, this part's name."""
    replaced: list[str] | None = None
    """The recipe's streams whose rows a ``Writer`` has replaced."""
    cache: dict[str, Any] | None = None
    """From a ``Writer`` with a cache: the digest of its ``key``, and those of the utterances that it ``skipped``."""
    recipes: dict[str, dict[str, Any]] | None = None
    """In a copy of a mix, the recipes of its other corpora, by the key that their utterances have in a column."""
    made_with: dict[str, Any] | None = None
    """The ``command`` that ``update`` runs again, its ``options`` that decide the contents, and our ``version``."""
    places: dict[str, list[str]] | None = None
    """See ``bundle.places``."""
    points_into: list[str] | None = None
    """In a part that has no rows, the names of the ``places`` of the bundles that have them, in order."""
    points_at: str | None = None
    """The ``fingerprint`` that those had when the part was made."""

    @property
    def is_by_soxr_alone(self) -> bool:
        """Whether every source was decoded at its own rate and resampled by soxr, with or without the kernel."""
        return self.numerics == 1

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "BundleHeader":
        return cls(**{key: document[key] for key in vars(cls()) if key in document})

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None or key == "recipe"}
