import gzip
import json
import shutil
from itertools import cycle
from pathlib import Path

import distributed_samples
import layout_fixtures
import numpy as np
import pyarrow.parquet
import pytest
from containers import archived
from helpers import all_but_origin, files_in, reasons, run, run_json, speech, write, write_audio
from layout_fixtures import json_lines, textgrid

import speechpack
from speechpack.audio import sndfile
from speechpack.core.errors import Fault
from speechpack.corpus.files import ListOptions
from speechpack.corpus.layouts import LAYOUTS
from speechpack.corpus.roots import open_corpus
from speechpack.formats.pipes import understand
from speechpack.storage.archives import Archives

# Some layouts are special cases of others, which is why detection has an order.
ARCHIVES = [".zip", ".tar", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz"]
MORE_GENERAL = {"ljspeech", "filelist", "prompts", "nemo", "sidecar", "json", "audio", "lhotse", "trn", "timed", "rttm"}


def pack(root, **options):
    output = root.parent / "out.h5"
    report = speechpack.prepare(root, output, **{"recipe": "waveform", "force": True, **options})
    return report, speechpack.open(output)


def keeps_the_contract(root, name, expected):
    """What holds for every layout. It returns the bundle."""
    floats = ["streams.audio.dtype=float32"]
    for options in ({}, {"layout": name}):
        report, bundle = pack(root, max_skipped=0, overrides=floats, **options)
        assert report["layout"] == name
        assert {u.id: (u.transcript, u.speaker, u.split, len(u["audio"]) / 16000) for u in bundle} == expected
        assert bundle.ids == sorted(expected)
        bundle.close()
    corpus = open_corpus(root, None, ListOptions(), Archives())
    assert not any(layout.find(corpus) for other, layout in LAYOUTS.items() if other not in {name, *MORE_GENERAL})
    assert speechpack.update(root.parent / "out.h5")["unchanged"]
    # Only its record tells where the corpus was, and its sound can be found wherever that is now.
    before, moved = all_but_origin(root.parent / "out.h5"), root.rename(root.with_name("moved"))
    bundle = pack(moved, overrides=floats)[1]
    assert all_but_origin(root.parent / "out.h5") == before
    speechpack.prepare(moved, root.parent / "mels.h5", recipe="whisper-80")
    for utterance in speechpack.open(root.parent / "mels.h5", audio_root=moved):
        np.testing.assert_array_equal(utterance.audio(), bundle[utterance.id].audio())
    assert not list(root.parent.glob(".*partial"))
    return bundle


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_contract_of_every_layout(tmp_path, name):
    expected = getattr(layout_fixtures, name)(tmp_path / "corpus")
    write(tmp_path / "corpus/__MACOSX/._a.wav", b"\0\5\x16\7")
    keeps_the_contract(tmp_path / "corpus", name, expected)


@pytest.mark.parametrize(("name", "form"), [("labelstudio", "uploads"), ("voxpopuli", "sessions")])
def test_the_contract_of_a_layouts_second_form(tmp_path, name, form):
    keeps_the_contract(tmp_path / "corpus", name, getattr(layout_fixtures, name + form)(tmp_path / "corpus"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "suffix"), list(zip(sorted(LAYOUTS.keys() - {"oggzip"}), cycle(ARCHIVES))))
def test_every_layout_can_be_inside_an_archive(tmp_path, name, suffix):
    expected = getattr(layout_fixtures, name)(tmp_path / "corpus")
    archive = archived(tmp_path / "corpus", tmp_path / f"download{suffix}")
    in_a_folder = pack(tmp_path / "corpus")[0]
    shutil.rmtree(tmp_path / "corpus")
    report, bundle = pack(archive, max_skipped=0)
    assert {u.id: (u.transcript, u.speaker, u.split, len(u["audio"]) / 16000) for u in bundle} == expected
    assert all(report[key] == in_a_folder[key] for key in ("layout", "warnings", "unlisted"))


@pytest.mark.parametrize("name", distributed_samples.SAMPLES)
def test_the_contract_on_corpora_as_they_are_distributed(shared, tmp_path, name):
    layout, expected = distributed_samples.SAMPLES[name](shared / "containers")
    copy = shutil.copytree if (shared / "containers" / name).is_dir() else shutil.copy
    root = Path(copy(shared / "containers" / name, tmp_path / Path(name).name))
    bundle = keeps_the_contract(root, layout, {id: (*row[:3], len(row[3]) / 16000) for id, row in expected.items()})
    for utterance in bundle:
        np.testing.assert_allclose(utterance.audio(), expected[utterance.id][3], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "id", "extra"),
    [
        ("vctk", "p901_004", {"age": "23", "gender": "F", "accent": "English", "region": "Southern  England"}),
        ("librispeech", "9001-42-0003", {"gender": "F"}),
        ("commonvoice", "cv_2", {"gender": "male", "sentence_id": "y", "up_votes": "2"}),
        ("mailabs", "b_1", {"book": "buch", "gender": "female", "language": "de_DE"}),
    ],
)
def test_other_columns_are_kept(tmp_path, name, id, extra):
    getattr(layout_fixtures, name)(tmp_path / "c")
    assert pack(tmp_path / "c")[1][id].extra == extra


