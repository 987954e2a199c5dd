"""A rerun reads only the sources that have changed, and writes only the shards that hold them."""

import os
import shutil
import time

import numpy as np
import pytest
from helpers import (
    contents,
    files_in,
    reasons,
    sentence,
    speech,
    with_stores,
    write,
    write_audio,
    write_corpus,
)

import speechpack
from speechpack.audio.source import AudioBytes
from speechpack.storage import system

COUNT = 24
needs_change_time = pytest.mark.skipif(not system.HAS_CHANGE_TIME, reason="without it, every source is read")


class Project:
    def __init__(self, folder, store="plain"):
        self.corpus, self.output = write_corpus(folder / "c", COUNT), folder / "shards"
        self.options = {"recipe": with_stores(store), "shard_size": "110kB"}
        self.lines = (self.corpus / "prompts.tsv").read_text("utf-8").splitlines()

    def add(self, id, line=COUNT):
        write_audio(self.corpus / f"wavs/{id}.wav", speech(0.5, 100 + len(self.lines)))
        self.lines.insert(line, f"{id}\t{sentence(3)}")

    def run(self, **options):
        """The report, and the names of the shards that are new files."""
        write(self.corpus / "prompts.tsv", "\n".join(self.lines) + "\n")
        time.sleep(0.03)  # a file that was written just now is not vouched for
        before = self._versions()
        report = speechpack.prepare(self.corpus, self.output, **self.options, **options)
        return report, sorted(name for name, own in self._versions().items() if own not in before.values())

    def _versions(self):
        return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in self.output.glob("*.h5")}

    def assert_is_right(self, **options):
        fresh = self.output.with_name("fresh.h5")
        report = speechpack.prepare(self.corpus, fresh, recipe=self.options["recipe"], force=True, **options)
        assert contents(self.output) == contents(fresh)
        ours, theirs = (speechpack.inspect(path, verify=True) for path in (self.output, fresh))
        assert ours["ok"] and ours["skipped"] == report["skipped"] and ours["findings"] == theirs["findings"]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    assert project.run()[0]["shards"] > 6
    return project


@pytest.fixture
def opened(monkeypatch):
    names, start = [], AudioBytes.__init__
    monkeypatch.setattr(AudioBytes, "__init__", lambda own, place: names.append(place.path[-8:-4]) or start(own, place))
    return names


@pytest.mark.parametrize("store", ["plain", "compact", "flac"])
def test_more_at_the_end_rewrites_the_last_shard_and_gives_a_fresh_runs_bytes(tmp_path, store):
    project = Project(tmp_path, store)
    count = project.run()[0]["shards"]
    project.add("u100")
    report, written = project.run()
    assert report["reused"] == COUNT and 1 <= len(written) <= 2 and min(written) >= f"{count - 1:05}.h5"
    speechpack.prepare(project.corpus, tmp_path / "others", **project.options)
    assert files_in(project.output) == files_in(tmp_path / "others")


def test_a_change_in_the_middle_rewrites_its_own_shard(project):
    project.add("u011b", line=0)  # every other line moves down
    assert len(project.run()[1]) <= 2
    write_audio(project.corpus / "wavs/u017.wav", speech(0.3, 55))
    assert len(project.run()[1]) == 1
    project.lines[6] = project.lines[6].split("\t")[0] + f"\t{sentence(1)}"
    assert len(project.run()[1]) == 1
    project.lines.reverse()
    report, written = project.run()
    assert not written and not report["unchanged"] and project.run()[0]["unchanged"]
    project.assert_is_right()


def test_shards_that_empty_or_overflow_only_renumber_the_others(project):
    count = project.run()[0]["shards"]
    for number in range(6):
        project.add(f"u004-{number}")
    report, written = project.run()
    assert report["shards"] > count and len(written) <= report["shards"] - count + 1
    project.assert_is_right()
    gone = [f"u{number:03}" for number in [*range(4), *range(20, COUNT)]]
    report, written = project.run(exclude=gone)
    assert report["decisions"]["excluded"] == 8 and len(written) <= 2
    assert sorted(os.listdir(project.output)) == [*(f"{n:05}.h5" for n in range(report["shards"])), "index.json"]
    assert project.run()[0]["unchanged"]
    project.assert_is_right(exclude=gone)


