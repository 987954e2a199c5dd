"""Segments are cut from a recording in any order, and it stays open between them."""

import numpy as np
import pytest
from helpers import speech, write, write_audio

from speechpack.audio import sndfile
from speechpack.audio.recording import OpenRecordings, Recording, Segment
from speechpack.core.errors import Fault
from speechpack.storage.locations import DiskFile


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_segments_in_any_order_are_those_of_the_whole(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(sndfile, "BLOCK_SAMPLES", 3000)
    with Recording(DiskFile(str(write_audio(tmp_path / f"a.{suffix}", speech(4))))) as recording:
        whole = recording.clip(Segment()).samples.copy()
        for start, end in [(2, 3), (0, 1), (3, 4), (1, 3), (2, 4), (2, 4)]:
            samples = recording.clip(Segment(start, end)).samples
            np.testing.assert_array_equal(samples, whole[16000 * start : 16000 * end])


def test_each_lane_keeps_its_last_recording_until_its_version_changes(tmp_path):
    one, other = (DiskFile(str(write_audio(tmp_path / name))) for name in ("one.wav", "other.wav"))
    with OpenRecordings() as recordings:
        first, beside = recordings.get(one), recordings.get(other, lane="clean")
        assert recordings.get(one) is first and recordings.get(other, lane="clean") is beside
        assert recordings.get(one, version=2) is not first
        assert recordings.get(other) is not beside


def test_a_file_that_cannot_be_opened_is_tried_once_for_all_its_segments(tmp_path):
    path = write(tmp_path / "a.wav", "this is no audio")
    with OpenRecordings() as recordings:
        for _ in range(2):
            with pytest.raises(Fault, match="not a known audio format"):
                recordings.get(DiskFile(str(path)))
            write_audio(path)
        recordings.close()
        assert recordings.get(DiskFile(str(path))).header.rate == 16000