def test_raw_text_is_kept_beside_normalised(tmp_path):
    layout_fixtures.ljspeech(tmp_path / "c")
    assert pack(tmp_path / "c")[1][0].raw_transcript == '"It cost 12 pounds'


def test_subsets(tmp_path):
    layout_fixtures.commonvoice(root := tmp_path / "c")
    assert pack(root, splits="test")[1].ids == ["cv_2"]
    assert pack(root, splits="validated")[1].ids == ["cv_1", "cv_2"]
    assert pack(root, speakers=["c1"])[1].ids == ["cv_1"]
    report = pack(root, limit=1)[0]
    assert (report["listed"], report["unlisted"]) == (1, [])
    assert reasons(pack(root, exclude=["cv_1"], max_skipped=0)[0]) == {"cv_1": "excluded"}
    with pytest.raises(speechpack.SpeechpackError, match="did you mean 'train'"):
        pack(root, splits="trian")


def test_segments_get_the_right_samples_and_channel(tmp_path):
    layout_fixtures.kaldi(tmp_path / "c")
    np.testing.assert_array_equal(pack(tmp_path / "c")[1]["ann-1"]["audio"][:, 0], speech(2, 9)[4000:12000])


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_a_recording_is_decoded_once_for_all_its_segments(tmp_path, monkeypatch, suffix):
    whole = speechpack.FrontEnd("waveform").features(write_audio(tmp_path / f"c/r.{suffix}", speech(20)))["audio"]
    starts = np.random.default_rng(0).permutation(95) * 0.2
    write(tmp_path / "c/wav.scp", f"r r.{suffix}\n")
    write(
        tmp_path / "c/segments", "".join(f"u{n:02} r {start:.1f} {start + 0.3:.1f}\n" for n, start in enumerate(starts))
    )
    blocks, log = sndfile.blocks, tmp_path / "decoded"

    def counted(*arguments):
        for block in blocks(*arguments):
            with log.open("a") as file:
                file.write(f"{len(block)}\n")
            yield block

    log.touch()
    monkeypatch.setattr(sndfile, "blocks", counted)
    monkeypatch.setattr(sndfile, "BLOCK_SAMPLES", 10_000)
    for utterance, start in zip(pack(tmp_path / "c")[1], starts, strict=True):
        np.testing.assert_array_equal(utterance["audio"], whole[round(start * 16000) :][:4800])
    assert sum(map(int, log.read_text("utf-8").split())) <= 1.5 * len(whole)  # the segments overlap by half


