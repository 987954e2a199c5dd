"""Hugging Face audiofolder: ``metadata.csv``, ``.jsonl`` or ``.parquet`` with a ``file_name`` column."""

import io
from collections.abc import Iterator
from typing import Any

from speechpack.core.errors import CorpusError, require
from speechpack.corpus.files import Corpus, split_named
from speechpack.corpus.lists.json_rows import read_objects
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance
from speechpack.storage.members import open_file
from speechpack.storage.paths import basename, dirname


def find(corpus: Corpus) -> list[str]:
    if corpus.given and corpus.given.endswith(".parquet"):  # it has no audio inside, or an earlier layout had taken it
        return [corpus.given]
    return [
        path
        for path in corpus.named(r"metadata\.(csv|jsonl|parquet)")
        if path.endswith(".parquet") or any("file_name" in line for line in corpus.sample(path)[:4])
    ]


def read(corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
    utterances: Iterator[ListedUtterance]
    if path.endswith(".parquet"):
        utterances = read_objects(corpus, path, _parquet_rows(path))
    elif corpus.is_json(path):
        utterances = read_objects(corpus, path, corpus.objects(path))
    else:
        utterances = read_table(corpus, path)
    own_split = split_named(name) if (name := basename(dirname(path))).isalpha() else None
    for utterance in utterances:
        folders = getattr(utterance.audio, "name", "").rpartition("/")[0]
        utterance.split = utterance.split or split_named(folders) or own_split
        yield utterance


def _parquet_rows(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    parquet = require("pyarrow.parquet", "parquet", f"{path}")
    try:
        with open_file(path) as file:
            batches = parquet.ParquetFile(io.BytesIO(file.read())).iter_batches(use_threads=False)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), start=1)
    except (OSError, ValueError) as error:
        raise CorpusError(f"{path} is not a readable Parquet file; fetch it again") from error
