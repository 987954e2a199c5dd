"""The registry of layouts, in the order in which they are tried."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from speechpack.core.errors import choose
from speechpack.corpus.checks import no_layout
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import (
    folders,
    huggingface,
    kaldi,
    known,
    lhotse,
    lists,
    returnn,
    shards,
    timed,
    toolkits,
)
from speechpack.corpus.lists.tables import read_table
from speechpack.corpus.record import ListedUtterance


class Layout(NamedTuple):
    name: str
    find: Callable[[Corpus], list[str]]
    """The lists that this layout recognises, if any."""
    read: Callable[[Corpus, str], Iterable[ListedUtterance]]
    """The utterances of one of those lists."""


LAYOUTS = {  # from the most specific to the most general
    layout.name: layout
    for layout in (
        Layout("export", toolkits.find_export, toolkits.read_export),
        Layout("huggingface", huggingface.find, huggingface.read),
        Layout("kaldi", kaldi.find, kaldi.read),
        Layout("lhotse", lhotse.find, lhotse.read),
        Layout("bliss", returnn.find_bliss, returnn.read_bliss),
        Layout("oggzip", returnn.find_oggzip, returnn.read_oggzip),
        Layout("commonvoice", known.find_commonvoice, known.read_commonvoice),
        Layout("libritts", known.find_libritts, known.read_libritts),
        Layout("librispeech", known.find_librispeech, known.read_librispeech),
        Layout("vctk", known.find_vctk, known.read_vctk),
        Layout("timit", known.find_timit, known.read_timit),
        Layout("mailabs", known.find_mailabs, known.read_mailabs),
        Layout("mls", known.find_mls, known.read_mls),
        Layout("fleurs", known.find_fleurs, known.read_fleurs),
        Layout("aishell", known.find_aishell, known.read_aishell),
        Layout("aishell3", known.find_aishell3, known.read_aishell3),
        Layout("baker", known.find_baker, known.read_baker),
        Layout("festival", toolkits.find_festival, toolkits.read_festival),
        Layout("blizzard", known.find_blizzard, known.read_blizzard),
        Layout("gigaspeech", known.find_gigaspeech, known.read_gigaspeech),
        Layout("nemotarred", shards.find_nemo_tarred, shards.read_nemo_tarred),
        Layout("webdataset", shards.find_webdataset, shards.read_webdataset),
        Layout("audiofolder", lists.find_audiofolder, lists.read_audiofolder),
        Layout("ljspeech", lists.find_ljspeech, read_table),
        Layout("nemo", lists.find_nemo, lists.read_nemo),
        Layout("sphinx", toolkits.find_sphinx, toolkits.read_sphinx),
        Layout("filelist", lists.find_filelist, lists.read_filelist),
        Layout("segments", lists.find_segments, read_table),
        Layout("prompts", lists.find_prompts, lists.read_prompts),
        Layout("timed", timed.find, timed.read),
        Layout("sidecar", folders.find_sidecar, folders.read_sidecar),
        Layout("stm", toolkits.find_stm, toolkits.read_stm),
        Layout("json", lists.find_json, lists.read_nemo),
        Layout("audio", folders.find_audio, folders.read_audio),
    )
}


def detect(corpus: Corpus, asked: str | None) -> tuple[Layout, list[str]]:
    if asked:
        layout = choose("layout", re.sub(r"[-_ ]", "", asked.lower()), LAYOUTS)
        if layout.name in ("audio", "sidecar", "webdataset"):
            return layout, [corpus.tree.root]
        if found := [corpus.given] if corpus.given else layout.find(corpus):
            return layout, found
    else:
        for layout in LAYOUTS.values():
            if found := layout.find(corpus):
                return layout, found
    raise no_layout(corpus, asked)
