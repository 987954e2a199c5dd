"""Every block of the manual is run, in the order of its page. manual.py says how."""

import contextlib
import io
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import run, write
from manual import PAGES, SHORT_PATH, Block, blocks, missing_line
from page_files import HEAVY_SETUPS, SETUPS

import speechpack

NOT_GUIDES = {
    "benchmarks.md": "its commands are timed, and take hours of audio",
    "commands.md": "it is generated from --help",
    "development.md": "the tests of the kinds of stream run its code",
}
INSTALLING = {  # These need a package index. .ci/run installs and tests in these ways.
    "python3 -m venv .venv",
    ".venv/bin/pip install .",
    ".venv/bin/pip install -e .[test]",
    ".venv/bin/pytest -n 2",
    "py -m venv .venv",
    ".venv/Scripts/pip install .",
    ".venv/Scripts/pip install -e .[test]",
    ".venv/Scripts/pytest -n 2",
    "pip install --force-reinstall --no-cache-dir .",
}


class Reader:
    """One who pastes the blocks of a page into a shell and a Python prompt."""

    def __init__(self, names):
        self.names, self.printed, self.servers = names, None, []

    def follow(self, block):
        if block.save:
            write(block.save, block.text)
        elif block.shows:
            self.compare(block, Path(block.shows).read_text("utf-8"))
        elif block.language == "text":
            self.compare(block, self.printed)
        elif block.language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(block.text, block.place, "exec"), self.names)
            self.printed = printed.getvalue()
        elif block.language in ("sh", "bat"):
            text = block.text.replace("\\", "/") if block.language == "bat" else block.text
            commands = [command for line in on_this_machine(text).splitlines() for command in line.split(" && ")]
            self.printed = "".join(self.run(shlex.split(command, comments=True)) for command in commands)
        else:
            pytest.fail(f"{block.place}: there is no way to run this block; see tests/docs/manual.py")

    def compare(self, block, actual):
        line = missing_line(block.text, actual)
        assert line is None, f"{block.place} shows {line!r}, which is not in:\n{actual}"

    def run(self, words):
        if " ".join(words) in INSTALLING:
            return ""
        match words:
            case ["speechpack" | ".venv/bin/speechpack" | ".venv/Scripts/speechpack", *arguments]:
                return run(*arguments).output
            case ["python", *arguments]:
                return subprocess.check_output([sys.executable, *arguments], text=True)
            case ["dask", *arguments, "&"]:
                command = [sys.executable, "-m", "dask", *arguments, "--dashboard-address", "127.0.0.1:0"]
                self.servers.append(psutil.Popen(command))
                return ""
        pytest.fail(f"there is no way to run: {shlex.join(words)}")

    def close(self):
        for server in self.servers:
            processes = [server, *server.children(recursive=True)]
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()


def on_this_machine(commands):
    """A cluster becomes one worker on the loopback address, at a port that is free."""
    if "HOST" not in commands:
        return commands
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    return commands.replace("HOST", "127.0.0.1").replace("8786", port).replace("--nworkers 16", "--nworkers 1")


def readings():
    """The short path as one page, and each other page, once for each marker that its blocks have."""
    others = [[page] for page in PAGES if page not in SHORT_PATH and page.name not in NOT_GUIDES]
    for pages in [SHORT_PATH, *others]:
        found = [block for page in pages for block in blocks(page)]
        for marker in dict.fromkeys(block.marker for block in found):
            chosen = [block for block in found if block.marker in (None, marker)]
            marks = {None: (), "slow": pytest.mark.slow, "heavy": pytest.mark.heavy}[marker]
            yield pytest.param(pages[0].name, marker, chosen, id=f"{pages[0].stem}-{marker or 'quick'}", marks=marks)


@pytest.fixture
def batches_are_read(monkeypatch):
    """`batches` only plans, so an example could pass without ever making a batch."""
    plan = speechpack.batches

    def plan_and_read(*arguments, **options):
        batches = plan(*arguments, **options)
        assert batches[0].ids
        return batches

    monkeypatch.setattr(speechpack, "batches", plan_and_read)


@pytest.mark.usefixtures("batches_are_read")
@pytest.mark.parametrize(("page", "marker", "chosen"), list(readings()))
def test_the_examples_run_and_give_what_the_page_shows(tmp_path, monkeypatch, page, marker, chosen):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPEECHPACK_CACHE", str(tmp_path / ".cache"))
    names = SETUPS.get(page, dict)() or {}
    if marker == "heavy":
        names |= HEAVY_SETUPS.get(page, dict)()
    with contextlib.closing(Reader(names)) as reader:
        for block, following in zip(chosen, [*chosen[1:], None], strict=True):
            assert not block.save or (following and following.language == "sh"), f"no command uses {block.place}"
            reader.follow(block)


@pytest.mark.parametrize(
    ("language", "text"),
    [("", "speechpack recipes"), ("shell", "speechpack recipes"), ("yaml", "a: 1"), ("sh", "pip install torch")],
)
def test_a_block_with_no_way_to_run_fails(language, text):
    with pytest.raises(pytest.fail.Exception, match="no way to run"):
        Reader({}).follow(Block("page.md:1", text, language))


@pytest.mark.parametrize(
    ("shown", "missing"),
    [("a  1\n...\nc ...", None), ("c 3\na 1", "a 1"), ("a 1\na 1", "a 1"), ("b", "b"), ("b 2.", "b 2.")],
)
def test_shown_lines_must_all_be_there_in_order(shown, missing):
    assert missing_line(shown, "a\t1\nb 22\nc 3\n") == missing
