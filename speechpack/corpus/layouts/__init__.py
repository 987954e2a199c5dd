"""The registry of layouts. Each is a module with ``find`` and ``read``."""

import re
from collections.abc import Iterator
from typing import Protocol

from speechpack.core.errors import choose
from speechpack.corpus.checks import no_layout
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import (
    aishell,
    aishell3,
    audio,
    audiofolder,
    baker,
    bliss,
    blizzard,
    commonvoice,
    export,
    festival,
    filelist,
    fleurs,
    gigaspeech,
    huggingface,
    json_list,
    kaldi,
    lhotse,
    librispeech,
    libritts,
    ljspeech,
    mailabs,
    mls,
    nemo,
    nemo_tarred,
    oggzip,
    prompts,
    segments,
    sidecar,
    sphinx,
    stm,
    timed,
    timit,
    vctk,
    webdataset,
)
from speechpack.corpus.record import ListedUtterance


class Layout(Protocol):
    def find(self, corpus: Corpus) -> list[str]:
        """The lists that this layout recognises, if any."""

    def read(self, corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
        """The utterances of one of those lists."""


LAYOUTS: dict[str, Layout] = {  # from the most specific to the most general
    "export": export,
    "huggingface": huggingface,
    "kaldi": kaldi,
    "lhotse": lhotse,
    "bliss": bliss,
    "oggzip": oggzip,
    "commonvoice": commonvoice,
    "libritts": libritts,
    "librispeech": librispeech,
    "vctk": vctk,
    "timit": timit,
    "mailabs": mailabs,
    "mls": mls,
    "fleurs": fleurs,
    "aishell": aishell,
    "aishell3": aishell3,
    "baker": baker,
    "festival": festival,
    "blizzard": blizzard,
    "gigaspeech": gigaspeech,
    "nemotarred": nemo_tarred,
    "webdataset": webdataset,
    "audiofolder": audiofolder,
    "ljspeech": ljspeech,
    "nemo": nemo,
    "sphinx": sphinx,
    "filelist": filelist,
    "segments": segments,
    "prompts": prompts,
    "timed": timed,
    "sidecar": sidecar,
    "stm": stm,
    "json": json_list,
    "audio": audio,
}


def detect(corpus: Corpus, asked: str | None) -> tuple[str, Layout, list[str]]:
    if asked:
        name = re.sub(r"[-_ ]", "", asked.lower())
        layout = choose("layout", name, LAYOUTS)
        if layout in (audio, sidecar, webdataset):
            return name, layout, [corpus.tree.root]
        if lists := [corpus.given] if corpus.given else layout.find(corpus):
            return name, layout, lists
    else:
        for name, layout in LAYOUTS.items():
            if lists := layout.find(corpus):
                return name, layout, lists
    raise no_layout(corpus, asked)