def test_a_new_symbol_reaches_every_shard(project):
    project.add("u100")
    project.lines[-1] += " ß"
    report, written = project.run()
    assert len(written) == report["shards"] and report["reused"] == COUNT


@needs_change_time
def test_unchanged_sources_are_not_opened_even_if_faulty_filtered_or_decided(tmp_path, opened):
    project = Project(tmp_path)
    write_audio(project.corpus / "wavs/u001.wav", np.zeros(8000))
    write_audio(project.corpus / "wavs/u002.wav", speech(3))
    project.options["overrides"] = ["filters.max_duration_s=2"]
    first, _ = project.run(exclude=["u003"])
    opened.clear()
    report, _ = project.run()
    assert report["unchanged"] and report["skipped"] == first["skipped"] and len(reasons(report)) == 3 and not opened
    write_audio(project.corpus / "wavs/u015.wav", speech(0.4, 70))
    assert project.run()[0]["reused"] == COUNT - 4 and set(opened) == {"u015"}


def test_other_sound_of_the_same_size_and_time_is_seen(project):
    path = project.corpus / "wavs/u009.wav"
    status, data = path.stat(), path.read_bytes()
    with path.open("r+b") as file:
        file.write(data[:44] + data[:43:-1])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.run()[0]["reused"] == COUNT - 1
    project.assert_is_right()


@pytest.mark.parametrize("damage", ["gone", "garbled", "a file"])
@needs_change_time
def test_without_its_cache_a_rerun_is_only_slower(project, tmp_path, monkeypatch, opened, damage):
    monkeypatch.setenv("SPEECHPACK_CACHE", str(cache := tmp_path / "cache"))
    project.run()
    for path in cache.rglob("stamps/*"):
        path.write_bytes(path.read_bytes()[::-1])
    if damage != "garbled":
        shutil.rmtree(cache)
    if damage == "a file":
        write(cache, "")
    opened.clear()
    assert project.run()[0]["unchanged"] and len(set(opened)) == COUNT


@pytest.mark.slow
def test_workers_that_take_whole_shards_write_the_same_bytes(tmp_path):
    project = Project(tmp_path, "compact")
    for id in ("u000", "u001", "u002", "u003", "u004", "u012", "u023"):  # the first shard is lost, and the ledger moves
        write_audio(project.corpus / f"wavs/{id}.wav", np.zeros(20_000))
    for jobs in (1, 3):
        speechpack.prepare(project.corpus, tmp_path / f"{jobs}", **project.options, jobs=jobs, exclude=["u007"])
    assert files_in(tmp_path / "1") == files_in(tmp_path / "3")
    assert len(speechpack.inspect(tmp_path / "3")["skipped"]) == 8


@pytest.mark.parametrize(
    ("restored", "lost"),
    [(["first"], []), (["first"], ["last"]), (["first", "last"], []), (["first"], ["index"]), (["last", "index"], [])],
)
def test_files_from_a_backup_undo_no_decision(project, restored, lost):
    project.run(exclude=["u005"])
    first, *_, last = sorted(project.output.glob("*.h5"))
    paths = {"first": first, "last": last, "index": project.output / "index.json"}
    backup = {name: paths[name].read_bytes() for name in restored}
    project.run(exclude=["u015"])
    project.run()  # it vouches for the files that it leaves as they are
    for name, data in backup.items():
        write(paths[name], data)
    for name in lost:
        paths[name].unlink()
    with pytest.raises(speechpack.SpeechpackError, match="is from another run than"):
        speechpack.update(project.output)
    if len(restored + lost) == 1:
        first.unlink()
        speechpack.update(project.output)
        assert not {"u005", "u015"} & contents(project.output).keys()


@pytest.mark.parametrize("lost", ["00000.h5", "00001.h5", "00003.h5"])
def test_a_lost_shard_comes_back_with_its_boundaries(project, lost):
    del project.lines[1]
    project.add("u0100")
    project.run()
    before = files_in(project.output)
    (project.output / lost).unlink()
    assert project.run(reuse=project.output)[1] == [lost]
    assert files_in(project.output) == before
