"""A bundle that holds a waveform, read as a corpus. Workers take the samples straight from its files."""

import os
from collections.abc import Iterator
from pathlib import Path

from speechpack.audio.recording import Segment
from speechpack.bundle.native import NativeFile
from speechpack.bundle.reader import BundleReader
from speechpack.bundle.shards import indexed_files
from speechpack.core.errors import CorpusError
from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.listing import Listing, Subset, list_as
from speechpack.corpus.record import WHOLE, ListedUtterance, extra
from speechpack.storage.archives import ARCHIVE_NAME, Archives
from speechpack.storage.hdf import is_hdf
from speechpack.storage.members import Member
from speechpack.storage.tree import Tree

LAYOUT = "bundle"


def is_bundle(path: Path) -> bool:
    """A corpus may have an ``index.json`` of its own, and a tar may begin with an HDF5 file."""
    if path.is_dir():
        return bool(indexed_files(path))
    return is_hdf(path) and not ARCHIVE_NAME.search(path.name)


class BundleLayout:
    def __init__(self, bundle: BundleReader) -> None:
        name = bundle.own_waveform
        if name is None or not bundle.has_checksums:
            raise CorpusError(
                f"{bundle.name} holds no waveform, so it is no corpus; name the corpus that it was made from, with "
                "--reuse to keep its features. `speechpack import` copies and merges bundles"
            )
        self._bundle, self._name = bundle, name

    def find(self, corpus: Corpus) -> list[str]:
        return [os.fspath(self._bundle.paths[0])]

    def read(self, corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
        for index, stored in enumerate(self._bundle):
            audio, segment = self._samples(index)
            texts = stored.transcript or None, stored.raw_transcript or None, stored.speaker, stored.split
            yield ListedUtterance(stored.id, audio, *texts, segment, extra(stored.extra), line=index + 1)

    def _samples(self, index: int) -> tuple[Member, Segment]:
        """An utterance's stored samples, and the part of them that is not padding."""
        bundle, name, stream = self._bundle, self._name, self._bundle.streams[self._name]
        file, position = bundle.locate(index)
        assert isinstance(file, NativeFile)
        path, count, rate = (
            os.fspath(file.hdf.absolute_path),
            file.lengths[name].item(position),
            round(stream.frame_rate or 0),
        )
        crcs, duration = file.column(f"crc32/{name}"), bundle[index].duration or 0
        crc = None if crcs is None else int(crcs[position])
        place = f"{path}/{name}/{position + 1}", path, file.offset_of(name, position), count * stream.row_bytes
        is_padded = 0 < round(duration * rate) < count and bundle.recipe and name in bundle.recipe["streams"]
        return Member(*place, crc, pcm=(rate, stream.dtype.str)), Segment(end=duration) if is_padded else WHOLE


def as_corpus(bundle: BundleReader, options: ListOptions, archives: Archives) -> Corpus:
    path = bundle.paths[0]
    tree = Tree(os.fspath(path if path.is_dir() else path.parent), paths=())
    return Corpus(os.fspath(path), tree, options, archives)


def list_bundle(path: Path, output: Path, options: ListOptions, subset: Subset, archives: Archives) -> Listing:
    with BundleReader([path]) as bundle:
        bundle.refuse_as_output(output)
        corpus, layout = as_corpus(bundle, options, archives), BundleLayout(bundle)
        return list_as(corpus, LAYOUT, layout, layout.find(corpus), subset, root_first=False, is_chosen=True)
