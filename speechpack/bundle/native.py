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
        names: list[str] = []
        with self.hdf.reading() as h5:
            for name, item in h5[schema.UTTERANCES].items():
                is_per_stream = isinstance(item, h5py.Group) and name in ("crc32", "zero_code")
                if is_per_stream:
                    names += [f"{name}/{stream}" for stream in item]
                elif isinstance(item, h5py.Dataset) or "ends" in item:
                    names.append(name)
        return names

    def read_column(self, name: str) -> Column | None:
        path = f"{schema.UTTERANCES}/{name}"
        with self.hdf.reading() as h5:
            if path not in h5:
                return None
            column: Column
            if isinstance(h5[path], h5py.Group):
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
