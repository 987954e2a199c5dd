import os
import sys

import pytest
from helpers import EXAMPLE, SHARED, write_corpus
from hypothesis import HealthCheck, settings

import speechpack
from speechpack import kernel
from speechpack.commands.prepare import command
from speechpack.commands.prepare.pool import Pool
from speechpack.storage import system

os.environ["DUCC0_NUM_THREADS"] = "1"  # with the threads of scipy's FFT, the tests that fork could hang
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_workers():
    """Spawning takes a second, so `prepare` works in the tests' own process unless `jobs` is above 1."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(command, "usable_cores", lambda: 1)
        patch.setattr(command, "Pool", lambda jobs: Pool(jobs if jobs > 1 else 0))
        yield


@pytest.fixture(autouse=True)
def forked_workers(request, monkeypatch):
    """Slow tests get real workers. They are forked, so that they have what a test has patched."""
    if request.node.get_closest_marker("slow") and sys.platform == "linux":
        monkeypatch.setattr(command, "Pool", Pool)
        monkeypatch.setattr(system, "is_safe_to_fork", lambda: True)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SPEECHPACK_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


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
