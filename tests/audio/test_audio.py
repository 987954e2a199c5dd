import io
import json
import os
import struct
import sys

import av
import numpy as np
import pytest
import soundfile
from helpers import RATE, ROOT, limited, on_posix, reasons, run_process, speech, write, write_audio
from hypothesis import given
from hypothesis import strategies as st

import speechpack
from speechpack.audio.recording import Recording, Segment
from speechpack.core.errors import Fault, attempt
from speechpack.storage.locations import DiskFile

FORMATS = [
    *(f"WAV/{subtype}" for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")),
    *("WAV/IMA_ADPCM", "WAVEX/PCM_24", "RF64/PCM_16", "W64/PCM_16", "AIFF/PCM_16", "AU/PCM_16", "CAF/PCM_16"),
    *("NIST/PCM_16", "NIST/ULAW", "FLAC/PCM_16", "OGG/VORBIS", "OGG/OPUS", "MP3/MPEG_LAYER_III"),
]
LEDGER = (ROOT / "docs/ledger.md").read_text("utf-8")
MEDIA = {"mp4/aac": 16000, "webm/libopus": 48000}


def encoded(name, samples=None, **options):
    samples = speech(1) / 32768 if samples is None else samples
    container, codec = name.split("/")
    data = io.BytesIO()
    if name not in MEDIA:
        soundfile.write(data, samples, RATE, codec, format=container, **options)
        return data.getvalue()
    with av.open(data, "w", container) as file:
        stream = file.add_stream(codec, MEDIA[name], layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return data.getvalue()


def decode(path, data, channel=None):
    with Recording(DiskFile(str(write(path, data)))) as recording:
        return recording.clip(Segment(channel=channel))


@pytest.mark.parametrize("name", FORMATS)
def test_a_sound_file_gives_what_libsndfile_gives(tmp_path, name):
    clip = decode(tmp_path / "misleading.au", encoded(name))
    np.testing.assert_allclose(clip.samples, soundfile.read(io.BytesIO(encoded(name)), dtype="float32")[0], atol=1e-6)
    assert clip.notes == []


@pytest.mark.parametrize("name", ["WAV/PCM_24", "NIST/PCM_16"])
def test_big_endian_samples(tmp_path, name):
    np.testing.assert_array_equal(decode(tmp_path / "a", encoded(name, endian="BIG")).samples, speech(1) / 32768)


@pytest.mark.parametrize("name", MEDIA)
def test_the_media_extra(tmp_path, monkeypatch, name):
    clip = decode(tmp_path / "a.wav", encoded(name))
    assert len(clip.samples) / clip.rate == pytest.approx(1, abs=0.002)
    assert np.corrcoef(clip.resampled(RATE, None)[:15000], speech(1)[:15000])[0, 1] > 0.95
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(Fault, match=r"(m4a|WebM).*'media' extra"):
        decode(tmp_path / "a.wav", (tmp_path / "a.wav").read_bytes())


@pytest.mark.parametrize("name", [*FORMATS, *MEDIA])
def test_a_cut_file_is_never_used_without_a_word(tmp_path, name):
    data = encoded(name)
    whole = len(decode(tmp_path / "a", data).samples)
    for size in {*range(0, 130, 3), *np.linspace(130, len(data) - 1, 40, dtype=int).tolist()}:
        try:
            clip = decode(tmp_path / "a", data[:size])
        except Fault:
            continue
        assert clip.notes or len(clip.samples) == whole, size
        assert len(clip.samples) >= whole - 0.03 * clip.rate, size


@pytest.mark.parametrize("name", ["WAV/PCM_16", "AIFF/PCM_16", "NIST/PCM_16", "AU/PCM_16", "W64/PCM_16"])
def test_a_few_missing_milliseconds_are_only_a_warning(tmp_path, name):
    clip = decode(tmp_path / "a", encoded(name)[:-96])
    assert (len(clip.samples), [reason for reason, _ in clip.notes]) == (RATE - 48, ["short_of_declared"])


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FORMATS, *MEDIA])
@given(
    changes=st.lists(
        st.tuples(st.integers(0, 140), st.sampled_from([0, 1, 0x7F, 0x80, 0xFF, 0x39])), min_size=1, max_size=4
    )
)
def test_a_corrupted_header_gives_a_documented_fault_or_sound_of_a_possible_length(tmp_path, name, changes):
    data = bytearray(encoded(name, speech(0.2) / 32768))
    for position, value in changes:
        data[position] = value
    try:
        clip = decode(tmp_path / "a", bytes(data))
    except Fault as fault:
        assert f"`{fault.reason}`" in LEDGER
    else:
        assert np.isfinite(clip.samples).all() and 0 < len(clip.samples) <= 8 * len(data) + clip.rate


