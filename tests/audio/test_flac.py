"""FLAC in the kernel, against libsndfile, FFmpeg and the samples that were encoded."""

import io
import subprocess

import av
import numpy as np
import pytest
import soundfile
from flac_writer import write_flac
from helpers import KERNELS, RATE, needs, needs_kernel, reasons, speech, write

import speechpack
from speechpack import kernel
from speechpack.audio import flac, sndfile
from speechpack.audio.recording import Recording, Segment, length_at
from speechpack.core.errors import Fault, attempt
from speechpack.storage.locations import DiskFile

pytestmark = needs_kernel

ID3 = b"ID3\4\0\0\0\0\0\x20" + bytes(32)
ID3V1 = b"TAG" + bytes(125)


@pytest.fixture
def decode(tmp_path):
    def decode(data, start=0, stop=None):
        with Recording(DiskFile(str(write(tmp_path / "a.flac", data)))) as recording:
            return np.concatenate(list(recording.blocks(Segment(start / RATE, stop and stop / RATE), [])))

    return decode


@pytest.fixture
def check(decode, monkeypatch):
    """Every instruction set gives these samples, whole and from any start, without libsndfile."""
    monkeypatch.delattr(sndfile, "blocks")

    def check(data, expected):
        count, random = len(expected), np.random.default_rng(0)
        for engine in KERNELS:
            monkeypatch.setenv(kernel.VARIABLE, engine.name)
            assert np.array_equal(decode(data), expected)
        for start in (1, count - 1, *(n for n in (192, 4095, 4096) if n < count), *random.integers(count, size=4)):
            stop = random.integers(start, count) + 1
            assert np.array_equal(decode(data, start, stop), expected[start:stop])
            assert np.array_equal(decode(data, start), expected[start:])

    return check


def sound(channels, seconds=1.5):
    """Channels that are much alike, with noise in the lowest bits of 24."""
    own = np.stack([speech(seconds, number) for number in range(channels)], axis=1) / 32768
    return own[:, :1] * 0.8 + own * 0.1 + np.random.default_rng(0).normal(0, 1e-5, own.shape)


def encoded(samples, subtype="PCM_16", format="FLAC", **options):
    soundfile.write(data := io.BytesIO(), samples, RATE, subtype, format=format, **options)
    return data.getvalue()


def by_libsndfile(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]


@pytest.mark.parametrize("level", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("channels", [1, 2, 3, 8])
@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
def test_files_of_libflac(check, subtype, channels, level):
    data = encoded(sound(channels), subtype, compression_level=level)
    check(data, by_libsndfile(data))


@needs("ffmpeg")
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize(
    "options",
    [
        "-ch_mode indep -frame_size 16",
        "-ch_mode left_side -frame_size 192",
        "-ch_mode right_side -frame_size 1001",
        "-ch_mode mid_side -frame_size 65535",
        "-compression_level 12 -min_prediction_order 32",
        "-lpc_type fixed -ac 1",
    ],
)
def test_files_of_ffmpeg(check, tmp_path, subtype, options):
    wav = write(tmp_path / "in.wav", encoded(sound(2, 5 if "65535" in options else 1), subtype, "WAV"))
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, *options.split(), tmp_path / "out.flac"], check=True)
    data = (tmp_path / "out.flac").read_bytes()
    check(data, by_libsndfile(data))


