"""MP3 and Opus: their lengths without a decoder, one opening, and Opus at the rate that serves."""

import os
import subprocess
import sys
import tarfile
from itertools import product

import numpy as np
import pytest
import soundfile
import soxr
from helpers import RATE, needs, reasons, speech, write, write_audio

import speechpack
from speechpack.audio import ogg, sndfile, source
from speechpack.audio.recording import AS_IN_OLD_BUNDLES, Recording, Segment
from speechpack.core.errors import attempt
from speechpack.storage.locations import DiskFile


def at(rate, seconds=1.0, number=0):
    return soxr.resample(speech(seconds, number) / 32768, RATE, rate)


def write_opus(path, samples, rate=48000):
    return write_audio(path, samples, rate, format="OGG", subtype="OPUS")


def by_ffmpeg(path, options, rate=48000, seconds=1.0):
    wav = write_audio(path.parent.parent / "in.wav", at(rate, seconds), rate)
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", wav, *options.split(), path], check=True)
    return path


@pytest.fixture
def opened(monkeypatch):
    files, open_file = [], sndfile._open
    monkeypatch.setattr(sndfile, "_open", lambda file: files.append(file) or open_file(file))
    return files


def assert_header_is_libsndfiles(path, opened):
    with Recording(DiskFile(str(path))) as recording:
        header, (samples, rate) = recording.header, soundfile.read(path, dtype="float32", always_2d=True)
        assert (header.frames, header.channels, header.rate, header.exact) == (*samples.shape, rate, True)
        assert not opened
        np.testing.assert_allclose(np.concatenate(list(recording.blocks(Segment(), []))), samples, atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 16000, 24000, 48000])
@pytest.mark.parametrize("seconds", [0.05, 0.7313, 3.0])
@pytest.mark.parametrize("subtype", ["MPEG_LAYER_III", "OPUS"])
def test_the_length_is_known_without_a_decoder(tmp_path, opened, subtype, seconds, rate):
    format = "OGG" if subtype == "OPUS" else "MP3"
    path = write_audio(tmp_path / "a", at(rate, seconds), rate, format=format, subtype=subtype)
    assert_header_is_libsndfiles(path, opened)


@needs("ffmpeg")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp3", "-b:a 64k"),
        ("a.mp3", "-q:a 5 -ac 2 -ar 44100"),
        ("a.opus", "-b:a 24k -frame_duration 60"),
        ("a.opus", "-b:a 96k -ac 2 -frame_duration 2.5"),
        ("a.opus", "-output_ts_offset 7"),
    ],
)
def test_the_same_for_files_of_ffmpeg(tmp_path, opened, name, options):
    assert_header_is_libsndfiles(by_ffmpeg(tmp_path / "c" / name, options, seconds=2.345), opened)


@pytest.mark.parametrize("is_in_tar", [False, True])
def test_each_file_is_opened_once_and_by_a_descriptor(tmp_path, opened, is_in_tar):
    corpus = write_audio(tmp_path / "c/a.mp3", at(48000), 48000).parent
    write_opus(corpus / "b.opus", at(48000, number=1))
    write_opus(corpus / "c.opus", at(16000, number=2), 16000)
    if is_in_tar:
        with tarfile.open(corpus := tmp_path / "c.tar", "w") as tar:
            tar.add(tmp_path / "c", "c")
    descriptors = os.listdir("/proc/self/fd") if sys.platform == "linux" else []
    assert speechpack.prepare(corpus, tmp_path / "out.h5", recipe="whisper-80")["packed"] == len(opened) == 3
    if hasattr(os, "memfd_create"):  # Linux has it, but not conda's Python
        assert all(isinstance(file, int) for file in opened) and len(os.listdir("/proc/self/fd")) <= len(descriptors)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("asked", "used"), [(8000, 8000), (16000, 16000), (22050, 24000), (32000, 48000)])