def test_bad_kaldi_entries_are_each_accounted_for(tmp_path):
    root = tmp_path / "c"
    write_audio(root / "r.wav", speech(1))
    write(root / "wav.scp", f"r r.wav\nevil touch {tmp_path}/ran |\nfast sox r.wav -t wav - speed 1.1 |\n")
    segments = [
        "ok r 0 0.5",
        "over r 0.5 1.004",
        "far r 0.5 1.5",
        "back r 0.5 0.2",
        "e evil 0 1",
        "f fast 0 1",
        "g gone 0 1",
    ]
    write(root / "segments", "\n".join([*segments, "broken r x y"]))
    write(root / "text", "".join(f"{line.split()[0]} words\n" for line in [*segments, "orphan"]))
    report, bundle = pack(root, max_skipped=7)
    assert bundle.ids == ["ok", "over"]
    assert reasons(report, "warnings") == {"over": "short_of_declared"}
    assert reasons(report) == {
        **dict.fromkeys(["far", "back"], "bad_segment"),
        **dict.fromkeys(["e", "f"], "unsupported_command"),
        **dict.fromkeys(["g", "orphan"], "missing_audio"),
        "segments:8": "malformed_line",
    }
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("flac -c -d -s 'a b.flac' |", ("a b.flac", None)),
        ("/opt/bin/sox x.wav -r 16000 -b 16 -c 1 -t wav - |", ("x.wav", None)),
        ("sox -t flac x.flac -t wav - remix 2 |", ("x.flac", 1)),
        ("ffmpeg -v 8 -i x.mp3 -ar 16000 -ac 1 -f wav pipe:1 |", ("x.mp3", None)),
        ("sox x.wav -t wav - | sox - -t wav - |", None),
        ("sox -v 0.5 x.wav -t wav - |", None),
        ("sox -r 8000 x.wav -t wav - |", None),
        ("ffmpeg -ss 3 -i x.mp3 -f wav - |", None),
        ("flac -cd $(whoami).flac |", None),
        ("sph2pipe -f wav -t 0:1 x.sph |", None),
    ],
)
def test_only_plain_pipes_are_understood(command, expected):
    if expected:
        assert understand(command) == expected
    else:
        with pytest.raises(Fault, match="never run"):
            understand(command)


def test_lhotse_cuts(tmp_path):
    write_audio(tmp_path / "c/r.wav", speech(3))
    recording = {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "r.wav"}]}
    spoken = {"id": "s", "start": -0.25, "duration": 0.5, "text": "x"}
    cut = {"id": "c", "type": "MonoCut", "start": 1, "duration": 1, "channel": 0, "recording": recording}
    changed = {
        **cut,
        "recording": {**recording, "transforms": [{"name": "Speed"}]},
        "supervisions": [{**spoken, "id": "t"}],
    }
    write(
        tmp_path / "c/cuts.jsonl",
        json_lines([{**cut, "supervisions": [spoken]}, changed, {"id": "m", "type": "MixedCut"}]),
    )
    report, bundle = pack(tmp_path / "c")
    np.testing.assert_array_equal(bundle["s"]["audio"][:, 0], speech(3)[12000:20000])
    assert reasons(report) == {"t": "unsupported_source", "m": "unsupported_source"}


def test_each_tier_of_a_stereo_textgrid_has_its_channel(tmp_path):
    write_audio(tmp_path / "c/t.wav", np.stack([speech(1), speech(1, 7)], axis=1))
    write(tmp_path / "c/t.TextGrid", textgrid({"a": [(0, 1, "left")], "b": [(0, 1, 'a ""right""')]}, 1))
    bundle = pack(tmp_path / "c")[1]
    assert [utterance.transcript for utterance in bundle] == ["left", 'a "right"']
    np.testing.assert_array_equal(bundle[1]["audio"][:, 0], speech(1, 7))


def test_parquet_metadata(tmp_path):
    write_audio(tmp_path / "c/a.wav")
    pyarrow.parquet.write_table(
        pyarrow.table({"file_name": ["a.wav"], "said": ["Hi."]}), tmp_path / "c/metadata.parquet"
    )
    assert pack(tmp_path / "c", text_column="said")[1][0].transcript == "Hi."


def test_a_cleaned_list_is_not_cleaned_again(tmp_path):
    layout_fixtures.filelist(tmp_path / "c")
    listed = tmp_path / "c/filelists/x_train_filelist.txt.cleaned"
    bundle = pack(listed, overrides=["streams.text.steps=[transliterate]"])[1]
    assert speechpack.FrontEnd(bundle).decode(bundle[0]["text"]) == "ɡʊd"


def test_an_audio_root_serves_a_list_from_another_machine(tmp_path):
    write_audio(tmp_path / "audio/ann/a.wav")
    rows = [{"audio_filepath": f"C:\\data\\{who}\\a.wav", "text": "hi"} for who in ("ann", "bob")]
    report, bundle = pack(write(tmp_path / "lists/m.json", json.dumps(rows)), audio_root=tmp_path / "audio")
    assert bundle.ids == ["ann/a"]
    assert list(reasons(report).values()) == ["missing_audio"]