@pytest.mark.parametrize("position", range(44))
def test_no_flipped_bit_in_a_wav_header_changes_the_sound_without_a_word(tmp_path, position):
    for bit in range(8):
        data = bytearray(encoded("WAV/PCM_16"))
        data[position] ^= 1 << bit
        clip = attempt(decode, tmp_path / "a", bytes(data))
        if not isinstance(clip, Fault) and not clip.notes:
            assert clip.rate == RATE and len(clip.samples) >= RATE - 32, bit
            np.testing.assert_array_equal(clip.samples, speech(1)[: len(clip.samples)] / 32768)


def with_data_size(size):
    data = encoded("WAV/PCM_16")
    return data[:40] + struct.pack("<I", size) + data[44:]


def without_length(flac, samples=0):
    return flac[:21] + (flac[21] >> 4 << 36 | samples).to_bytes(5, "big") + flac[26:]


def test_files_written_to_a_pipe_are_read_to_their_end(tmp_path):
    for data in (with_data_size(0x7FFFF000), with_data_size(0xFFFFFFFF), without_length(encoded("FLAC/PCM_16"))):
        clip = decode(tmp_path / "a", data)
        assert (len(clip.samples), clip.notes) == (RATE, [])
    # Loud, then nearly silent: a length guessed from the first frame would be far too short.
    uneven = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, RATE), np.zeros(3 * RATE)])
    mp3 = encoded("MP3/MPEG_LAYER_III", uneven)
    assert len(decode(tmp_path / "a", mp3[mp3.index(mp3[:2], 4) :]).samples) >= 4 * RATE


@pytest.mark.parametrize("name", ["MP3/MPEG_LAYER_III", "OGG/VORBIS"])
def test_joined_files_are_read_whole(tmp_path, name):
    assert len(decode(tmp_path / "a", encoded(name) + encoded(name)).samples) >= 1.95 * RATE


def test_a_header_that_understates_is_warned_about(tmp_path):
    for size, count, reason in ((0, RATE, "bad_header"), (8000, RATE, "bad_header")):
        clip = decode(tmp_path / "a", with_data_size(size))
        assert (len(clip.samples), clip.notes[0][0]) == (count, reason)
    tagged = encoded("WAV/PCM_16") + b"LIST" + struct.pack("<I", 200) + bytes(200)
    assert decode(tmp_path / "a", tagged).notes == []


def test_channels(tmp_path):
    voice = speech(1) / 32768

    def stereo(left, right, channel=None):
        return decode(tmp_path / "a", encoded("WAV/FLOAT", np.stack([left, right], axis=1)), channel)

    np.testing.assert_allclose(stereo(voice, voice / 2).samples, 0.75 * voice, atol=1e-7)
    np.testing.assert_array_equal(stereo(0 * voice, voice).samples, voice)
    assert stereo(0 * voice, voice).notes[0][0] == "silent_channel"
    np.testing.assert_array_equal(stereo(voice, -voice, 1).samples, -voice)
    with pytest.raises(Fault, match=r"audio.channel=0"):
        stereo(voice, -voice)
    with pytest.raises(Fault, match="has 2"):
        stereo(voice, voice, 2)


