"""The pages of the manual, and the blocks of code in them.

The words after a block's three backticks say how it is run:

    sh, bat         A command on each line. One that ends in & stays running until the page ends.
    python          Code. The blocks of a page share their names.
    text            Lines that the block above printed, in this order.
    ... shows=PATH  Lines that this file holds, in this order.
    ... save=PATH   A file that the reader saves, for the commands right below.
    ... slow|heavy  It is run only by the test with this marker.

In lines that are compared, ... stands for any text, and all white space is alike.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from helpers import ROOT
from markdown_it import MarkdownIt
from markdown_it.token import Token

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
SHORT_PATH = sorted(ROOT.glob("docs/[0-9]-*.md"))


@dataclass(frozen=True)
class Block:
    place: str
    text: str
    language: str = ""
    marker: str | None = None
    shows: str | None = None
    save: str | None = None


@cache
def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page: Path) -> list[Block]:
    found = []
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            language, *words = token.info.split() or [""]
            fields = dict(word.split("=") if "=" in word else ("marker", word) for word in words)
            if language == "text" and found:
                fields["marker"] = found[-1].marker
            found.append(Block(f"{page.name}:{token.map[0] + 1}", token.content, language, **fields))
    return found


def links(page: Path) -> list[str]:
    inline = [child for token in tokens(page) for child in token.children or []]
    return [child.attrGet("href") or child.attrGet("src") for child in inline if child.type in ("link_open", "image")]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def missing_line(shown: str, actual: str) -> str | None:
    """The first line of `shown` that `actual` lacks, or has out of order."""
    lines = (" ".join(line.replace("\\", "/").split()) for line in actual.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if line != "..." and not any(re.fullmatch(pattern, candidate) for candidate in lines):
            return line
    return None
