"""What Kaldi, lhotse and RETURNN really write."""

import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from helpers import reasons, run, speech, write, write_audio
from layout_fixtures import json_lines

import speechpack
from speechpack.core.errors import CorpusError, Fault
from speechpack.corpus.files import ListOptions
from speechpack.corpus.layouts import returnn
from speechpack.corpus.roots import open_corpus
from speechpack.formats.pipes import understand
from speechpack.storage.archives import Archives

LEFT, RIGHT = speech(1), speech(1, 7)


def pack(root, **options):
    report = speechpack.prepare(root, root.parent / "out.h5", recipe="waveform", force=True, **options)
    with speechpack.open(root.parent / "out.h5") as bundle:
        return report, {u.id: u["audio"][:, 0].tolist() for u in bundle}


@pytest.fixture
def root(tmp_path):
    write_audio(tmp_path / "c/call.wav", np.stack([LEFT, RIGHT], axis=1))
    write_audio(tmp_path / "c/mono.wav", LEFT)
    return tmp_path / "c"


@pytest.mark.parametrize("options", ["-c 1 -t wavpcm -e signed-integer", "-t wav -s -c 1", "-b 16"])
def test_sox_may_repeat_what_the_header_says(options):
    assert understand(f"sox {options} x.wav -t wavpcm - |") == ("x.wav", None)


@pytest.mark.parametrize("options", ["-c 2", "-t raw", "-e mu-law", "-c 1 -r 8000"])
def test_sox_may_not_reinterpret_its_input(options):
    with pytest.raises(Fault, match="never run"):
        understand(f"sox {options} x.wav -t wav - |")


def test_a_kaldi_segment_may_overshoot_by_under_half_a_second(root):
    write(root / "wav.scp", "r mono.wav\n")
    write(root / "segments", "near r 0.5 1.49\nfar r 0.5 1.51\n")
    report, audio = pack(root)
    assert audio == {"near": LEFT[8000:].tolist()}
    assert (reasons(report), reasons(report, "warnings")) == ({"far": "bad_segment"}, {"near": "short_of_declared"})


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("overrides", [[], ["audio.channel=0"]])
def test_each_side_of_a_call_has_its_channel(root, sides, has_segments, overrides):
    write(root / "wav.scp", "a call.wav\nb call.wav\nsplit mono.wav\npiped sox call.wav -t wav - remix 2 |\n")
    first, second = sides
    write(root / "reco2file_and_channel", f"a x {first}\nb x {second}\nsplit y {second}\npiped z {first}\n")
    if has_segments:
        write(root / "segments", "".join(f"{id} {id} 0 1\n" for id in ("a", "b", "split", "piped")))
    report, audio = pack(root, overrides=overrides)
    assert audio == {"a": LEFT.tolist(), "b": RIGHT.tolist(), "split": LEFT.tolist(), "piped": RIGHT.tolist()}
    assert reasons(report, "warnings") == {}


def test_a_changed_side_is_not_reused(root):
    write(root / "wav.scp", "a call.wav\n")
    for side, expected in (("A", LEFT), ("B", RIGHT)):
        write(root / "reco2file_and_channel", f"a x {side}\n")
        speechpack.prepare(root, root.parent / "out.h5", recipe="waveform")
        with speechpack.open(root.parent / "out.h5") as bundle:
            np.testing.assert_array_equal(bundle["a"]["audio"][:, 0], expected)


def test_kaldi_takes_the_first_channel_unless_the_corpus_or_the_recipe_names_another(root):
    write(root / "wav.scp", "plain call.wav\nmix sox call.wav -c 1 -t wav - |\nmono mono.wav\nside call.wav\n")
    write(root / "reco2file_and_channel", "mix x A\nside x A\n")
    report, audio = pack(root)
    assert audio["plain"] == audio["side"] == LEFT.tolist() != audio["mix"] and not reasons(report, "warnings")
    assert pack(root, overrides=["audio.channel=1"], exclude=["mono"])[1]["side"] == RIGHT.tolist()
    write(root / "reco2file_and_channel", "plain x B\nside x A\n")
    assert pack(root, overrides=["audio.channel=1"])[1]["side"] == LEFT.tolist()


def test_a_url_is_not_taken_for_a_local_namesake(root):
    lines = ["ok call.wav", "a s3://bucket/mono.wav", "b s3://bucket/x.ark:12", "c sox s3://bucket/mono.wav -t wav - |"]
    write(root / "wav.scp", "\n".join(lines))
    assert reasons(pack(root)[0]) == dict.fromkeys("abc", "unsupported_source")


def test_a_missing_archive_is_not_taken_from_a_parent(root):
    archive = b"x " + (root / "mono.wav").read_bytes()
    write(root / "a.ark", archive)
    write(root.parent / "b.ark", archive)
    write(root / "wav.scp", "a a.ark:2\nb b.ark:2\n")
    assert reasons(pack(root)[0]) == {"b": "missing_audio"}


