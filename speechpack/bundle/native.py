"""A bundle that speechpack wrote: an ``HDFDataset`` with the group ``speechpack``."""

from dataclasses import replace
from typing import Any

import h5py

from speechpack.bundle import schema
from speechpack.bundle.columns import Column, Texts
from speechpack.bundle.hdf_dataset import HdfDataset
from speechpack.bundle.header import BundleHeader
from speechpack.core.arrays import Array
from speechpack.core.errors import BundleError
from speechpack.core.ledger import Ledger
from speechpack.features.moments import Moments
from speechpack.storage.hdf import HdfFile

_PER_STREAM = ("crc32", "zero_code")


class NativeFile(HdfDataset):
    format = "speechpack"

    @staticmethod
    def claims(h5: Any) -> bool:
        return schema.ROOT in h5

    def __init__(self, hdf: HdfFile, h5: Any, first: int) -> None:
        version = int(h5[schema.ROOT].attrs[schema.VERSION])
        if version > schema.FORMAT_VERSION:
            raise BundleError(
                f"{hdf.path} has bundle format version {version}, and this speechpack reads up to "
                f"{schema.FORMAT_VERSION}; upgrade speechpack"
            )
        header = hdf.document(schema.HEADER)
        super().__init__(hdf, h5, first, header["inputs"])
        self.header = BundleHeader.from_document(header)
        found = self.streams
        described = {name: self._complete(h5, name, facts) for name, facts in header["streams"].items()}
        self.streams = described | {name: found[name] for name in found if name not in described}

    def _complete(self, h5: Any, name: str, facts: dict[str, Any]) -> schema.StreamInfo:
        stream, model = self.streams[name], f"{schema.STREAMS}/{name}/model"
        return replace(
            stream,
            **{key: facts[key] for key in schema.DESCRIBED},
            traits=schema.traits_of(facts),
            labels=stream.labels if stream.sparse else None,
            model=self.hdf.array(model).tobytes() if model in h5 else None,
        )

    def column_names(self) -> list[str]:
        paths: list[bytes] = []
        with self.hdf.reading() as h5:
            utterances = h5[schema.UTTERANCES]  # its links are valid only while it is held
            utterances.id.links.visit(paths.append)
        names = [path.decode() for path in paths]
        groups = {name.rpartition("/")[0] for name in names}
        columns = []
        for name in names:
            group, _, last = name.rpartition("/")
            if group in _PER_STREAM or (not group and name not in groups):
                columns.append(name)
            elif last == "ends" and "/" not in group:
                columns.append(group)
        return columns

    def read_column(self, name: str) -> Column | None:
        path = f"{schema.UTTERANCES}/{name}"
        with self.hdf.reading() as h5:
            if path not in h5:
                return None
            column: Column
            if isinstance(h5py.h5o.open(h5.id, path.encode()), h5py.h5g.GroupID):
                column = Texts(self.hdf.array(f"{path}/utf8"), self.hdf.array(f"{path}/ends"))
            else:
                column = self.hdf.array(path)
            if len(column) != len(self):
                raise self.hdf.damaged(f"{path} has {len(column)} entries for {len(self)} utterances")
            return column

    def moments(self, name: str, which: str) -> Moments | None:
        path = f"{schema.STREAMS}/{name}/{which}"
        with self.hdf.reading() as h5:
            if path not in h5:
                return None
            return Moments(int(h5[path].attrs["frames"]), *self.hdf.array(path))

    def label_counts(self, name: str) -> Array | None:
        path = f"{schema.STREAMS}/{name}/label_counts"
        with self.hdf.reading() as h5:
            return self.hdf.array(path) if path in h5 else None

    def ledger(self) -> Ledger:
        with self.hdf.reading():
            return Ledger.from_document(self.hdf.document(schema.LEDGER))
