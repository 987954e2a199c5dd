"""An option that does less than it seems to is refused or, if the data is right, warns at the caller's line."""

import numpy as np
import pytest

import speechpack

pytestmark = pytest.mark.filterwarnings("error")

STREAMS = {
    "mel": {"dim": 2, "kind": "mel"},
    "linear": {"dim": 3, "kind": "linear"},
    "energy": {"dim": 1, "kind": "energy"},
    "audio": {"dim": 1, "kind": "waveform"},
}


@pytest.fixture
def bundle(tmp_path):
    random = np.random.default_rng(0)
    with speechpack.Writer(tmp_path / "b.h5", STREAMS) as writer:
        for id in "abc":
            writer.add(id, {name: random.normal(5, 2, (4, stream["dim"])) for name, stream in STREAMS.items()})
    return tmp_path / "b.h5"


def warned(bundle, **options):
    with pytest.warns(UserWarning) as caught:
        sequence = speechpack.batches(bundle, **options)
    (warning,) = caught
    assert warning.filename == __file__
    return sequence, str(warning.message)


def refused(bundle, **options):
    with pytest.raises(speechpack.UsageError) as caught:
        speechpack.batches(bundle, **options)
    return str(caught.value)


def statistics(path, *names):
    np.savez(path, **{f"{n}.{key}": np.full(STREAMS[n]["dim"], 2.0) for n in names for key in ("mean", "std")})
    return path


def test_normalize_true_without_a_spectral_stream(bundle):
    assert "normalize={'audio': True}" in refused(bundle, batch_size=3, streams="audio", normalize=True)
    speechpack.batches(bundle, batch_size=3, streams="audio", normalize={"audio": True})
    speechpack.batches(bundle, batch_size=3, normalize=True)


def test_a_file_that_passes_over_a_stream(bundle, tmp_path):
    file = statistics(tmp_path / "all.npz", *STREAMS)
    sequence, message = warned(bundle, batch_size=3, normalize=file)
    assert f"'energy': {str(file)!r}" in message and "audio" not in message and sequence[0]["energy"].mean() > 3
    speechpack.batches(bundle, batch_size=3, normalize=file, streams=["mel", "audio"])
    speechpack.batches(bundle, batch_size=3, normalize={"mel": file, "energy": False})
    assert "no statistics for linear" in refused(bundle, batch_size=3, normalize=statistics(tmp_path / "m.npz", "mel"))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"batch_size": 2, "world_size": 2},
        {"max_frames": 100, "world_size": 2},
        {"frames": 13},
        {"batch_size": 4, "bptt": 2},
    ],
)
def test_drop_last_that_leaves_nothing(bundle, options):
    assert f"lower {next(iter(options))}" in refused(bundle, drop_last=True, **options)
    assert len(speechpack.batches(bundle, batch_size=2, drop_last=True)) == 1
