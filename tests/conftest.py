import pytest
from helpers import EXAMPLE, SHARED, write_corpus
from hypothesis import HealthCheck, settings

import speechpack
from speechpack import kernel
from speechpack.storage import system

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def quick_workers():
    """Spawning takes a second, so these tests fork whatever threads others have left, or else need no worker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("speechpack.packing.pool._is_safe_to_fork", lambda: system.CAN_FORK)
        if not system.CAN_FORK:
            patch.setattr("speechpack.packing.prepare.usable_cores", lambda: 0)
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data (../shared/data) is not beside this checkout")
    return SHARED


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus", 6)


@pytest.fixture(scope="session")
def example_bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("example") / "example.h5"
    speechpack.prepare(EXAMPLE, path)
    return path


@pytest.fixture(scope="session")
def rich_bundle(tmp_path_factory):
    """Forty utterances by four speakers, with a stream of nearly every kind."""
    folder = tmp_path_factory.mktemp("rich")
    recipe = {
        "audio": {"sample_rate": 16000},
        "streams": {
            "mel": {"win": 256, "hop": 128, "n_fft": 256, "pad": [64, 64], "n_mels": 12},
            "audio": {"kind": "waveform", "dtype": "int16", "align": "mel"},
            "codes": {"align": "mel"},
            "text": {},
            "speaker": {},
        },
    }
    speechpack.prepare(write_corpus(folder / "corpus", 40, speakers=4), folder / "rich.h5", recipe=recipe)
    return folder / "rich.h5"


@pytest.fixture(params=["fastest", "numpy"])
def either_engine(request, monkeypatch):
    """Runs a test with the kernel, if there is one, and with numpy."""
    monkeypatch.setenv(kernel.VARIABLE, kernel.choices()[0] if request.param == "fastest" else kernel.NUMPY)