def test_floats_over_full_scale_are_neither_clipped_nor_wrapped(tmp_path):
    loud = speech(1) / np.abs(speech(1)).max() * 1.5
    path = write_audio(tmp_path / "a.wav", loud, subtype="FLOAT")
    as_floats = speechpack.FrontEnd("waveform", ["streams.audio.dtype=float32"]).features(path)["audio"][:, 0]
    np.testing.assert_allclose(as_floats, loud, atol=1e-6)
    np.testing.assert_allclose(
        speechpack.FrontEnd("waveform").features(path)["audio"][:, 0], loud / 1.5 * 32768, atol=1
    )


@on_posix
def test_odd_files_get_their_reasons(tmp_path):
    root = tmp_path / "c"
    write_audio(root / "good.wav")
    write(root / "headerless.raw", speech().tobytes())
    write(root / "noise.wav", np.random.default_rng(0).bytes(50_000))
    write_audio(root / "nan.wav", np.append(speech() / 32768, np.nan), subtype="FLOAT")
    write_audio(root / os.fsdecode(b"latin\xe9.wav"))
    os.mkfifo(root / "fifo.wav")
    (root / "dangling.wav").symlink_to("nowhere")
    (root / "loop").symlink_to(root)
    report = speechpack.prepare(root, tmp_path / "out.h5", raw_rate=RATE)
    assert report["packed"] == 2
    assert reasons(report) == {
        "noise": "not_audio",
        "nan": "not_finite",
        "latin\\udce9": "bad_id",
        "fifo": "unreadable",
        "dangling": "missing_audio",
    }


@on_posix
def test_hours_claimed_by_a_tiny_file_are_refused_under_a_memory_cap(tmp_path):
    write_audio(tmp_path / "c/good.wav")
    write(tmp_path / "c/wav.wav", with_data_size(0x70000000))
    for name, hours in (("long", 50), ("just_under", 0.99)):
        write(tmp_path / f"c/{name}.flac", without_length(encoded("FLAC/PCM_16"), int(hours * 3600 * RATE)))

    result = run_process("prepare", tmp_path / "c", "-o", tmp_path / "out.h5", "--json", **limited("AS", 500_000_000))
    assert reasons(json.loads(result.stdout)) == {"wav": "truncated", "long": "too_long", "just_under": "truncated"}


@pytest.mark.parametrize("has_media", [True, False])
@pytest.mark.parametrize("recipe", ["waveform", "hifigan"])
def test_the_messy_files(shared, tmp_path, monkeypatch, recipe, has_media):
    if not has_media:
        monkeypatch.setitem(sys.modules, "av", None)
    report = speechpack.prepare(shared / "messy", tmp_path / "out.h5", recipe=recipe, max_skipped="100%")
    skipped, warned = reasons(report), reasons(report, "warnings")
    with speechpack.open(tmp_path / "out.h5") as bundle:
        for id, expected in json.loads((shared / "messy/expected.json").read_text("utf-8")).items():
            if has_media and expected.get("cause") == "unsupported_format":
                assert id in bundle and id not in warned
                continue
            outcome = "rejected" if id in skipped else "warned" if id in warned else "packed"
            assert (outcome, (skipped | warned).get(id)) == (expected["outcome"], expected.get("cause")), id
            if outcome != "rejected":
                assert bundle[id].duration == pytest.approx(expected["samples"] / expected["rate"], abs=1e-4), id


def test_audio_that_a_decoder_would_quietly_lose_is_refused(tmp_path):
    with pytest.raises(Fault, match="joined"):
        decode(tmp_path / "a", encoded("FLAC/PCM_16") * 2)
    webm = bytearray(encoded("webm/libopus", speech(3) / 32768))
    webm[len(webm) // 2 : len(webm) // 2 + 2000] = bytes(2000)
    with pytest.raises(Fault, match="cut short or damaged"):
        decode(tmp_path / "a", bytes(webm))
