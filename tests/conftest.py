import gc
import os
import random
import uuid

import pytest
from hypothesis import settings

from tests.support import SHARED_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# The suite runs a process on each core, where more threads only spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# ONNX Runtime reports to its maker once it is imported, unless it is told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A test is also `slow` if it uses one of these: Ray, S3, an installed program or third-party data.
SLOW_FIXTURES = {"cluster", "s3_server", "program", "shared_data"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("long"):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all that torch and the rest imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def seeded_secrets(request, monkeypatch):
    """Served noise is secret by default, which would make tests fail now and then."""
    if not request.node.get_closest_marker("unseeded"):
        monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def fresh_experience(monkeypatch, tmp_path_factory):
    """Tuning keeps its results in torch's cache, where no test may find another's."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path_factory.getbasetemp() / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party test data: set RAYCERT_TEST_DATA")
    return SHARED_DATA
