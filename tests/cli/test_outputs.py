"""No option of any command destroys a file that is the user's, and no output is half written."""

import errno
import gzip
import io
import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from helpers import (
    IS_WINDOWS,
    files_in,
    limited,
    on_posix,
    reasons,
    run,
    run_json,
    run_process,
    write,
    write_audio,
    write_corpus,
)
from matplotlib.figure import Figure
from PIL import Image

import speechpack
from speechpack.cli import cli

COMMANDS = {
    "prepare": ["prepare", "corpus", "--exclude", "left-out.txt", "-r", "recipe.yaml", "-j", "1", "-o"],
    "prepare shards": ["prepare", "corpus", "-r", "recipe.yaml", "-j", "1", "--shard-size", "1GB", "-o"],
    "segment": ["segment", "corpus", "--vad", "energy", "--min-duration", "0.1", "-o"],
    "split": ["split", "data/train.h5", "--test", "1", "-o"],
    "split shards": ["split", "data/train.h5", "--test", "1", "--shard-size", "1GB", "-o"],
    "import": ["import", "data/train.h5", "-o"],
    "import shards": ["import", "data/train.h5", "--shard-size", "1GB", "-o"],
    **{f"export {name}": ["export", "data/train.h5", "--format", name, "-o"] for name in ("wav", "npy", "kaldi")},
    **{f"stats {name}": ["stats", "data/train.h5", "--format", name, "-o"] for name in ("json", "npz", "returnn")},
    **{f"inspect {o}": ["inspect", "data/train.h5", "--id", "u001", o] for o in ("--wav", "--flagged", "--plot")},
    "inspect --html": ["inspect", "data/train.h5", "--html"],
}
OTHER_FILES = [
    "notes.txt",
    "20260101.h5",
    "dev.h5",
    "notes.png",
    "wavs/mine.wav",
    "audio/u001.npy",
    ".partial/a",
    "test/x",
]
TARGETS = [
    *("corpus", "corpus/wavs", "corpus/prompts.tsv", "corpus/ids", "corpus/wavs/u001.wav", "corpus/wavs/u005.wav"),
    *("data", "data/train.h5", "left-out.txt", "recipe.yaml", "link.wav"),
    *("other", "other/notes.txt", "other/notes.png", "numbered"),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write_corpus(folder / "corpus", 6)
    write(folder / "corpus/ids", "".join(f"u{number:03}\n" for number in range(6)))
    write(folder / "left-out.txt", "u005\n")
    write(folder / "recipe.yaml", "extends: waveform\n")
    speechpack.prepare(folder / "corpus", folder / "data/train.h5", recipe="waveform", exclude=folder / "left-out.txt")
    if not IS_WINDOWS:
        (folder / "link.wav").symlink_to("corpus/wavs/u002.wav")
    for name in [*(f"other/{name}" for name in OTHER_FILES), "numbered/00000.h5", "numbered/index.json"]:
        write(folder / name, f"my own {name}")
    return folder


def test_the_commands_below_are_all_that_write():
    covered = {(command[0], command[-1]) for command in COMMANDS.values()}
    options = ((name, option) for name, command in cli.commands.items() for option in command.params)
    writing = {(name, o.opts[0]) for name, o in options if o.name in ("output", "wav", "flagged", "html", "plot")}
    assert covered == writing - {("align", "-o")}  # it needs a minute of speech, which tests/listening has


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_no_output_option_loses_a_file_of_the_users(original, tmp_path, monkeypatch, name):
    before, command = files_in(original), COMMANDS[name]
    has_force = any("--force" in option.opts for option in cli.commands[command[0]].params)
    for number, (target, force) in enumerate((t, f) for t in TARGETS for f in {False, has_force}):
        if (name, target) == ("prepare", "data/train.h5"):
            continue  # that is its own output
        monkeypatch.chdir(shutil.copytree(original, tmp_path / str(number), symlinks=True))
        arguments = [*command, target, *(["--force"] if force else [])]
        CliRunner().invoke(cli, arguments, catch_exceptions=False, standalone_mode=False)
        assert before.items() <= files_in(Path.cwd()).items(), arguments


def has_labels(folder):
    """Whether the file system keeps labels. It asks the system, so a fault of ours cannot make a test skip."""
    probe = write(folder / "probe", "")
    with suppress(OSError, AttributeError):
        Path(f"{probe}:a").write_bytes(b"1") if IS_WINDOWS else os.setxattr(probe, "user.a", b"1")
        return not IS_WINDOWS or list(folder.glob("probe*")) == [probe]
    return False


@pytest.mark.parametrize("format", ["kaldi", "mxnet"])
def test_a_file_with_no_room_for_a_mark_is_ours_until_it_is_changed(with_features, tmp_path, format):
    if not has_labels(tmp_path):
        pytest.skip("this file system keeps no labels")
    path, theirs = tmp_path / "cmvn", tmp_path / "theirs"
    speechpack.stats(with_features, where="id != 'u000'", output=path, format=format)
    earlier = path.read_bytes()
    speechpack.stats(with_features, output=path, format=format)
    assert path.read_bytes() != earlier
    for other in (path, theirs):
        other.write_bytes(earlier)
        with pytest.raises(speechpack.SpeechpackError, match="not as speechpack wrote it"):
            speechpack.stats(with_features, output=other, format=format)
        assert other.read_bytes() == earlier


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_replaces_its_own_output(original, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    needs_label = name in ("stats returnn", "inspect --flagged") and not has_labels(tmp_path)
    force = ["--force"] if needs_label or name.startswith(("import", "export", "segment")) else []
    output = "result.tsv" if name == "segment" else "result"
    run(*COMMANDS[name], output)
    first = files_in(Path.cwd())
    write_audio("corpus/wavs/u001.wav")
    speechpack.prepare("corpus", "data/train.h5", recipe="waveform", jobs=1, forget=True)
    run(*COMMANDS[name], output, *force)
    changed = {path for path, data in files_in(Path.cwd()).items() if data != first.get(path)}
    assert any(path.startswith("result") for path in changed)


def photograph(path):
    Image.new("RGB", (30, 30), "red").save(path)


def own_plot(path):
    Figure().savefig(path)


def own_statistics(path):
    np.savez(path, mean=np.zeros(80), std=np.ones(80))


def own_json_statistics(path):
    write(path, json.dumps({"streams": {"mel": {"mean": [0], "std": [1]}}}))


PLOT = ["inspect", "--id", "u001", "--plot"]
USERS_FILES = {  # how each is made, what would be written over it, and whether --force can mean it
    **{f"photo.{suffix}": (photograph, PLOT, True) for suffix in ("png", "jpg", "webp", "tiff")},
    **{f"figure.{suffix}": (own_plot, PLOT, True) for suffix in ("png", "svg", "pdf")},
    "take.wav": (write_audio, ["inspect", "--id", "u001", "--wav"], False),
    "index.html": (lambda path: write(path, "<!doctype html><title>Mine</title>"), ["inspect", "--html"], False),
    "test.ids": (lambda path: write(path, "u002\nu003\n"), ["inspect", "--flagged"], True),
    "table.csv": (lambda path: write(path, "id,score\nu002,1\n"), ["inspect", "--flagged"], False),
    "norm.npz": (own_statistics, ["stats", "-o"], True),
    "norm.json": (own_json_statistics, ["stats", "-o"], True),
}


@pytest.fixture(scope="module")
def with_features(original, tmp_path_factory):
    output = tmp_path_factory.mktemp("features") / "b.h5"
    speechpack.prepare(original / "corpus", output, recipe="hifigan-train", jobs=1)
    return output


@pytest.mark.parametrize("name", USERS_FILES)
def test_a_users_file_of_the_outputs_kind_stays_unless_forced(with_features, tmp_path, name):
    (make, (command, *options), can_be_forced), path = USERS_FILES[name], tmp_path / name
    make(path)
    before = path.read_bytes()
    refusal = run(command, with_features, *options, path, code=1).stderr
    assert path.read_bytes() == before and name in refusal and ("--force" in refusal) == can_be_forced
    run(command, with_features, *options, path, "--force", code=0 if can_be_forced else 1)
    assert (path.read_bytes() != before) == can_be_forced


def is_a_picture(path):
    Image.open(path).verify()  # for a PNG, this checks each chunk's CRC
    return Image.open(path).convert("RGB").width == 1000


MARKED_FILES = {  # the option that writes each, and another program's reading of it
    **{f"a.{suffix}": (PLOT, is_a_picture) for suffix in ("png", "jpg", "webp", "tiff")},
    "a.svg": (PLOT, lambda path: ElementTree.parse(path).getroot().tag.endswith("svg")),
    "a.svgz": (PLOT, lambda path: ElementTree.fromstring(gzip.decompress(path.read_bytes())).tag.endswith("svg")),
    "a.pdf": (PLOT, lambda path: path.read_bytes().endswith(b"%%EOF\n")),
    "a.eps": (PLOT, lambda path: path.read_bytes().startswith(b"%!PS-Adobe")),
    "a.wav": (["inspect", "--id", "u001", "--wav"], lambda path: len(soundfile.read(path)[0]) > 1000),
    "a.html": (["inspect", "--html"], lambda path: path.read_bytes().rstrip().endswith(b"</html>")),
    "a.npz": (["stats", "-o"], lambda path: np.load(io.BytesIO(path.read_bytes()))["mean"].shape == (80,)),
    "a.json": (["stats", "-o"], lambda path: json.loads(path.read_bytes())["utterances"] == 6),
    "a.hdf": (["stats", "-o"], lambda path: h5py.File(io.BytesIO(path.read_bytes()))["inputs/mean"].shape == (80,)),
}


@pytest.mark.parametrize("name", MARKED_FILES)
def test_our_own_file_is_replaced_until_someone_edits_it(with_features, tmp_path, name):
    ((command, *options), is_readable), path = MARKED_FILES[name], tmp_path / name
    other = [option.replace("u001", "u002") for option in options]
    run(command, with_features, "--where", "id != 'u000'", *other, path)
    earlier = path.read_bytes()
    run(command, with_features, *options, path)
    assert path.read_bytes() != earlier and is_readable(path)
    edited = write(path, path.read_bytes() + b"\n").read_bytes()
    assert "not as speechpack wrote it" in run(command, with_features, *options, path, code=1).stderr
    assert path.read_bytes() == edited


@pytest.mark.parametrize("format", ["kaldi", "returnn", "mxnet"])
def test_a_file_without_room_for_a_mark_is_ours_if_it_is_what_we_would_write(with_features, tmp_path, format):
    command = ["stats", with_features, "--format", format, "-o", tmp_path / "norm"]
    run(*command)
    before = files_in(tmp_path)
    for name, data in before.items():  # as a copy, which has no label
        (tmp_path / name).unlink()
        write(tmp_path / name, data)
    assert "--force" in run(*command, "--where", "id != 'u000'", code=1).stderr and files_in(tmp_path) == before
    run(*command)


def test_an_export_that_became_a_corpus_is_not_exported_over(original, tmp_path):
    speechpack.prepare(original / "corpus", tmp_path / "first.h5", recipe="hifigan-train")
    speechpack.export_bundle(tmp_path / "first.h5", tmp_path / "wavs", format="wav")
    speechpack.prepare(tmp_path / "wavs", tmp_path / "again.h5", recipe="waveform")
    with pytest.raises(speechpack.SpeechpackError, match="being read"):
        speechpack.export_bundle(tmp_path / "again.h5", tmp_path / "wavs", format="npy", force=True)
    moved = (tmp_path / "wavs").rename(tmp_path / "moved")
    with pytest.raises(speechpack.SpeechpackError, match="was made from"):
        speechpack.export_bundle(tmp_path / "again.h5", moved, format="npy", force=True)


def test_a_new_export_removes_only_unchanged_files_of_the_last(original, tmp_path):
    speechpack.export_bundle(original / "data/train.h5", tmp_path, format="wav")
    write(tmp_path / "wavs/u000.wav", "edited")
    write(tmp_path / "wavs/mine.wav", "mine")
    report = speechpack.export_bundle(original / "data/train.h5", tmp_path, format="npy", force=True)
    assert list(files_in(tmp_path / "wavs")) == ["mine.wav", "u000.wav"] and "wavs/u000.wav" in report["notes"][0]
    assert not (tmp_path / "filelist.txt").exists()


def test_a_changed_part_and_one_shard_of_a_set_stay(original, tmp_path):
    speechpack.split(original / "data/train.h5", tmp_path, test=1, dev=1)
    with h5py.File(tmp_path / "dev.h5", "r+") as h5:
        h5.attrs["mine"] = 1
    changed = (tmp_path / "dev.h5").read_bytes()
    afresh = speechpack.split(original / "data/train.h5", tmp_path, test=1, forget=True)
    assert afresh["warnings"][0]["reason"] == "earlier_part"
    with pytest.raises(speechpack.SpeechpackError, match="was changed"):
        speechpack.split(original / "data/train.h5", tmp_path, test=1, dev=1, forget=True)
    assert (tmp_path / "dev.h5").read_bytes() == changed
    speechpack.prepare(original / "corpus", tmp_path / "set", shard_size="1GB")
    assert (
        "set of shards"
        in run("prepare", original / "corpus", "-o", tmp_path / "set/00000.h5", "--force", code=1).stderr
    )


@on_posix
def test_a_run_that_dies_while_it_renames_is_undone_by_the_next(original, tmp_path):
    speechpack.split(original / "data/train.h5", tmp_path, test=1, dev=1)
    before, rename = files_in(tmp_path), os.replace
    if not (child := os.fork()):
        os.replace = lambda old, new: os._exit(0) if new == tmp_path / "test.h5" else rename(old, new)
        speechpack.split(original / "data/train.h5", tmp_path, test=2, forget=True)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0 and not (tmp_path / "dev.h5").exists()
    with pytest.raises(speechpack.SpeechpackError, match="not empty"):
        speechpack.export_bundle(original / "data/train.h5", tmp_path, format="npy")
    assert files_in(tmp_path) == before


@on_posix
def test_a_cut_array_is_not_exported(original, tmp_path):
    speechpack.export_bundle(original / "data/train.h5", tmp_path / "whole", format="npy")
    limit = max(map(len, files_in(tmp_path / "whole").values())) - 50
    result = run_process(
        "export", original / "data/train.h5", "-o", tmp_path / "cut", "--format", "npy", **limited("FSIZE", limit)
    )
    assert result.returncode == 1 and not (tmp_path / "cut").exists()


@on_posix
def test_a_file_system_without_locks_or_folder_syncs(original, tmp_path, monkeypatch):
    synced = []

    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        synced.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(os, "fsync", sync)
    assert "no locks" in speechpack.prepare(original / "corpus", tmp_path / "set", shard_size="70kB")["notes"][-1]
    speechpack.export_bundle(tmp_path / "set", tmp_path / "npy", format="npy")
    assert {(tmp_path / name).stat().st_ino for name in files_in(tmp_path)} <= set(synced)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_url_is_refused_by_name(original, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "copy"))
    command, url = COMMANDS[name], "s3://bucket/x.png"
    assert f"{url} is a URL" in run(*command, url, code=2).stderr
    assert f"{url} is a URL" in run(command[0], url, *command[2:], "result", code=2).stderr
    assert files_in(Path.cwd()) == files_in(original)


def test_a_repeated_option_adds_up_or_is_warned_of(corpus, tmp_path):
    lists = [word for id in ("u001", "u002") for word in ("--exclude", write(tmp_path / id, id))]
    report = run_json("prepare", corpus, "-o", tmp_path / "b.h5", *lists)
    assert reasons(report) == {"u001": "excluded", "u002": "excluded"}
    assert "--test takes one value" in run("split", tmp_path / "b.h5", "-o", tmp_path, "--test", 1, "--test", 2).stderr


def test_files_that_only_look_like_shards_stay_and_are_named(corpus, tmp_path):
    speechpack.prepare(corpus, tmp_path / "set", shard_size="1kB")
    write(tmp_path / "set/20260101.h5", "weights")
    warnings = speechpack.prepare(corpus, tmp_path / "set", shard_size="1GB")["warnings"]
    assert any(entry["reason"] == "stray_shards" and "20260101.h5" in entry["detail"] for entry in warnings)
    assert list(files_in(tmp_path / "set")) == ["00000.h5", "20260101.h5", "index.json"]


def test_an_export_spares_the_corpus_behind_the_bundle_that_its_own_was_made_from(tmp_path):
    voice, wave, short = tmp_path / "voice", tmp_path / "wave.h5", tmp_path / "short.h5"
    speechpack.prepare(write_corpus(tmp_path / "c", 3), tmp_path / "first.h5", recipe="waveform")
    speechpack.export_bundle(tmp_path / "first.h5", voice, format="ljspeech")
    speechpack.prepare(voice, wave, recipe="waveform")
    speechpack.prepare(wave, short, recipe="waveform", limit=1)
    with pytest.raises(speechpack.SpeechpackError, match="being read"):
        speechpack.export_bundle(short, voice, format="ljspeech", force=True)
