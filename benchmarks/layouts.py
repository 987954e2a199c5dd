"""The cost of listing a corpus by a layout file, against that of the same rows as a detected list.

python benchmarks/layouts.py [ROWS]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from speechpack.corpus.files import Corpus, ListOptions
from speechpack.corpus.layouts import detect
from speechpack.corpus.listing import Subset, list_as
from speechpack.corpus.tree import Tree
from speechpack.layout.language import parse_layout
from speechpack.storage.archives import Archives

LAYOUT = """audio: "wavs/{id}.wav"
lists:
  - files: prompts.tsv
    line: "{id} {text}"
"""


def cost(folder, rows, layout):
    """CPU seconds and peak megabytes. The audio is only named, since listing opens none of it."""
    tree = Tree(folder, ["prompts.tsv", *(f"wavs/u{number:07}.wav" for number in range(rows))])
    corpus, start = Corpus(tree, tree, ListOptions(), Archives()), time.process_time()
    detected = detect(corpus, layout and parse_layout(layout, "layout.yaml"))
    assert len(list_as(corpus, detected, Subset(), root_first=False, is_chosen=False).manifest) == rows
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(rows):
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        with Path(folder, "prompts.tsv").open("w") as file:
            file.writelines(f"u{number:07}\tThis is sentence {number} of the list.\n" for number in range(rows))
        listed, stated = (pool.submit(cost, folder, rows, layout).result() for layout in (None, LAYOUT))
    for name, (seconds, megabytes) in (("list", listed), ("layout file", stated)):
        print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB")
    print(f"ratio: {stated[0] / listed[0]:.2f} in time, {stated[1] / listed[1]:.2f} in memory")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
