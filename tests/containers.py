"""Ways to put clips into archives and tables."""

import io
import json
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import soundfile
from helpers import RATE, files_in, sentence, speech, write

AUDIO = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])


def clip(number=0, seconds=0.5, format="FLAC"):
    soundfile.write(data := io.BytesIO(), speech(seconds, number), RATE, format=format)
    return data.getvalue()


def write_tar(path, members, compression=""):
    with tarfile.open(write(path, b""), f"w:{compression}") as tar:
        for name, content in members.items():
            data, info = content if isinstance(content, bytes) else content.encode(), tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(write(path, b""), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def archived(folder, path):
    """A folder as an archive with one top folder, of the kind that its name says."""
    members = {f"top/{name}": data for name, data in files_in(folder).items()}
    if path.suffix == ".zip":
        return write_zip(path, members)
    return write_tar(path, members, path.name.partition(".tar")[2].lstrip("."))


def table_of(numbers, features=None, **columns):
    """Rows as `datasets` stores them. A column that is None is left out."""
    audio = pyarrow.array([{"bytes": clip(n, 0.1), "path": f"clip{n}.flac"} for n in numbers], AUDIO)
    usual = {"id": [f"u{n:03}" for n in numbers], "audio": audio, "text": list(map(sentence, numbers))}
    described = {"info": {"features": {"audio": {"_type": "Audio"}, **(features or {})}}}
    table = pyarrow.table({name: values for name, values in (usual | columns).items() if values is not None})
    return table.replace_schema_metadata({"huggingface": json.dumps(described)})


def write_parquet(path, table, **options):
    pyarrow.parquet.write_table(table, write(path, b""), **{"row_group_size": 3} | options)
    return path


def write_arrow(path, table):
    with pyarrow.ipc.new_stream(str(write(path, b"")), table.schema) as writer:
        writer.write_table(table, max_chunksize=3)
    return path


def write_shard(path, numbers):
    members = {}
    for n in numbers:
        members |= {f"u{n:03}.json": json.dumps({"text": sentence(n)}), f"u{n:03}.flac": clip(n, 0.1)}
    return write_tar(path, members)
