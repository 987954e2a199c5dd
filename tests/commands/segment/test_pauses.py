import signal
import subprocess
import sys
import zipfile
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import soxr
from helpers import COMMAND, RATE, files_in, on_posix, reasons, run, run_json, speech, wait_until, write, write_audio
from hypothesis import given
from hypothesis import strategies as st
from long_recordings import ASTERISK, errors, example_clips, holds_just, join, needs_asterisk, rows_of, spans_of

import speechpack
from speechpack.audio.clip import windows
from speechpack.commands.segment.command import JournalEntry
from speechpack.commands.segment.cuts import Lengths
from speechpack.commands.segment.pauses import Activity, cut_at_pauses
from speechpack.storage.log import Log


@pytest.fixture(scope="module")
def talk():
    return join(example_clips())


@pytest.fixture
def folder(tmp_path, talk):
    return write_audio(tmp_path / "talks/talk.wav", talk.samples).parent


def segment(source, output, **options):
    return speechpack.segment(source, output, vad="energy", **options)


def test_each_clip_becomes_a_segment_that_prepare_packs(folder, talk, tmp_path):
    report = run_json("segment", folder, "-o", tmp_path / "lists/talk.tsv", "--vad", "energy")
    rows = rows_of(tmp_path / "lists/talk.tsv")
    assert (report["segments"], report["warnings"], list(rows[0])) == (5, [], ["id", "file", "start", "end"])
    assert {row["file"] for row in rows} == {"../talks/talk.wav"}
    inside, lost = errors(talk, spans_of(tmp_path / "lists/talk.tsv"))
    assert inside <= 0.1 and lost < 0.01
    speechpack.prepare(tmp_path / "lists/talk.tsv", tmp_path / "out.h5", recipe="waveform", max_skipped=0)
    durations = {row["id"]: pytest.approx(row["end"] - row["start"]) for row in rows}
    assert {u.id: u.duration for u in speechpack.open(tmp_path / "out.h5")} == durations


@needs_asterisk
@pytest.mark.parametrize("seed", [1, 2])
def test_cuts_by_energy_keep_out_of_real_speech(tmp_path, seed):
    paths = [path for path in sorted(ASTERISK.glob("*.wav")) if 24e3 < path.stat().st_size < 16e4]
    joined = join(np.random.default_rng(seed).choice(paths, 60), seed=seed)
    segment(write_audio(tmp_path / "talk.wav", joined.samples), tmp_path / "list.tsv")
    spans = spans_of(tmp_path / "list.tsv")
    inside, lost = errors(joined, spans)
    assert inside <= 0.03 and lost <= 0.01
    assert sum(any(holds_just(span, clip, joined.clips) for span in spans) for clip in joined.clips) >= 50


@pytest.mark.parametrize(("name", "rate", "gain"), [("a.flac", 22050, 1), ("a.mp3", 44100, 1), ("a.wav", 8000, 0.05)])
def test_any_format_rate_and_level_with_a_dead_channel_and_an_offset(talk, tmp_path, name, rate, gain):
    samples = gain * soxr.resample(talk.samples, RATE, rate)
    segment(write_audio(tmp_path / name, np.stack([0 * samples, samples + 0.01], 1), rate), tmp_path / "list.tsv")
    spans = spans_of(tmp_path / "list.tsv")
    assert len(spans) == 5 and errors(talk, spans)[1] < 0.01
    np.testing.assert_allclose(spans, talk.clips, atol=0.3)  # the padding


@pytest.mark.parametrize(("least", "most"), [(0, 1), (1, 3), (4, 6), (8, 12), (20, 60)])
def test_lengths_are_kept_and_no_speech_is_lost(folder, talk, tmp_path, least, most):
    report = segment(folder, tmp_path / "list.tsv", min_duration=least, max_duration=most)
    spans = spans_of(tmp_path / "list.tsv")
    assert all(least <= round(end - start, 3) <= most for start, end in spans)
    assert errors(talk, spans)[1] < 0.01 and not report["skipped"]


@given(st.lists(st.integers(1, 900), min_size=2, max_size=30), st.integers(0, 6000), st.integers(1000, 9000))
def test_any_pattern_of_speech_is_covered_by_segments_that_do_not_overlap(run_frames, least, more):
    is_speech = np.repeat(np.arange(len(run_frames)) % 2 == 1, [frames + 8 for frames in run_frames])
    levels = np.random.default_rng(0).normal(-20, 5, len(is_speech)) - 40 * ~is_speech
    cuts = cut_at_pauses(Activity(10.0, 10 * len(levels), levels, is_speech), Lengths(least, least + more))
    assert all(0 <= cut.start < cut.end <= min(cut.start + least + more, 10 * len(levels)) for cut in cuts)
    assert all(first.end <= second.start for first, second in pairwise(cuts))
    assert all(any(cut.start <= 10 * frame < cut.end for cut in cuts) for frame in np.flatnonzero(is_speech)[::7])