def test_opus_is_decoded_at_the_lowest_rate_that_serves(tmp_path, monkeypatch, asked, used, is_large):
    if is_large:
        monkeypatch.setattr(source, "_CACHE_BYTES", 1000)
    path = write_opus(tmp_path / "a.opus", original := at(48000, 4)[:-7])
    with Recording(DiskFile(str(path))) as recording:
        for segment in (Segment(), Segment(1.2501, 2.0), Segment(0.5)):
            full, clip = recording.clip(segment), recording.clip(segment, for_rate=asked)
            assert (clip.rate, clip.digest(), clip.seconds, clip.notes) == (used, full.digest(), full.seconds, [])
            samples, expected = clip.resampled(asked, None), full.resampled(asked, None)
            assert len(samples) == len(expected) and np.corrcoef(samples, expected)[0, 1] > 0.98
        assert recording.clip(Segment(), for_rate=asked).seconds == len(original) / 48000


def test_a_decision_about_opus_outlasts_another_recipe_another_name_and_other_tags(tmp_path):
    for number, id in enumerate("abc"):
        write_opus(tmp_path / f"c/{id}.opus", at(48000, number=number))
    speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="whisper-80", exclude=["b"])
    (tmp_path / "c/b.opus").unlink()
    with soundfile.SoundFile(tmp_path / "c/renamed.opus", "w", 48000, 1, "OPUS", format="OGG") as file:
        file.title = "A title"
        file.write(at(48000, number=1))
    report = speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="hifigan", force=True)
    assert reasons(report) == {"renamed": "excluded"}


def test_the_sound_of_an_opus_source_is_the_one_that_was_packed(tmp_path):
    path = write_opus(tmp_path / "c/a.opus", at(48000, 2)[:-1])
    speechpack.prepare(path.parent, tmp_path / "out.h5", recipe="whisper-80")
    utterance, front_end = speechpack.open(tmp_path / "out.h5")["a"], speechpack.FrontEnd(tmp_path / "out.h5")
    assert np.array_equal(front_end.features(path)["mel"], utterance["mel"])
    assert np.array_equal(front_end.features(utterance.audio())["mel"], utterance["mel"])


@pytest.mark.parametrize("position", [38, 44, 3000, -3000, -30])
def test_damaged_opus_is_in_the_ledger(tmp_path, position):
    data = bytearray(write_opus(tmp_path / "c/good.opus", at(48000, 4)).read_bytes())
    data[position] ^= 4
    write(tmp_path / "c/bad.opus", bytes(data))
    assert list(reasons(speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="whisper-80"))) == ["bad"]


def pages_of(data):
    return [b"OggS" + page for page in data.split(b"OggS")[1:]]


DAMAGES = {
    "flipped": lambda data: data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :],
    "zeroed": lambda data: data[: len(data) // 2] + bytes(2000) + data[len(data) // 2 + 2000 :],
    "gap": lambda data: data[: len(data) // 2] + data[len(data) // 2 + 2001 :],
    "overlap": lambda data: data[: len(data) // 2] + data[len(data) // 2 - 9001 :],
}


@pytest.mark.parametrize(
    ("subtype", "damage"),
    [*product(["OPUS", "VORBIS"], DAMAGES), *product(["MPEG_LAYER_III"], ["zeroed", "gap", "overlap"])],
)
def test_segments_before_the_damage_are_right_and_later_ones_are_not_shifted(tmp_path, subtype, damage):
    format = "MP3" if subtype == "MPEG_LAYER_III" else "OGG"
    with soundfile.SoundFile(good := tmp_path / "good", "w", 48000, 1, subtype, format=format) as file:
        for second in at(48000, 12).reshape(12, -1):  # libvorbis puts all that it is given on the stack
            file.write(second)
    bad = write(tmp_path / "bad", DAMAGES[damage](good.read_bytes()))
    with Recording(DiskFile(str(good))) as whole, Recording(DiskFile(str(bad))) as recording:
        early = Segment(0.5, 3.0)
        assert np.array_equal(recording.clip(early).samples, whole.clip(early).samples)
        assert attempt(recording.clip, Segment(9.0, 10.0)).reason == "corrupt"


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 3, 4, 5, 6], [0, 1, 2, 4, 3, 5, 6], [0, 1, 2, 3, 5, 6]])
def test_opus_with_its_pages_out_of_order_is_refused(tmp_path, order):
    pages = pages_of(write_opus(tmp_path / "good", at(48000, 4.5)).read_bytes())
    assert len(pages) == 7
    with Recording(DiskFile(str(write(tmp_path / "bad", b"".join(pages[n] for n in order))))) as recording:
        assert attempt(recording.clip, Segment()).reason == "corrupt"


