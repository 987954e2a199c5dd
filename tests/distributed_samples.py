"""What the reference samples of containers hold, read without speechpack.

Each function returns the layout and, by id, the transcript, speaker, split and samples.
"""

import gzip
import io
import json
import re
import tarfile
import zipfile
from functools import partial

import pyarrow.parquet
import soundfile
import soxr

SPLITS = {"validation": "dev"}


def decoded(data, start=0, end=None):
    samples, rate = soundfile.read(io.BytesIO(data), dtype="float32")
    samples = samples if rate == 16000 else soxr.resample(samples, rate, 16000)
    return samples[round(start * 16000) : None if end is None else round(end * 16000)]


def members(*paths):
    found = {}
    for path in paths:
        with tarfile.open(path) as tar:
            found |= {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
    return found


def hugging_face(name, folder):
    rows = {}
    for path in (folder / name).glob("*/*-of-*"):
        is_parquet = path.suffix == ".parquet"
        table = pyarrow.parquet.read_table(path) if is_parquet else pyarrow.ipc.open_stream(path).read_all()
        split = path.name.partition("-")[0] if is_parquet else path.parent.name
        for row in table.to_pylist():
            rows[row["id"]] = (
                row["text"],
                str(row["speaker_id"]),
                SPLITS.get(split, split),
                decoded(row["audio"]["bytes"]),
            )
    return "huggingface", rows


def webdataset(folder):
    files = members(*(folder / "webdataset").rglob("*.tar"))
    rows = (json.loads(data) for name, data in files.items() if name.endswith(".json"))
    return "webdataset", {
        r["id"]: (r["text"].strip(), r["speaker"], None, decoded(files[f"{r['id']}.mp3"])) for r in rows
    }


def nemo_tarred(folder):
    files, rows = members(*(folder / "nemo_tarred").glob("*.tar")), {}
    for row in map(json.loads, (folder / "nemo_tarred/tarred_audio_manifest.json").read_text("utf-8").splitlines()):
        name, start = re.sub(r"-sub\d", "", row["audio_filepath"]), row.get("offset")
        id = name.removesuffix(".flac") + (f"_{round(start * 1000):08}" if start else "")
        rows[id] = row["text"], None, None, decoded(files[name], start or 0, start and start + row["duration"])
    return "nemotarred", rows


def shar(folder):
    files = members(*(folder / "shar").glob("*.tar"))
    lines = (
        line for path in (folder / "shar").glob("*.gz") for line in gzip.decompress(path.read_bytes()).splitlines()
    )
    rows = (json.loads(line)["supervisions"][0] for line in lines)
    return "lhotse", {r["id"]: (r["text"], r["speaker"], None, decoded(files[f"{r['id']}.flac"])) for r in rows}


def mls(folder):
    rows = {}
    for path in (folder / "mls").rglob("transcripts.txt"):
        for id, text in (line.split("\t") for line in path.read_text("utf-8").splitlines()):
            audio = next(path.parent.rglob(f"{id}.opus"))
            rows[id] = text, audio.parents[1].name, path.parent.name, decoded(audio.read_bytes())
    return "mls", rows


def fleurs(folder):
    files, rows = members(*(folder / "fleurs").rglob("*.tar.gz")), {}
    for path in (folder / "fleurs").rglob("*.tsv"):
        for _, name, _, text, *_ in (line.split("\t") for line in path.read_text("utf-8").splitlines()):
            rows[name.removesuffix(".wav")] = text, None, path.stem, decoded(files[f"{path.stem}/{name}"])
    return "fleurs", rows


def tedlium(folder):
    rows = {}
    for path in (folder / "tedlium").rglob("*.stm"):
        for talk, _, speaker, start, end, _, *words in map(str.split, path.read_text("utf-8").splitlines()):
            if words not in ([], ["ignore_time_segment_in_scoring"]):
                samples = decoded((path.parents[1] / f"sph/{talk}.sph").read_bytes(), float(start), float(end))
                rows[f"{talk}_{round(float(start) * 1000):08}"] = (
                    " ".join(words),
                    speaker,
                    path.parents[1].name,
                    samples,
                )
    return "stm", rows


def gigaspeech(folder):
    rows = {}
    for audio in json.loads((folder / "gigaspeech/GigaSpeech.json").read_text("utf-8"))["audios"]:
        for s in audio["segments"]:
            samples = decoded((folder / "gigaspeech" / audio["path"]).read_bytes(), s["begin_time"], s["end_time"])
            split = {"{DEV}": "dev", "{TEST}": "test"}.get(s["subsets"][0], "train")
            rows[s["sid"]] = s["text_tn"].replace(" <PERIOD>", "."), None, split, samples
    return "gigaspeech", rows


def aishell(folder):
    rows = {}
    for line in next((folder / "aishell").rglob("*.txt")).read_text("utf-8").splitlines():
        id, text = line.split(maxsplit=1)
        audio = next((folder / "aishell").rglob(f"{id}.wav"))
        rows[id] = text.strip(), audio.parent.name, audio.parents[1].name, decoded(audio.read_bytes())
    return "aishell", rows


def librispeech(folder):
    with zipfile.ZipFile(folder / "archives/dev-clean.zip") as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    lines = (line for name, data in files.items() if name.endswith("trans.txt") for line in data.decode().splitlines())
    rows = (line.split(maxsplit=1) for line in lines)
    return "librispeech", {id: (text, id.split("-")[0], "dev-clean", decoded(files[f"{id}.flac"])) for id, text in rows}


SAMPLES = {
    **{name: partial(hugging_face, name) for name in ("hf_parquet", "hf_arrow")},
    **{read.__name__: read for read in (webdataset, nemo_tarred, shar, mls, fleurs, tedlium, gigaspeech, aishell)},
    **dict.fromkeys(("archives/dev-clean.zip", "archives/dev-clean.tar.gz"), librispeech),
}
