"""What differs between systems: open files, paths, consoles and the way that workers start."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import COMMAND, IS_WINDOWS, contents, run_process, speech, write, write_audio

import speechpack
from speechpack.storage import system


@pytest.mark.parametrize("shard_size", [None, "20kB"])
def test_a_bundle_is_replaced_while_it_is_open_and_mapped(corpus, tmp_path, shard_size):
    speechpack.prepare(corpus, tmp_path / "out", shard_size=shard_size)
    with speechpack.open(tmp_path / "out") as old:
        batches = speechpack.batches(old, batch_size=6)
        before = batches[0]["mel"]
        for number in (50, 51):
            write_audio(corpus / "wavs/u000.wav", speech(0.3, number))
            assert speechpack.prepare(corpus, tmp_path / "out", shard_size=shard_size)["reused"] == 5
        assert np.array_equal(batches[0]["mel"], before)
        assert not np.array_equal(old[0]["mel"], speechpack.open(tmp_path / "out")[0]["mel"])
    speechpack.prepare(corpus, tmp_path / "out", shard_size=shard_size)
    assert not list(tmp_path.rglob("*.partial"))


def test_a_list_with_this_systems_own_paths_stores_slashes(tmp_path):
    paths = [write_audio(tmp_path / f"my été/{name}.wav", speech(0.3, n)) for n, name in enumerate(["a/1", "b c/é"])]
    lines = [f"{str(path).lower() if IS_WINDOWS else path}|Text {n}\r\n" for n, path in enumerate(paths)]
    for place in ("my été/list.txt", "elsewhere/list.txt"):
        speechpack.prepare(write(tmp_path / place, "".join(lines)), tmp_path / "b.h5", force=True)
        assert speechpack.open(tmp_path / "b.h5").ids == ["a/1", "b c/é"]
        assert speechpack.inspect(tmp_path / "b.h5", id="b c/é")["utterance"]["source"] == "b c/é.wav"


def test_ids_that_windows_forbids_as_file_names_are_exported(tmp_path):
    ids = ["con", "NUL.x", "a:b", "what?", "end.", 'q"|<*>']
    with speechpack.Writer(tmp_path / "b.h5", {"x": {"dim": 1}}) as writer:
        for number, id in enumerate(ids):
            writer.add(id, {"x": [number]})
    speechpack.export_bundle(tmp_path / "b.h5", tmp_path / "out", format="npy")
    names = {path.name.lower().partition(".")[0] for path in (tmp_path / "out/x").iterdir()}
    assert len(names) == 6 and not names & {"con", "nul"} and not set("".join(names)) & set(':?"|<*>')
    speechpack.import_bundle(tmp_path / "out", tmp_path / "back.h5")
    assert contents(tmp_path / "back.h5") == contents(tmp_path / "b.h5")


def test_a_console_that_is_not_utf8(corpus, tmp_path):
    write(corpus / "prompts.tsv", "u000\t你好 ə\n")
    speechpack.prepare(corpus, tmp_path / "b.h5")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "\\u4f60" in run_process("inspect", tmp_path / "b.h5", "--id", "u000", env=environment).stdout
    write(tmp_path / "mine.yaml", "extends: hifigan\nstreams: {text: {symbols: [<pad>, <unk>, é, ə]}}")
    saved = subprocess.check_output([*COMMAND, "recipes", tmp_path / "mine.yaml"], env=environment)
    assert speechpack.load_recipe(write(tmp_path / "saved.yaml", saved)) == speechpack.load_recipe(
        tmp_path / "mine.yaml"
    )


@pytest.mark.parametrize("with_thread", [False, True])
def test_a_script_needs_no_main_guard_and_gets_no_warning(corpus, tmp_path, with_thread):
    script = f"""
import sys, threading, time, speechpack
print("started")
if {with_thread}:
    threading.Thread(target=time.sleep, args=[99], daemon=True).start()
print(speechpack.prepare(sys.argv[1], sys.argv[2], jobs=2)["packed"])
"""
    command = [sys.executable, "-W", "always", write(tmp_path / "script.py", script), corpus, tmp_path / "b.h5"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("started\n6\n", "")


@pytest.mark.skipif(not IS_WINDOWS, reason="other shells expand patterns by themselves")
def test_patterns_and_quotes_for_the_shells_of_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("[v] 1.h5", "[v] 2.h5", "v"):
        write(tmp_path / name, "")
    assert system.expanded(["[v]*.h5", "[v]", "a ? b"]) == ["[v] 1.h5", "[v] 2.h5", "[v]", "a ? b"]
    words = [r"C:\été\a.h5", r"C:\my data\a.h5", "streams.pitch={}", "$a"]
    assert list(map(system.quote, words)) == [words[0], f'"{words[1]}"', f'"{words[2]}"', "'$a'"]