def integers(depth, channels, random):
    """Speech, and then silence, wasted bits, and noise that reaches both ends of the range."""
    most = 1 << depth - 1
    samples = np.rint(sound(channels, 0.08) * most).astype(np.int64)
    noise = random.choice([-most, most - 1, 0, most // 3], (300, channels))
    return np.concatenate([samples, np.zeros_like(noise), noise >> 2 << 2, noise])


@pytest.mark.parametrize("depth", range(4, 25))
def test_every_depth_and_every_way_to_code_a_frame(check, depth):
    random = np.random.default_rng(depth)
    samples = integers(depth, [2, 1, 2, 5][depth % 4], random)
    sizes = [[64], [256, 16, 33, 100], [97]][depth % 3]
    data = b"".join(write_flac(samples, depth, sizes, random))
    expected = (samples / (1 << depth - 1)).astype(np.float32)
    with av.open(io.BytesIO(data)) as file:  # a second reader shows that the file is valid
        theirs = np.concatenate([frame.to_ndarray().ravel() for frame in file.decode(audio=0)])
    assert np.array_equal(theirs / (1 << 8 * theirs.itemsize - 1), expected.ravel())
    check(data, expected)


@pytest.fixture(scope="module")
def stream():
    """The parts of a file, and its samples."""
    samples = np.rint(sound(1, 0.5) * 32768)
    return write_flac(samples, 16, [500], np.random.default_rng(0)), (samples / 32768).astype(np.float32)


@pytest.mark.parametrize("sizes", [[500], [300, 700]])
def test_a_stream_that_was_cut_from_a_longer_one(check, sizes):
    samples = np.rint(sound(1, 0.5) * 32768)
    parts = write_flac(samples, 16, sizes, np.random.default_rng(0), first_number=(1 << 26) - 3)
    check(b"".join(parts), samples / 32768)


@pytest.mark.parametrize(("before", "after"), [(ID3, b""), (b"", ID3V1), (ID3 * 2, bytes(999))])
def test_tags_around_the_stream(check, stream, before, after):
    check(before + b"".join(stream[0]) + after, stream[1])


def without_length(head):
    return head[:21] + bytes([head[21] & 0xF0]) + bytes(4) + head[26:]


@pytest.mark.parametrize("after", [b"", ID3V1])
def test_a_file_of_unknown_length(check, stream, after):
    (head, *frames), samples = stream
    check(b"".join([without_length(head), *frames, after]), samples)


def test_a_file_of_many_windows_and_blocks(check, monkeypatch):
    monkeypatch.setattr(flac, "_WINDOW_BYTES", 20_000)
    monkeypatch.setattr(flac, "_PROBE_BYTES", 3000)
    monkeypatch.setattr(flac, "BLOCK_SAMPLES", 30_000)
    data = encoded(sound(2, 20))
    check(data, by_libsndfile(data))


def test_a_flipped_bit_never_gives_other_samples(decode, stream):
    data, random, refused = b"".join(stream[0]), np.random.default_rng(0), 0
    for position in [*range(8 * 60), *random.integers(8 * len(data), size=300)]:
        damaged = bytearray(data)
        damaged[position // 8] ^= 1 << position % 8
        result = attempt(decode, bytes(damaged))
        refused += isinstance(result, Fault)
        # These frames leave the rate and the depth to the metadata, which has no checksum.
        is_unprotected = position // 8 in range(18, 22)
        assert isinstance(result, Fault) or is_unprotected or np.array_equal(result, stream[1])
    assert refused > 450


DAMAGES = {
    "missing frame": lambda parts: parts[:5] + parts[6:],
    "missing first frame": lambda parts: parts[:1] + parts[2:],
    "repeated frame": lambda parts: parts[:6] + parts[5:],
    "swapped frames": lambda parts: [*parts[:5], parts[6], parts[5], *parts[7:]],
    "zeroed frame": lambda parts: [*parts[:5], bytes(len(parts[5])), *parts[6:]],
    "cut at a frame": lambda parts: parts[:9],
    "cut in a frame": lambda parts: [*parts[:-1], parts[-1][:-1]],
    "joined": lambda parts: [*parts, ID3, *parts],
    "joined after a pipe": lambda parts: [without_length(parts[0]), *parts[1:], ID3, *parts],
    "damaged after a pipe": lambda parts: [without_length(parts[0]), *parts[1:5], *parts[6:]],
    "understated": lambda parts: [parts[0][:24] + (4000).to_bytes(2) + parts[0][26:], *parts[1:]],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_in_the_ledger(tmp_path, stream, damage):
    write(tmp_path / "c/good.flac", b"".join(stream[0]))
    write(tmp_path / "c/bad.flac", b"".join(DAMAGES[damage](stream[0])))
    report = speechpack.prepare(tmp_path / "c", tmp_path / "out.h5", recipe="waveform")
    assert report["packed"] == 1 and reasons(report)["bad"] in ("truncated", "corrupt", "bad_header")


def test_segments_beside_the_damage_are_right_and_those_across_it_are_refused(decode, stream):
    parts, samples = stream
    for damage in ("missing frame", "zeroed frame"):
        data = b"".join(DAMAGES[damage](parts))
        for start, stop in ((100, 2000), (2500, 8000), (2501, 2600)):
            assert np.array_equal(decode(data, start, stop), samples[start:stop])
        for start, stop in ((1900, 2600), (2100, 2200), (2499, 3000)):
            assert attempt(decode, data, start, stop).reason == "corrupt"


def test_damage_in_the_first_frame_costs_only_that_frame(decode, stream):
    (head, first, *rest), samples = stream
    data = b"".join([head, first[:-1], b"?", *rest])
    assert np.array_equal(decode(data, 500, 3000), samples[500:3000])
    assert attempt(decode, data, 499, 3000).reason == attempt(decode, data).reason == "corrupt"


@pytest.mark.parametrize("engine", [kernel.choices()[0], kernel.NUMPY])
def test_a_segment_of_a_file_that_has_lost_its_first_frames_is_not_shifted(decode, stream, monkeypatch, engine):
    monkeypatch.setenv(kernel.VARIABLE, engine)
    data = b"".join(DAMAGES["missing first frame"](stream[0]))
    for start, stop in ((0, 1000), (3000, 4000)):
        assert attempt(decode, data, start, stop).reason == "truncated"


@pytest.mark.parametrize("engine", [kernel.choices()[0], kernel.NUMPY])
def test_the_length_of_a_file_that_declares_none_is_found(tmp_path, monkeypatch, engine):
    monkeypatch.setenv(kernel.VARIABLE, engine)
    path = write(tmp_path / "a.flac", without_length(encoded(sound(2, 1.5))))
    assert length_at(DiskFile(str(path)), None).seconds == 1.5


def test_without_the_kernel_a_missing_frame_is_found_too(decode, monkeypatch):
    data = encoded(sound(1))
    format, view = kernel.FlacFormat(RATE, 1, 16), memoryview(data)
    start = 5000 + KERNELS[0].find_flac_frame(format, view[5000:]).offset
    stop = start + 1 + KERNELS[0].find_flac_frame(format, view[start + 1 :]).offset
    monkeypatch.setenv(kernel.VARIABLE, kernel.NUMPY)
    assert np.array_equal(decode(data), by_libsndfile(data))
    assert isinstance(attempt(decode, data[:start] + data[stop:]), Fault)
