"""Files that are sound but unusual: a stale header, a rare codec, a late start."""

import io
import struct
import subprocess
import sys
from contextlib import closing

import av
import numpy as np
import pytest
import soundfile
from helpers import RATE, needs, reasons, speech, write, write_audio
from hypothesis import given, settings
from hypothesis import strategies as st

import speechpack
from speechpack.audio import wav
from speechpack.audio.recording import Recording, Segment
from speechpack.audio.source import AudioBytes
from speechpack.core.errors import Fault, attempt
from speechpack.storage.locations import DiskFile

SUBTYPES = ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW", "ALAW"]
ID3 = b"ID3\4\0\0\0\0\0\x20" + bytes(32)
TITLE = b"LIST" + struct.pack("<I", 112) + b"INFOINAM" + struct.pack("<I", 100) + b"t" * 100


def encoded(samples, subtype="PCM_16", format="WAV"):
    data = io.BytesIO()
    soundfile.write(data, samples, RATE, subtype, format=format)
    return data.getvalue()


def decode(tmp_path, data, start=0.0, end=None):
    with Recording(DiskFile(str(write(tmp_path / "a", data)))) as recording:
        clip = recording.clip(Segment(start, end))
    return clip.samples, [reason for reason, _ in clip.notes]


def stale(wav, share):
    """The file as a recorder leaves it that last updated the header after a share of the sound."""
    at = wav.index(b"data") + 4
    size = int(struct.unpack_from("<I", wav, at)[0] * share) // 24 * 24
    return wav[:4] + struct.pack("<I", at - 4 + size) + wav[8:at] + struct.pack("<I", size) + wav[at + 4 :]


@pytest.mark.parametrize("subtype", SUBTYPES)
@pytest.mark.parametrize("share", [0.002, 0.25, 0.95])
@pytest.mark.parametrize("channels", [1, 2])
def test_sound_after_the_last_header_update_is_kept(tmp_path, subtype, share, channels):
    wav = encoded(np.stack([speech(3, n) / 32768 for n in range(channels)], axis=1), subtype)
    samples, notes = decode(tmp_path, stale(wav, share))
    np.testing.assert_array_equal(samples, decode(tmp_path, wav)[0])
    assert notes == ["bad_header"]


@pytest.mark.parametrize(
    "samples",
    [
        0.9 * np.sin(np.arange(2 * RATE) * 0.3),
        np.random.default_rng(0).normal(0, 0.1, 2 * RATE),
        np.pad(speech(1), 3 * RATE),
        speech(2) // 100,
        speech(2) / 65536 + 0.2,
        np.append(np.tile([0.3, -0.1, -0.1, -0.1], 1000), np.linspace(0.004, 0.001, 12_000)),
    ],
    ids=["loud tone", "noise", "between silences", "faint", "off centre", "faint ending"],
)
def test_any_sound_is_kept(tmp_path, samples):
    assert len(decode(tmp_path, stale(encoded(samples), 0.25))[0]) == len(samples)


@pytest.mark.parametrize("share", [0, 0.25])
@pytest.mark.parametrize("tags", [TITLE, b"TAG" + b"t" * 125, TITLE + b"TAG" + b"t" * 125], ids=len)
def test_tags_after_the_recovered_sound_are_not_audio(tmp_path, share, tags):
    np.testing.assert_array_equal(decode(tmp_path, stale(encoded(speech(1)), share) + tags)[0], speech(1) / 32768)


JUNK = {
    "random": np.random.default_rng(0).bytes(40_000),
    "a little random": np.random.default_rng(1).bytes(200),
    "text": b"<html><body>The server closed the connection.</body></html>\n" * 50,
    "padding": bytes(5000),
    "erased flash": b"\xff" * 5000,
    "padding and random": bytes(5000) + np.random.default_rng(2).bytes(60),
    "counter": bytes(range(256)) * 20,
    "table": np.arange(2000, dtype="<u4").tobytes(),
    "another file": encoded(speech(1)),
}


@pytest.mark.parametrize("subtype", SUBTYPES)
@pytest.mark.parametrize("name", JUNK)
def test_junk_does_not_become_audio(tmp_path, subtype, name):
    samples, notes = decode(tmp_path, encoded(speech(1) / 32768, subtype) + JUNK[name])
    assert (len(samples), notes) == (RATE, ["trailing_data"])


def test_an_aiff_or_au_that_understates_is_warned_about(tmp_path):
    aiff = encoded(speech(1), format="AIFF")
    assert decode(tmp_path, aiff + speech(1).astype(">i2").tobytes())[1] == ["trailing_data"]
    assert decode(tmp_path, encoded(speech(1), format="AU") + bytes(1000))[1] == ["trailing_data"]
    assert decode(tmp_path, aiff + b"ANNO" + struct.pack(">I", 100) + b"t" * 100)[1] == []