def test_an_mp3_that_is_damaged_just_after_its_first_frame_is_refused(tmp_path):
    data = write_audio(tmp_path / "a.mp3", at(48000, 3), 48000).read_bytes()
    with Recording(DiskFile(str(write(tmp_path / "bad", data[:400] + bytes(1500) + data[1900:])))) as recording:
        assert attempt(recording.clip, Segment(1.0, 2.0)).reason == "corrupt"
        assert attempt(recording.clip, Segment()).reason == "corrupt"


@needs("ffmpeg")
def test_a_decision_about_a_segment_of_opus_outlasts_a_cut_in_the_rest_of_its_recording(tmp_path):
    whole, corpus = write_opus(tmp_path / "whole.opus", at(48000, 6)), tmp_path / "corpus"
    rows = [{"id": f"s{n}", "file": "rec.opus", "start": n + 0.013, "end": n + 0.9, "text": "a"} for n in range(3)]
    write(corpus / "rec.opus", whole.read_bytes())
    speechpack.prepare(rows, tmp_path / "a.h5", recipe="kaldi-fbank", audio_root=corpus, exclude=["s1"])
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-i", whole, "-t", "4", "-c", "copy", corpus / "rec.opus"], check=True
    )
    report = speechpack.prepare(rows, tmp_path / "a.h5", recipe="kaldi-fbank", audio_root=corpus)
    assert reasons(report) == {"s1": "excluded"}
    digests = {Recording(DiskFile(str(whole))).clip(Segment(start, start + 1)).digest() for start in (0, 0.001, 1)}
    assert len(digests) == 3


def test_opus_and_its_decoded_copy_stay_in_one_part_without_transcripts(tmp_path):
    for number in range(4):
        opus = write_opus(tmp_path / f"corpus/a{number}.opus", at(48000, 2 + number / 10, number * 3))
        soundfile.write(tmp_path / f"corpus/b{number}.wav", *soundfile.read(opus), "FLOAT")
    speechpack.prepare(tmp_path / "corpus", tmp_path / "a.h5", recipe="kaldi-fbank")
    for seed in range(3):
        speechpack.split(tmp_path / "a.h5", tmp_path / f"parts{seed}", test=2, seed=seed)
        with speechpack.open(tmp_path / f"parts{seed}/test.h5") as test:
            assert [id[0] for id in test.ids] == ["a", "b"] and test.ids[0][1] == test.ids[1][1]


def test_joined_opus_files_with_one_serial_number_are_refused(tmp_path):
    data = write_opus(tmp_path / "one.opus", at(48000)).read_bytes()
    with Recording(DiskFile(str(write(tmp_path / "two.opus", data + data)))) as recording:
        assert "with one serial number are joined" in attempt(recording.clip, Segment()).detail


@pytest.mark.parametrize(("filling", "reason"), [(bytes(4000), "corrupt"), (b"", "corrupt"), (None, "truncated")])
def test_a_whole_mp3_is_corrupt_if_damaged_in_its_middle_and_truncated_if_cut(tmp_path, filling, reason):
    soundfile.write(path := tmp_path / "a.mp3", at(48000, 5), 48000)
    data = path.read_bytes()
    path.write_bytes(data[:9001] if filling is None else data[:9001] + filling + data[13001:])
    with Recording(DiskFile(str(path))) as recording:
        assert attempt(recording.clip, Segment()).reason == reason