SPANS = {"s0": (0, 0.4), "s1": (0.3, 0.7), "s2": (0.6, 1)}


def cut(start, end, spans=SPANS, transforms=()):
    """A cut with every supervision that overlaps it, as lhotse leaves them."""
    source = {"type": "file", "channels": [0], "source": "mono.wav"}
    supervisions = [
        {"id": id, "start": a - start, "duration": b - a, "text": id} for id, (a, b) in spans.items() if start < b
    ]
    return {
        "id": f"cut{start}",
        "start": start,
        "duration": end - start,
        "channel": 0,
        "supervisions": [supervision for supervision in supervisions if supervision["start"] < end - start],
        "recording": {"id": "r", "sources": [source], "transforms": [{"name": name} for name in transforms]},
        "type": "MonoCut",
    }


@pytest.mark.parametrize("cuts", [list(SPANS.values()), [(0, 0.5), (0.5, 1)]], ids=["trimmed", "windows"])
@pytest.mark.parametrize("name", ["cuts.jsonl", "cuts_trimmed_to_supervisions.jsonl"])
def test_a_supervision_in_several_cuts_is_packed_once_and_whole(root, cuts, name):
    write(root / name, json_lines([cut(*times) for times in cuts]))
    report, audio = pack(root)
    assert audio == {id: LEFT[round(a * 16000) : round(b * 16000)].tolist() for id, (a, b) in SPANS.items()}
    assert report["listed"] == 3


def test_a_supervision_belongs_to_the_split_of_its_own_cut(root):
    write(root / "cuts_dev.jsonl", json_lines([cut(*SPANS["s1"])]))
    write(root / "cuts_train.jsonl", json_lines([cut(*SPANS["s0"]), cut(*SPANS["s2"])]))
    assert pack(root)[0]["listed"] == 3
    with speechpack.open(root.parent / "out.h5") as bundle:
        assert [u.split for u in bundle] == ["train", "dev", "train"]


def test_different_supervisions_with_one_id_are_still_reported(root):
    write(root / "cuts.jsonl", json_lines([cut(0, 1), cut(0, 1, {"s0": (0.1, 0.4), "s3": (0.5, 1)})]))
    assert reasons(pack(root)[0]) == {"s0": "duplicate_id"}


def test_resampling_is_the_only_transform_that_is_read(root):
    cuts = [cut(0, 1, {"a": (0, 1)}, ["Resample"]), cut(0, 1, {"b": (0, 1)}, ["Resample", "Speed"])]
    write(root / "cuts.jsonl", json_lines(cuts))
    report, audio = pack(root)
    assert (audio, reasons(report)) == ({"a": LEFT.tolist()}, {"b": "unsupported_source"})


def test_an_indented_array_of_cuts_is_lhotses_under_any_name(root):
    listed = write(root / "things.json", json.dumps([cut(0, 1)], indent=2))
    assert pack(root)[0]["layout"] == "lhotse"
    write(listed, json.dumps([{"id": "m", "tracks": [{"cut": cut(0, 1)}], "type": "MixedCut"}], indent=2))
    assert "unsupported_source" in run("prepare", listed, "-o", root.parent / "new.h5", code=1).stderr


def read_oggzip(tmp_path, text):
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("z.txt", text)
        archive.writestr("z/a.ogg", b"")
    return returnn.read_oggzip(
        open_corpus(tmp_path / "z.zip", None, ListOptions(), Archives()), str(tmp_path / "z.zip")
    )


def test_punctuation_in_an_oggzip_list_does_not_end_an_entry(tmp_path):
    texts = ["a}, {'b", 'it\'s "so", #1]', "back\\", "'''"]
    rows = [{"file": "a.ogg", "text": text, "words": [{"at": (0, 1)}, {}]} for text in texts]
    commented = "[  # it's a list, [\n" + "".join(f"{row!r},  # }}\n" for row in rows) + "]\n# the end"
    for text in (repr(rows), json.dumps(rows, indent=1), commented):
        assert [utterance.transcript for utterance in read_oggzip(tmp_path, text)] == texts


@pytest.mark.parametrize("text", ["[{'file': 'a.ogg'},", "[{'file': 'a.ogg'}] [{}]", "{'file': 'a.ogg'}", "['a]", ""])
def test_an_oggzip_list_that_is_not_whole_is_refused(tmp_path, text):
    with pytest.raises(CorpusError, match="no plain list"):
        list(read_oggzip(tmp_path, text))


def test_an_oggzip_list_takes_little_more_memory_than_its_text(tmp_path):
    utterances = read_oggzip(tmp_path, repr([{"file": "a.ogg", "text": "so " * 30, "duration": 1.5}] * 2000))
    tracemalloc.start()
    count = sum(1 for _ in utterances)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 2000 * 1000) == (2000, True)