def test_damage_inside_an_mp3_costs_what_lies_after_it(tmp_path):
    declared = encoded(speech(6) / 32768, "MPEG_LAYER_III", "MP3")
    mp3 = declared[declared.index(declared[:2], 4) :]  # without the frame that gives its length
    middle = mp3.index(mp3[:2], len(mp3) // 2)
    damaged = mp3[:middle] + bytes(range(40)) + mp3[mp3.index(mp3[:2], middle + 2000) :]
    for start, end in ((0, None), (1, 5), (4.5, 5)):
        with pytest.raises(Fault, match="sound may be missing"):
            decode(tmp_path, damaged, start, end)
    np.testing.assert_array_equal(decode(tmp_path, damaged, 0, 1.5)[0], decode(tmp_path, mp3, 0, 1.5)[0])
    assert decode(tmp_path, mp3 + b"no frames here" * 9)[1] == ["trailing_data"]
    samples, notes = decode(tmp_path, mp3 + b"TAG".ljust(128) + ID3 + mp3)
    assert (len(samples) / RATE, notes) == (pytest.approx(12, abs=0.3), [])


def by_ffmpeg(container, codec, rate=RATE, start_s=0):
    data = io.BytesIO()
    with av.open(data, "w", container) as file:
        stream = file.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(speech(2)[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            shift = round(start_s / packet.time_base)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
            file.mux(packet)
    return data.getvalue()


@pytest.mark.parametrize(
    ("container", "codec", "tag", "name"),
    [
        ("adts", "aac", ID3, "AAC"),
        ("wav", "g722", b"", "G.722"),
        ("w64", "g722", b"", "G.722"),
        ("au", "g722", b"", "G.72"),
        ("caf", "alac", b"", "alac"),
        ("caf", "adpcm_ima_qt", b"", "ima4"),
    ],
)
def test_a_rare_codec_is_read_or_named(tmp_path, monkeypatch, container, codec, tag, name):
    data = tag + by_ffmpeg(container, codec)
    samples, notes = decode(tmp_path, data)
    assert (len(samples) / RATE, notes) == (pytest.approx(2, abs=0.13), [])
    assert samples.std() == pytest.approx(speech(2).std() / 32768, rel=0.2)
    with pytest.raises(Fault, match=r"cut short|damaged"):
        decode(tmp_path, data[: len(data) // 2])
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(Fault, match=f"{name}.*'media' extra") as caught:
        decode(tmp_path, data)
    assert caught.value.reason == "unsupported_format"


@needs("ffmpeg")
def test_speex_is_read(tmp_path):
    command = ["ffmpeg", "-nostdin", "-i", write_audio(tmp_path / "a.wav", speech(2)), tmp_path / "a.spx"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this ffmpeg cannot write Speex")
    samples, notes = decode(tmp_path, (tmp_path / "a.spx").read_bytes())
    assert (len(samples) / RATE, notes) == (pytest.approx(2, abs=0.05), [])


def test_speex_is_named_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    only_page = b"OggS\0\6" + bytes(20) + b"\1\x50" + b"Speex   ".ljust(80, b"\0")
    with pytest.raises(Fault, match=r"Speex.*'media' extra"):
        decode(tmp_path, only_page)


@pytest.mark.parametrize("start_s", [0.5, 7200])
def test_a_webm_that_starts_late_is_whole(tmp_path, start_s):
    late = by_ffmpeg("webm", "libopus", 48000, start_s)
    samples, notes = decode(tmp_path, late)
    assert (len(samples) / 48000, notes) == (pytest.approx(2, abs=0.02), [])
    assert len(decode(tmp_path, late, 1.5, 1.99)[0]) == 23520
    middle = len(late) // 2
    with pytest.raises(Fault, match="cut short or damaged"):
        decode(tmp_path, late[:middle] + bytes(2000) + late[middle + 2000 :])


@settings(max_examples=300)
@given(st.integers(1, 2), st.dictionaries(st.integers(12, 43), st.integers(0, 4) | st.integers(0, 255), max_size=2))
def test_the_usual_wav_header_is_read_as_any_other_is(tmp_path_factory, channels, changes):
    path = write_audio(tmp_path_factory.getbasetemp() / "usual.wav", speech(0.02).reshape(-1, channels))
    data = bytearray(path.read_bytes())
    for position, value in changes.items():
        data[position] = value
    with closing(AudioBytes(DiskFile(str(write(path, bytes(data)))))) as source:
        assert repr(attempt(wav.read_wav, source)) == repr(attempt(wav.read_any_wav, source))


def test_a_wav_whose_download_started_over_is_refused(corpus, tmp_path):
    data = (path := corpus / "wavs/u001.wav").read_bytes()
    write(path, data[:4096] + data)
    assert reasons(speechpack.prepare(corpus, tmp_path / "out.h5")) == {"u001": "bad_header"}