@needs("ffmpeg")
@pytest.mark.parametrize("rate", [48000, 16000])
def test_opus_that_was_copied_out_of_webm_is_not_late(tmp_path, rate):
    webm, path = by_ffmpeg(tmp_path / "a.webm", "-c:a libopus", seconds=2), tmp_path / "a.opus"
    subprocess.check_call(["ffmpeg", "-v", "error", "-i", webm, "-c", "copy", path])
    with Recording(DiskFile(str(path))) as recording:
        ours, original = recording.clip(Segment(), for_rate=rate).samples, at(rate, 2)
    lag = np.correlate(ours[: rate + 800], original[400 : rate + 400]).argmax() - 400
    assert abs(lag) <= 1


@needs("ffmpeg")
@pytest.mark.parametrize("suffix", ["opus", "ogg"])
def test_segments_of_chained_ogg_files_are_packed(tmp_path, suffix):
    links = [by_ffmpeg(tmp_path / f"{n}.{suffix}", "", seconds=2).read_bytes() for n in range(3)]
    write(tmp_path / f"corpus/talk.{suffix}", b"".join(links))
    rows = [{"id": f"s{n}", "file": f"talk.{suffix}", "start": n, "end": n + 0.8, "text": "a"} for n in range(6)]
    assert speechpack.prepare(rows, tmp_path / "a.h5", audio_root=tmp_path / "corpus")["packed"] == 6


@needs("ffmpeg")
def test_an_old_bundle_gets_remuxed_opus_as_it_was_made_from(tmp_path):
    path = by_ffmpeg(tmp_path / "a.opus", "-output_ts_offset 7", seconds=1)
    with soundfile.SoundFile(path) as file:
        file.seekable = lambda: False
        expected = file.read(file.frames, "float32")
    with Recording(DiskFile(str(path))) as recording:
        old, new = (recording.clip(Segment(), for_rate=rate) for rate in (AS_IN_OLD_BUNDLES, None))
        assert np.array_equal(old.resampled(old.rate, None), expected)
        assert np.array_equal(new.resampled(new.rate, None)[:1000], expected[312:1312])


@needs("ffmpeg")
def test_a_stream_that_begins_in_a_chain_is_a_fault_and_no_crash(tmp_path):
    first = by_ffmpeg(tmp_path / "a.opus", "-b:a 24k", seconds=1).read_bytes()
    both = by_ffmpeg(tmp_path / "b.ogg", "-map 0 -map 0 -c:a libopus", seconds=1).read_bytes()
    write_audio(tmp_path / "c/good.wav")
    write(tmp_path / "c/chain.opus", first + both)
    assert list(reasons(speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="whisper-80"))) == ["chain"]


@needs("ffmpeg")
@pytest.mark.parametrize("damage", ["flipped", "gap", "first page"])
@pytest.mark.parametrize("codec", ["flac", "libopus"])
def test_every_codec_in_ogg_has_its_pages_checked(tmp_path, codec, damage):
    data = by_ffmpeg(tmp_path / "good.ogg", f"-c:a {codec}", seconds=6).read_bytes()
    pages = pages_of(data)
    bad = write(tmp_path / "bad.ogg", DAMAGES[damage](data) if damage in DAMAGES else b"".join(pages[:2] + pages[3:]))
    with Recording(DiskFile(str(bad))) as recording:
        assert {attempt(recording.clip, own).reason for own in (Segment(), Segment(4.0, 4.5))} == {"corrupt"}


