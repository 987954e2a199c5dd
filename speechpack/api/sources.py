"""What a bundle was packed from: an utterance's sound from its source, and a bundle that is itself a corpus."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from speechpack import kernel
from speechpack.audio.clip import Clip, resampled_length
from speechpack.audio.pcm import BareSamples
from speechpack.audio.recording import AS_IN_OLD_BUNDLES, OpenRecordings, Recording, Segment
from speechpack.bundle import stores
from speechpack.bundle.clips import Source
from speechpack.bundle.origins import as_origins, is_from_a_split
from speechpack.bundle.places import COPIED_FROM, ORIGINS, places_of, united
from speechpack.bundle.reader import BundleReader, unknown_sources
from speechpack.bundle.schema import CRC, BundleHeader, StreamInfo
from speechpack.bundle.shards import indexed_files
from speechpack.bundle.splits import part_names, split_names
from speechpack.core.arrays import Array
from speechpack.core.errors import CorpusError, Fault, SpeechpackError, option, some
from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.layouts import Detected, Layout, detect
from speechpack.corpus.listing import Listing, Subset, list_as, locations_by_name
from speechpack.corpus.record import WHOLE, ListedUtterance, extra
from speechpack.corpus.roots import audio_folder_of, open_corpus
from speechpack.corpus.tree import Tree
from speechpack.features.chain import Chain, Signal, run_chain
from speechpack.formats.tables.arrow import open_table
from speechpack.kernel import Kernel
from speechpack.recipe.loader import resolve
from speechpack.storage.archives import ARCHIVE_NAME, Archives
from speechpack.storage.cells import table_errors
from speechpack.storage.files import Damaged
from speechpack.storage.hdf import is_hdf
from speechpack.storage.locations import Content, DiskFile, InMemory, Location
from speechpack.streams.extractor import chain_of
from speechpack.streams.kinds.sound import Waveform, WaveformMaker
from speechpack.streams.recipe import Recipe

BUNDLE_LAYOUT = "bundle"


def is_bundle(path: Path) -> bool:
    """A corpus may have an ``index.json`` of its own, and a tar may begin with an HDF5 file."""
    if path.is_dir():
        return bool(indexed_files(path))
    return is_hdf(path) and not ARCHIVE_NAME.search(path.name)


class _EncodedSamples(BareSamples, frozen=True, kw_only=True):
    """A waveform that is not stored plain. Its contents are the samples, as if it were."""

    stream: StreamInfo
    count: int

    def content(self) -> Content:
        return InMemory(b"", self.count * self.stream.row_bytes, self._decode)

    def open(self) -> IO[bytes]:
        return self.content().file()

    def _decode(self) -> bytes:
        with BareSamples.open(self) as file:
            data = np.frombuffer(file.read(), np.uint8)
        with suppress(stores.Malformed):
            if crc32(data) == self.crc:
                return stores.decode_whole(self.stream, data).tobytes()
        raise Damaged("it does not match its container's checksum")


class BundleLayout:
    def __init__(self, bundle: BundleReader) -> None:
        name = bundle.own_waveform
        if name is None or not bundle.has_checksums or bundle.streams[name].store == "source":
            raise CorpusError(
                f"{bundle.name} holds no waveform, so it is no corpus; name the corpus that it was made from, with "
                "--reuse to keep its features. `speechpack import` copies and merges bundles"
            )
        self._bundle, self._name = bundle, name
        path = os.fspath(bundle.paths[0])
        self.detected = Detected(Layout(BUNDLE_LAYOUT, lambda _: [path], self.read), (path,))

    def read(self, corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
        for index, (stored, split) in enumerate(zip(self._bundle, split_names(self._bundle), strict=True)):
            audio, segment = self._samples(index)
            texts = stored.transcript or None, stored.raw_transcript or None, stored.speaker, split or None
            yield ListedUtterance(stored.id, audio, *texts, segment, extra(stored.extra), line=index + 1)

    def _samples(self, index: int) -> tuple[Location, Segment]:
        """An utterance's stored samples, and the part of them that is not padding."""
        bundle, name = self._bundle, self._name
        file, position = bundle.locate_rows(index)
        stream, path = file.streams[name], os.fspath(file.hdf.absolute_path)
        count, rate, duration = file.lengths[name].item(position), round(stream.frame_rate or 0), bundle[index].duration
        (start,), (stop,) = file.extents(name, np.array([position])) or ([0], [0])
        crc = file.value(f"{CRC}/{name}", position)
        place = f"{path}/{name}/{position + 1}", path, int(start), int(stop - start), None if crc is None else int(crc)
        is_padded = 0 < round((duration or 0) * rate) < count and bundle.recipe and name in bundle.recipe["streams"]
        samples = BareSamples(*place, rate=rate, encoding=stream.dtype.str)
        if stream.is_encoded:
            samples = _EncodedSamples(*place, rate=rate, encoding=stream.dtype.str, stream=stream, count=count)
        return samples, Segment(end=duration) if is_padded else WHOLE


