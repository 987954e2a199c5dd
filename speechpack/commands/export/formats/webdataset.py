"""WebDataset: tar shards in which each utterance has a ``.flac``, a ``.json`` and a ``.txt``."""

import io
import json
import tarfile
from collections.abc import Iterator
from itertools import count

from speechpack.commands.export.formats import speech
from speechpack.commands.export.formats.folder import ExportFolder

SHARD_BYTES = 500_000_000


def write(target: ExportFolder) -> None:
    for part, indices in speech.start(target, ".").items():
        samples = _samples(target, indices)
        waiting, numbers = next(samples, None), count()
        while waiting:
            with tarfile.open(target.folder / f"{part or 'shard'}-{next(numbers):06}.tar", "w") as shard:
                while waiting and shard.offset < SHARD_BYTES:
                    for name, data in waiting.items():
                        info = tarfile.TarInfo(name)
                        info.size = len(data)
                        shard.addfile(info, io.BytesIO(data))
                    waiting = next(samples, None)


def _samples(target: ExportFolder, indices: list[int]) -> Iterator[dict[str, bytes]]:
    """Each utterance's members."""
    for index, samples in target.sound.each(indices):
        key, row = target.keys[index], speech.row_of(target, index, len(samples))
        members = {f"{key}.flac": target.sound.as_flac(samples), f"{key}.json": json.dumps(row).encode()}
        yield members | ({f"{key}.txt": row["text"].encode()} if "text" in row else {})