@given(st.lists(st.integers(0, 30), max_size=8), st.integers(3, 12), st.integers(0, 3))
def test_windows_do_not_depend_on_the_blocks(sizes, size, context):
    samples = np.arange(sum(sizes))
    expected = [samples[max(0, n - context) : n + size + context].tolist() for n in range(0, len(samples), size)]
    assert [
        window.tolist() for window in windows(np.split(samples, np.cumsum(sizes, dtype=int)), size, context)
    ] == expected


def test_a_long_steady_sound_is_divided_and_digital_silence_is_no_floor(tmp_path):
    tone = 0.3 * np.sin(np.arange(40 * RATE) / 8)
    hiss = np.random.default_rng(0).normal(0, 1e-4, 8 * RATE)
    segment(write_audio(tmp_path / "a.wav", np.concatenate([0 * hiss, hiss, tone, hiss])), tmp_path / "list.tsv")
    spans = spans_of(tmp_path / "list.tsv")
    assert len(spans) == 3 and (spans[0][0], spans[-1][1]) == pytest.approx((15.75, 56.25), abs=0.03)


def test_a_much_quieter_speaker_is_kept(tmp_path, talk):
    samples = join(example_clips(), snr_db=80).samples
    samples[round(RATE * (talk.clips[1][0] - 0.2)) : round(RATE * (talk.clips[2][1] + 0.2))] /= 25
    segment(write_audio(tmp_path / "a.wav", samples), tmp_path / "list.tsv")
    assert errors(talk, spans_of(tmp_path / "list.tsv"))[1] < 0.01


def test_odd_names_and_a_linked_folder_for_the_list(folder, tmp_path):
    for name in ("# 2", ";3"):
        write(folder / f"{name}.wav", (folder / "talk.wav").read_bytes())
    (tmp_path / "real/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real/deep")
    segment(folder, tmp_path / "link/list.tsv")
    assert speechpack.prepare(tmp_path / "link/list.tsv", tmp_path / "out.h5")["packed"] == 15


def test_a_recording_over_the_limit_of_an_utterance(tmp_path):
    minute = np.concatenate([speech(5)[::16], np.zeros(55_000, np.int16)])
    report = segment(write_audio(tmp_path / "a.wav", np.tile(minute, 62), 1000), tmp_path / "list.tsv", min_duration=4)
    assert report["segments"] == 62 and spans_of(tmp_path / "list.tsv")[-1][0] > 3659


def test_recordings_that_cannot_be_cut_are_in_the_ledger(folder, tmp_path):
    write_audio(folder / "silent.wav", np.zeros(3 * RATE))
    write_audio(folder / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 30 * RATE))
    write_audio(folder / "word.wav", np.pad(speech(0.3), 2000))
    write(folder / "cut.wav", (folder / "talk.wav").read_bytes()[:100_000])
    write(folder / "text.wav", "not a recording, at all")
    report = segment(folder, tmp_path / "list.tsv")
    expected = {"silent": "no_speech", "hiss": "no_speech", "cut": "truncated", "text": "not_audio"}
    assert (report["segments"], reasons(report)) == (5, expected | {"word_00000000": "filtered_duration"})
    assert (
        "--max-skipped 4"
        in run("segment", folder, "-o", tmp_path / "no.tsv", "--vad", "energy", "--max-skipped", 0, code=1).stderr
    )
    with pytest.raises(speechpack.SpeechpackError, match="no speech was found"):
        segment(folder / "silent.wav", tmp_path / "no.tsv")
    assert not (tmp_path / "no.tsv").exists()


def test_energy_warns_of_noise(tmp_path):
    report = segment(write_audio(tmp_path / "a.wav", join(example_clips(), snr_db=12).samples), tmp_path / "list.tsv")
    assert reasons(report, "warnings") == {"a": "noisy_recording"}


def test_only_an_earlier_list_is_replaced_and_it_is_never_the_source(folder):
    output, script = folder / "talk.tsv", write(folder / "talk.txt", "The words that were read.\n")
    assert reasons(segment(folder, output), "warnings") == {"talk": "unused_text"}
    first = output.read_bytes()
    for path, options in [(output, {}), (script, {"force": True}), (write(folder / "x.csv", "a,b"), {"force": True})]:
        before = files_in(folder)
        with pytest.raises(speechpack.SpeechpackError, match=path.name):
            segment(folder, path, **options)
        assert files_in(folder) == before
    segment(folder, output, force=True, min_duration=8)
    segment(folder, folder / "again.tsv")
    assert (folder / "again.tsv").read_bytes() == first != output.read_bytes()
    assert speechpack.prepare(output, folder.parent / "out.h5")["packed"] == len(rows_of(output))
    with pytest.raises(speechpack.SpeechpackError, match="choose one with --prompts"):
        speechpack.prepare(folder, folder.parent / "both.h5")