def as_corpus(bundle: BundleReader, options: ListOptions, archives: Archives) -> Corpus:
    path = bundle.paths[0]
    tree = Tree(os.fspath(path if path.is_dir() else path.parent), paths=())
    return Corpus(os.fspath(path), tree, options, archives)


def list_bundle(path: Path, output: Path, options: ListOptions, subset: Subset, archives: Archives) -> Listing:
    with BundleReader.open([path]) as bundle:
        bundle.refuse_as_output(output)
        corpus = as_corpus(bundle, options, archives)
        listing = list_as(corpus, BundleLayout(bundle).detected, subset, root_first=False, is_chosen=True)
        places = united(map(places_of, bundle.leading_files))
        listing.has_parts = all(part_names(bundle))
        listing.origins = {name: paths for name, paths in places.items() if name.startswith(ORIGINS)}
        listing.origins |= {} if is_from_a_split(bundle) else as_origins(bundle, COPIED_FROM)
        return listing


CELL = re.compile(r"(?P<table>.*\.(?:parquet|arrow))/(?P<column>.+)/(?P<row>\d+)", re.IGNORECASE)
_OVERSHOOT_S = 1.0


class Origin(NamedTuple):
    """What a bundle records of an utterance's source."""

    id: str
    name: str
    digest: bytes
    rate: int
    segment: Segment
    num_samples: int | None = None
    sound: bytes | None = None
    """The digest of its samples."""

    @classmethod
    def of_source(cls, id: str, source: Source) -> "Origin":
        """That of a clip which is not packed."""
        segment = Segment(source.start, source.end, source.channel, overshoot_s=_OVERSHOOT_S)
        return cls(id, source.name, bytes.fromhex(source.digest), source.rate, segment)


def origin_of(bundle: BundleReader, index: int) -> Origin:
    file, position = bundle.locate(index)
    names = ("source_digest", "source_rate", "segment_start", "segment_end", "channel", "num_samples", "samples_digest")
    facts = [value for name in names if (value := file.value(name, position)) is not None]
    if not (source := bundle.text_of("source", index)) or len(facts) < len(names) or not file.recipe:
        raise unknown_sources(bundle)
    digest, rate, start, end, channel, num_samples, sound = (fact.tolist() for fact in facts)
    segment = Segment(start, None if end < 0 else end, None if channel < 0 else channel, overshoot_s=_OVERSHOOT_S)
    return Origin(bundle.id_of(index), source, bytes(digest), rate, segment, num_samples, bytes(sound))