def test_nothing_in_a_corpus_is_expanded_or_evaluated(tmp_path):
    write(tmp_path / "x/c.xml", '<!DOCTYPE corpus [<!ENTITY a "aaaa">]>\n<corpus name="c">&a;</corpus>')
    with pytest.raises(speechpack.SpeechpackError, match=r"c\.xml:1: the XML entity 'a' is not expanded"):
        pack(tmp_path / "x")
    layout_fixtures.oggzip(tmp_path / "z")
    write(tmp_path / "z/renamed.txt.gz", f"[open({str(tmp_path / 'ran')!r}, 'w')]")
    with pytest.raises(speechpack.SpeechpackError, match="no plain list"):
        pack(tmp_path / "z")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("with_audio", [False, True])
def test_an_unknown_folder_is_told_what_was_found_and_what_would_work(tmp_path, with_audio):
    write(tmp_path / "c/transcripts.xlsx", b"PK\3\4")
    if with_audio:
        write_audio(tmp_path / "c/a.wav")
    message = run("prepare", tmp_path / "c", "-o", tmp_path / "out.h5", code=1).stderr
    assert ('- files: "transcripts.xlsx"' if with_audio else "found 0 audio files and 1 .xlsx") in message


def test_a_dry_run_foresees_the_run_and_writes_nothing(corpus, tmp_path):
    write(corpus / "wavs/u001.wav", (corpus / "wavs/u001.wav").read_bytes()[:5000])
    before = files_in(tmp_path)
    dry = run_json("prepare", corpus, "-o", tmp_path / "new/out.h5", "-r", "vits", "--dry-run")
    assert files_in(tmp_path) == before and not (tmp_path / "new").exists()
    real = run_json("prepare", corpus, "-o", tmp_path / "new/out.h5", "-r", "vits")
    assert all(dry[key] == real[key] for key in ("layout", "listed", "packed", "hours", "skipped", "warnings"))
    assert dry["bytes"] == pytest.approx(real["bytes"], rel=0.1)


@pytest.mark.parametrize(
    ("name", "line"), [("MD5SUMS", "ab" * 16 + "  a1.wav"), ("lengths.txt", "a1 1.0"), ("speakers.tsv", "a1\tann")]
)
@pytest.mark.parametrize("transcript", [("a1.txt", "Hello."), ("labels.tsv", "a1\tHello.")])
def test_other_lists_of_the_audio_are_not_taken_for_transcripts(tmp_path, name, line, transcript):
    write_audio(tmp_path / "c/a1.wav")
    write(tmp_path / "c" / name, line)
    write(tmp_path / "c" / transcript[0], transcript[1])
    assert pack(tmp_path / "c")[1][0].transcript == "Hello."


def test_a_malformed_sphinx_line_does_not_shift_the_rest(tmp_path):
    layout_fixtures.sphinx(tmp_path / "c")
    write(tmp_path / "c/etc/db_train.transcription", "<s> ann </s> take)\n<s> bob </s> (take)\n")
    assert [(u.id, u.transcript) for u in pack(tmp_path / "c")[1]] == [("bob/take", "bob")]


def test_gzipped_kaldi_files(tmp_path):
    expected = layout_fixtures.kaldi(tmp_path / "c")
    for path in list((tmp_path / "c/data").glob("*/*")):
        write(f"{path}.gz", gzip.compress(path.read_bytes()))
        path.unlink()
    assert {u.id: (u.transcript, u.speaker, u.split, u.duration) for u in pack(tmp_path / "c")[1]} == expected


def test_a_speaker_without_audio_does_not_get_anothers(tmp_path):
    for speaker, id in (("ann", "a1"), ("bob", "a2")):
        write(tmp_path / f"c/{speaker}/metadata.csv", f"{id}|Some words.\n")
        write_audio(tmp_path / f"c/ann/wavs/{id}.wav")
    assert reasons(pack(tmp_path / "c")[0]) == {"a2": "missing_audio"}
