import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import COMMAND, ROOT, run, run_process

from speechpack.cli import cli

sys.path.insert(0, str(ROOT / "docs"))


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


def test_the_readmes_commands_and_code_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "README.md").read_text("utf-8")
    shell = "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL))
    commands = re.findall(r"^(?:.*&& )?(?:\.venv/bin/)?speechpack (.+?)(?: +#.*)?$", shell, re.MULTILINE)
    assert len(commands) > 3
    for command in commands:
        run(*shlex.split(command))
    (code,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    exec(code, {})


def test_the_generated_pages_are_current():
    import generate

    for name, text in generate.pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run: python docs/generate.py"


def test_the_docs_name_every_reason_layout_and_page():
    from speechpack.corpus.layouts import LAYOUTS

    source = "".join(path.read_text("utf-8") for path in (ROOT / "speechpack").rglob("*.py"))
    raised = (
        r'(?:Fault\(|_Unusable\(|WHOLE_CORPUS,|\.warn\([\w.]+,|_leave_out\(.*,|notes\.append\(\(|notes\[)\s*"([a-z_]+)"'
    )
    reasons = set(re.findall(raised, source))
    assert len(reasons) > 45
    assert {reason for reason in reasons if f"`{reason}`" not in (ROOT / "docs/ledger.md").read_text("utf-8")} == set()
    assert all(f"`{name}`" in (ROOT / "docs/layouts.md").read_text("utf-8") for name in LAYOUTS)
    assert all(
        f"(docs/{path.name})" in (ROOT / "README.md").read_text("utf-8") for path in (ROOT / "docs").glob("*.md")
    )