class SourceFinder:
    """Finds recordings by the names that a bundle stores, which are relative to what ``prepare`` was given."""

    def __init__(self, root: Path, archives: Archives) -> None:
        self._root, self._archives = root, archives
        self._tables: dict[tuple[str, str], list[Location | None]] = {}

    def find(self, name: str) -> Location | None:
        unpacked = "/".join(part for part in name.split("/") if not ARCHIVE_NAME.search(part))
        for path in () if self._is_bundle else dict.fromkeys([name, unpacked]):
            if found := self._by_path(f"{self._folder}/{path}"):
                return found
        return self._listed.get(name)

    @cached_property
    def _is_bundle(self) -> bool:
        return is_bundle(self._root)

    @cached_property
    def _folder(self) -> str:
        return audio_folder_of(self._root, self._archives)

    def _by_path(self, path: str) -> Location | None:
        self._archives.enter_along(path)
        if self._archives.is_file(path):
            return self._archives.locate(path) or DiskFile(path)
        if (cell := CELL.fullmatch(path)) and self._archives.is_file(cell["table"]):
            cells, row = self._cells(cell["table"], cell["column"]), int(cell["row"])
            return cells[row - 1] if 0 < row <= len(cells) else None
        return None

    def _cells(self, path: str, column: str) -> list[Location | None]:
        if (path, column) not in self._tables:
            cells = self._tables[path, column] = []
            with suppress(*table_errors()):
                cells += (row.audio for row in open_table(self._archives.in_place(path)).rows(column, []))
        return self._tables[path, column]

    @cached_property
    def _listed(self) -> dict[str, Location]:
        """Only the corpus's own lists lead into a Kaldi archive, to another folder, or to a name in another form."""
        with suppress(SpeechpackError):
            if self._is_bundle:
                with BundleReader.open([self._root]) as bundle:
                    corpus = as_corpus(bundle, ListOptions(), self._archives)
                    return locations_by_name(corpus, BundleLayout(bundle).detected)
            corpus = open_corpus(self._root, None, ListOptions(), self._archives)
            return locations_by_name(corpus, detect(corpus, None))
        return {}


class SourceAudio:
    """Runs a bundle's audio chain on its sources, after checking each against a digest. Threads take turns."""

    def __init__(self, roots: tuple[Path, ...], archives: Archives | None = None) -> None:
        """A bundle that was copied from several corpora has a root for each."""
        self.roots, archives = roots, archives or Archives()
        self._finders = [SourceFinder(root, archives) for root in roots]
        self._chosen: dict[tuple[str, bytes], Location] = {}
        self._recipes: list[tuple[object, Recipe, Chain]] = []
        self._lock, self._owner, self._recordings = threading.Lock(), os.getpid(), OpenRecordings()

    def close(self) -> None:
        self._recordings.close()

    def order(self, bundle: BundleReader, index: int) -> tuple[object, ...]:
        origin = origin_of(bundle, index)
        return *self.locate(origin).order, origin.segment.start

    def read(self, bundle: BundleReader, index: int, rate: int | None = None) -> Array:
        if not rate:
            signal = self._signal(bundle, index)
            return signal.waveform(0, signal.length).copy()
        origin, (_, chain) = origin_of(bundle, index), self._resolved(bundle.recipe_at(index) or {})
        for_rate, engine = _as_packed(bundle.locate(index)[0].header, rate)
        with self._checked(origin, for_rate) as clip:
            start, stop = (_stored(bundle, name, index) for name in ("trim_start", "trim_stop"))
            return _at_rate(clip, chain, rate, start, stop, engine)

    def rows(self, bundle: BundleReader, index: int, name: str) -> Array:
        recipe, _ = self._resolved(bundle.recipe_at(index) or {})
        settings = recipe.streams[name]
        assert isinstance(settings, Waveform)
        return np.concatenate(list(WaveformMaker(name, settings, recipe).blocks(self._signal(bundle, index))))

    def _signal(self, bundle: BundleReader, index: int) -> Signal:
        origin, (_, chain) = origin_of(bundle, index), self._resolved(bundle.recipe_at(index) or {})
        for_rate, engine = _as_packed(bundle.locate(index)[0].header, chain.audio.sample_rate)
        with self._checked(origin, for_rate) as clip:
            signal = run_chain(clip.resampled(chain.audio.sample_rate, engine), chain, clip.peak)
            if signal.stop - signal.start != origin.num_samples:
                raise Fault("corrupt", "it now decodes to another length than when it was packed; run `prepare` again")
            return signal

    def clip(self, origin: Origin) -> Clip:
        """The samples as the source has them, before the chain."""
        with self._checked(origin, None) as clip:
            return clip

    @contextmanager
    def _checked(self, origin: Origin, for_rate: int | None) -> Iterator[Clip]:
        if self._owner != os.getpid():  # a fork has copied a lock and a decoder that belong to its parent
            self._lock, self._owner, self._recordings = threading.Lock(), os.getpid(), OpenRecordings()
        with self._lock:
            location = self.locate(origin)
            try:
                recording = self._recordings.get(location, origin.rate, version=location.version())
                clip = _checked_clip(recording, origin, for_rate)
                if origin.segment.end is None:
                    self.close()
                yield clip
            except (Fault, OSError) as error:
                self.close()
                what = f"{origin.name!r} in {some(self.roots)}, the source of {origin.id!r}"
                raise SpeechpackError(f"{what}: {error}") from None

    def _resolved(self, stored: dict[str, Any]) -> tuple[Recipe, Chain]:
        for known, recipe, chain in self._recipes:
            if known is stored or known == stored:
                return recipe, chain
        self._recipes.append((stored, recipe := resolve(stored), chain := chain_of(recipe)))
        return recipe, chain

    def locate(self, origin: Origin) -> Location:
        found = [location for finder in self._finders if (location := finder.find(origin.name))]
        if not found:
            raise SpeechpackError(
                f"{origin.name!r}, the source of {origin.id!r}, is not in {some(self.roots)}; "
                f"as {option('audio_root')}, give the folder, archive or list that `prepare` was given"
            )
        if len(found) == 1:
            return found[0]
        if (key := (origin.name, origin.digest)) not in self._chosen:  # several corpora have a file of this name
            self._chosen[key] = next((location for location in found if _has_digest(location, origin)), found[0])
        return self._chosen[key]