@needs("ffmpeg")
@pytest.mark.parametrize(
    ("stop", "inserted"), [(0, b"x" * 50), (200, b""), (192, b""), (1920, b""), (-192, b""), (-1920, b"")]
)
def test_an_mp3_with_a_few_bytes_or_frames_more_or_less_is_refused(tmp_path, stop, inserted):
    data = by_ffmpeg(tmp_path / "good.mp3", "-b:a 64k", seconds=3).read_bytes()
    middle = len(data) - 60 * 192  # a frame has 192 bytes
    bad = write(tmp_path / "bad.mp3", data[:middle] + inserted + data[middle + stop :])
    with Recording(DiskFile(str(bad))) as recording:
        assert {attempt(recording.clip, own).reason for own in (Segment(), Segment(2.0, 2.5))} == {"corrupt"}


@needs("ffmpeg")
def test_chained_vorbis_has_just_the_samples_of_its_links(tmp_path):
    links = [write_audio(tmp_path / f"{n}.ogg", at(16000, 1.03, n), 16000, format="OGG") for n in range(3)]
    chain = write(tmp_path / "chain.ogg", b"".join(link.read_bytes() for link in links))
    expected = np.concatenate([soundfile.read(link, dtype="float32")[0] for link in links])
    with Recording(DiskFile(str(chain))) as recording:
        assert np.array_equal(recording.clip(Segment()).samples, expected)
        assert np.array_equal(recording.clip(Segment(2.5, 3.0)).samples, expected[40000:48000])


@needs("ffmpeg")
@pytest.mark.parametrize("filling", [bytes(512), bytes(4096), b"\xff" * 4096], ids=["sector", "block", "erased"])
def test_an_mp3_whose_start_is_overwritten_is_refused_and_a_padded_or_captured_one_is_not(tmp_path, filling):
    data = by_ffmpeg(tmp_path / "good.mp3", "-b:a 64k -write_xing 0 -id3v2_version 0", seconds=3).read_bytes()
    for name, contents in {
        "covered": filling + data[len(filling) :],
        "padded": bytes(600) + data,
        "late": data[4096:],
    }.items():
        write(tmp_path / f"c/{name}.mp3", contents)
    assert reasons(speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="whisper-80")) == {
        "covered": "corrupt"
    }


def test_clips_keep_their_parts_when_a_decoder_gives_other_samples(tmp_path, monkeypatch):
    write_opus(tmp_path / "a.opus", at(48000, 12))
    rows = [{"file": tmp_path / "a.opus", "start": n, "end": n + 0.9, "text": f"line {'x' * n}"} for n in range(12)]
    with monkeypatch.context() as patch:
        patch.setattr(ogg.OpusPackets, "digest", lambda own, start, *rest: start.to_bytes(16))
        speechpack.prepare(rows, tmp_path / "old.h5", recipe="whisper-80")
    speechpack.split(tmp_path / "old.h5", tmp_path / "parts", test=3)
    speechpack.prepare(rows, tmp_path / "new.h5", recipe="whisper-80")
    assert speechpack.split(tmp_path / "new.h5", tmp_path / "parts")["remembered"] == 12


@needs("ffmpeg")
@pytest.mark.parametrize(("first", "second"), [(slice(-2), slice(2, None)), (slice(None), slice(5, None))])
def test_a_chain_that_lacks_pages_at_a_join_is_refused(tmp_path, first, second):
    one, other = (pages_of(write_opus(tmp_path / f"{n}.opus", at(48000, 6, n)).read_bytes()) for n in range(2))
    chain = write(tmp_path / "chain.opus", b"".join([*one[first], *other[:2], *other[second]]))
    with Recording(DiskFile(str(chain))) as recording:
        assert attempt(recording.clip, Segment(6.5, 7.0)).reason == "corrupt"


def test_padding_between_a_tag_and_an_mp3_is_passed_over(tmp_path):
    plain = write_audio(tmp_path / "plain.mp3", at(48000), 48000)
    padded = write(tmp_path / "padded.mp3", b"ID3\4\0\0\0\0\0\x20" + bytes(532) + plain.read_bytes())
    with Recording(DiskFile(str(plain))) as one, Recording(DiskFile(str(padded))) as other:
        assert np.array_equal(one.clip(Segment()).samples, other.clip(Segment()).samples)
