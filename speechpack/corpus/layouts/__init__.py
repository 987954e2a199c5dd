"""The registry of layouts. Each is a module with ``find`` and ``read``."""

import re
from collections.abc import Iterator
from typing import Protocol

from speechpack.core.errors import choose
from speechpack.corpus.files import Corpus
from speechpack.corpus.layouts import (
    aishell3,
    audio,
    audiofolder,
    baker,
    bliss,
    blizzard,
    commonvoice,
    festival,
    filelist,
    json_list,
    kaldi,
    lhotse,
    librispeech,
    libritts,
    ljspeech,
    mailabs,
    nemo,
    oggzip,
    prompts,
    sidecar,
    sphinx,
    timit,
    vctk,
)
from speechpack.corpus.record import ListedUtterance
from speechpack.corpus.unexplained import no_layout


class Layout(Protocol):
    def find(self, corpus: Corpus) -> list[str]:
        """The lists that this layout recognises, if any."""

    def read(self, corpus: Corpus, path: str) -> Iterator[ListedUtterance]:
        """The utterances of one of those lists."""


LAYOUTS: dict[str, Layout] = {  # from the most specific to the most general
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
    "aishell3": aishell3,
    "baker": baker,
    "festival": festival,
    "blizzard": blizzard,
    "audiofolder": audiofolder,
    "ljspeech": ljspeech,
    "nemo": nemo,
    "sphinx": sphinx,
    "filelist": filelist,
    "prompts": prompts,
    "sidecar": sidecar,
    "json": json_list,
    "audio": audio,
}


def detect(corpus: Corpus, asked: str | None) -> tuple[str, Layout, list[str]]:
    if asked:
        name = re.sub(r"[-_ ]", "", asked.lower())
        layout = choose("layout", name, LAYOUTS)
        if layout in (audio, sidecar):
            return name, layout, [corpus.tree.root]
        if lists := [corpus.given] if corpus.given else layout.find(corpus):
            return name, layout, lists
    else:
        for name, layout in LAYOUTS.items():
            if lists := layout.find(corpus):
                return name, layout, lists
    raise no_layout(corpus, asked)
