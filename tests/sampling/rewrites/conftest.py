import shutil

import pytest


@pytest.fixture
def compiler():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