@pytest.mark.parametrize("name", ["list.tsv", "list.csv"])
@on_posix
def test_a_corpus_keeps_its_short_utterances_with_their_text(folder, tmp_path, name):
    texts = {"a": '"Go," she said, "now', "b": '"Quoted."', "c": "=1+1; a\\b|c"}
    for id in texts:
        write_audio(folder / f'{id} "ü",.wav', speech(1.5))
    rows = [f'{id}\t{id} "ü",.wav\tann\t{text}' for id, text in texts.items()]
    write(folder / "prompts.tsv", "\n".join(["id\tfile\tspeaker\ttext", *rows, "long\ttalk.wav\tbob\tMany words."]))
    assert reasons(segment(folder, tmp_path / name), "warnings") == {"long": "unused_text"}
    report = speechpack.prepare(tmp_path / name, tmp_path / "out.h5", max_skipped=5)
    assert {u.id: (u.transcript, u.speaker) for u in speechpack.open(tmp_path / "out.h5")} == {
        id: (text, "ann") for id, text in texts.items()
    }
    assert list(reasons(report).values()) == ["empty_transcript"] * 5


def test_quotes_that_are_typed_into_a_list_stay_text(folder, tmp_path):
    cells = ['"Open', '"""Go,"" I said."', '"No," I said.', 'and shut."']
    rows = [f"u{n}\ttalk.wav\t{n}\t{n + 1}\t{cell}" for n, cell in enumerate(cells)]
    edited = write(folder / "list.tsv", "\n".join(["id\tfile\tstart\tend\ttext", *rows]))
    speechpack.prepare(edited, tmp_path / "out.h5")
    assert [u.transcript for u in speechpack.open(tmp_path / "out.h5")] == ['"Open', '"Go," I said.', *cells[2:]]


def as_archive(folder, talk):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "talk.wav", "talk.wav")
    return folder.with_suffix(".zip")


def as_bundle(folder, talk):
    speechpack.prepare(folder, folder.with_suffix(".h5"), recipe="waveform")
    return folder.with_suffix(".h5")


def as_one_side_of_a_call(folder, talk):
    write_audio(folder / "talk.wav", np.pad(np.stack([talk.samples[::-1], talk.samples], 1), ((RATE, 0), (0, 0))))
    write(folder / "wav.scp", "call talk.wav\n")
    write(folder / "segments", f"talk call 1 {1 + len(talk.samples) / RATE} 1\n")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("convert", [as_archive, as_bundle, as_one_side_of_a_call])
def test_audio_that_a_list_cannot_name_is_copied(folder, talk, tmp_path, convert):
    def packed(source, name):
        segment(source, tmp_path / f"{name}.tsv", force=True)
        speechpack.prepare(tmp_path / f"{name}.tsv", tmp_path / f"{name}.h5", recipe="waveform", force=True)
        return [u["audio"].tolist() for u in speechpack.open(tmp_path / f"{name}.h5")]

    expected, source = packed(folder, "plain"), convert(folder, talk)
    assert packed(source, "other") == packed(source, "other") == expected
    assert len(list((tmp_path / "other-audio").iterdir())) == 1 and not list(tmp_path.glob(".*"))


@pytest.mark.slow
@on_posix
@pytest.mark.parametrize("stop", [signal.SIGINT, 9], ids=["interrupt", "kill"])
def test_a_stopped_run_does_not_repeat_finished_recordings(tmp_path, talk, stop):
    for number in range(40):
        write_audio(
            tmp_path / f"talks/{number}.ogg" if not number else tmp_path / f"talks/{number}.flac", talk.samples[number:]
        )
    arguments = ["segment", tmp_path / "talks", "-o", tmp_path / "list.tsv", "--vad", "energy"]
    journal = tmp_path / ".list.tsv.partial/speechpack/journal"
    entries = Log(journal, JournalEntry)
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, *map(str, arguments)], preexec_fn=heed_interrupts) as process:
        wait_until(lambda: len(list(entries)) > 2)
        process.send_signal(stop)
    assert process.returncode and not (tmp_path / "list.tsv").exists()
    write_audio(tmp_path / "talks/0.ogg", talk.samples[: 10 * RATE])
    finished = len(list(entries))
    write(journal, journal.read_bytes()[:-3])
    assert run_json(*arguments)["reused"] == finished - 2
    segment(tmp_path / "talks", tmp_path / "fresh.tsv")
    assert (tmp_path / "list.tsv").read_bytes() == (tmp_path / "fresh.tsv").read_bytes()


@pytest.mark.parametrize(
    "options",
    ["--min-duration 20", "--max-duration nan", "--align a --transcribe b", "--align a --vad energy", "--align ./none"],
)
def test_options_that_make_no_sense(folder, tmp_path, options):
    assert run("segment", folder, "-o", tmp_path / "list.tsv", *options.split(), code=2).stderr.startswith("error")


def test_without_the_extra_energy_is_used_and_models_name_it(folder, tmp_path, monkeypatch):
    for name in ("torch", "transformers", "silero_vad"):
        monkeypatch.setitem(sys.modules, name, None)
    assert speechpack.segment(folder, tmp_path / "list.tsv")["vad"] == "energy"
    for options in ("--vad silero", "--align some/model", "--transcribe some/model"):
        assert "'listen' extra" in run("segment", folder, "-o", tmp_path / "no.tsv", *options.split(), code=1).stderr
