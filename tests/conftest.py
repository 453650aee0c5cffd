import os

import pytest
from hypothesis import settings

from tests.support import SHARED_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Ray gives its workers a low priority, at which a busy machine all but stops them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs third-party test data: set RAYCERT_TEST_DATA")
    return SHARED_DATA
