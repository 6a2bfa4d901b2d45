import gc
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import tallymeans
from tallymeans._engine import blocks
from tallymeans.cluster.seeding import plusplus

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["MPLBACKEND"] = "agg"
if os.environ.get("TALLYMEANS_DATA"):
    # Some tests run in another folder.
    os.environ["TALLYMEANS_DATA"] = os.path.abspath(os.environ["TALLYMEANS_DATA"])

BACKENDS = tallymeans.available_backends()


@pytest.fixture(autouse=True, scope="session")
def lean_workers():
    """Each core has a worker already, and the collected tests need no sweeping for garbage."""
    gc.freeze()
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(params=BACKENDS)
def backend(request):
    with tallymeans.config_context(backend=request.param):
        yield request.param


@pytest.fixture(params=BACKENDS[1:])
def compiled(request):
    with tallymeans.config_context(backend=request.param):
        yield request.param


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make small inputs take the many blocks, stripes and threads of large ones."""
    monkeypatch.setattr(blocks, "_SHORTEST_TASK", 3000)
    monkeypatch.setattr(blocks, "_LONGEST_TASK", 100_000)
    monkeypatch.setattr(blocks, "_TWIN_SLOWDOWN", 1)
    monkeypatch.setattr(plusplus, "_SHORT_ROUND", 1000)


@pytest.fixture
def ctrl_c():
    """A job in the background starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TALLYMEANS_DATA"):
        pytest.skip("needs the real data sets: set TALLYMEANS_DATA")
    return Path(os.environ["TALLYMEANS_DATA"])