def _checked_clip(recording: Recording, origin: Origin, for_rate: int | None) -> Clip:
    """A segment is checked by its own samples, so that the rest of a long file is not read.

    Where those differ, the file's bytes decide, since lossy decoders differ between machines in their last bits.
    """
    segment, clip = origin.segment, None
    if origin.sound and (segment.start or segment.end is not None):
        with suppress(Fault):
            if (clip := recording.clip(segment, segment.start, for_rate=for_rate)).digest() == origin.sound:
                return clip
    if recording.source.digest() != origin.digest:
        raise Fault("corrupt", "it has changed since it was packed; restore it, or run `prepare` again")
    return clip or recording.clip(segment, segment.start, for_rate=for_rate)


def _stored(bundle: BundleReader, column: str, index: int) -> int:
    if (value := bundle.value_of(column, index)) is None:
        raise unknown_sources(bundle)
    return int(value)


def _as_packed(header: BundleHeader | None, rate: int) -> tuple[int, Kernel | None]:
    """The rate to decode for, and the kernel to resample with, so that the samples are those behind the stored rows."""
    if header and header.is_by_soxr_alone:
        return AS_IN_OLD_BUNDLES, None
    return rate, kernel.choose() if header and header.kernel_streams is not None else None


def _at_rate(clip: Clip, chain: Chain, rate: int, start: int, stop: int, engine: Kernel | None) -> Array:
    """What the chain kept, from ``start`` to ``stop`` at its own rate. The level is measured anew."""
    own_rate = chain.audio.sample_rate
    is_to_end = stop >= clip.length_at(own_rate)
    kept = slice(resampled_length(start, own_rate, rate), None if is_to_end else resampled_length(stop, own_rate, rate))
    audio = replace(chain.audio, sample_rate=rate, trim=None, gate=None, length=None, preemphasis=0)
    signal = run_chain(clip.resampled(rate, engine)[kept], Chain(audio, None, stores_integers=False), clip.peak)
    return signal.waveform(0, signal.length).copy()


def _has_digest(location: Location, origin: Origin) -> bool:
    with suppress(Fault, OSError), Recording(location, origin.rate) as recording:
        return recording.source.digest() == origin.digest
    return False
