import re
import subprocess
import sys

import pytest
from helpers import COMMAND, run_process

from speechpack.cli import cli


@pytest.mark.parametrize("name", cli.commands)
def test_help_opens_with_an_example_and_offers_json(name):
    text = run_process(name, "-h").stdout
    assert f"  speechpack {name}" in text and "--json" in text


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "click" in result.stderr and not re.search(r"numpy|h5py|yaml|msgspec", result.stderr)


def test_exit_codes_come_without_a_traceback(tmp_path):
    for arguments, code in ((["prepare"], 2), (["prepar"], 2), (["inspect", tmp_path / "x"], 1), (["recipes"], 0)):
        result = run_process(*arguments)
        assert result.returncode == code and "Traceback" not in result.stderr


def test_a_closed_pipe_ends_quietly(example_bundle):
    process = subprocess.Popen(
        [*COMMAND, "stats", example_bundle, "-v"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert process.stderr.read() == b""


def test_recipe_names_complete_in_the_shell():
    environment = {
        "_SPEECHPACK_COMPLETE": "bash_complete",
        "COMP_WORDS": "speechpack prepare -r whi",
        "COMP_CWORD": "3",
    }
    assert run_process(env=environment).stdout.split() == ["plain,whisper-128", "plain,whisper-80"]
