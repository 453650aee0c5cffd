"""A GPU's random words are NumPy's, or else it does not make them."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from raycert.sampling import words
from tests.support import ROOT

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def check_kernel(device):
    from raycert.sampling.philox_kernel import from_kernel

    for key in (0, 2**128 - 1, 7**45):
        for counter in [(0, 0, 0, 0), (2**41, 2**29, 3, 2**64 - 1)]:
            for count in (0, 1, 1024, 2051):
                trial = key, counter, count, torch.device(device)
                assert torch.equal(from_kernel(*trial), words.from_host(*trial))


@pytest.mark.gpu
def test_a_gpu_makes_the_hosts_words():
    check_kernel("cuda")
    assert words.source_for(torch.device("cuda")) is not words.from_host


@needs_triton
@pytest.mark.long
def test_so_does_tritons_interpreter():
    # Triton reads the switch when it is imported, so this needs a process of its own.
    command = [sys.executable, "-m", "tests.sampling.test_words"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "TRITON_INTERPRET": "1"}, check=True)


@needs_triton
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(lambda *_: torch.ones(3), "its words differ"), (lambda *_: 1 / 0, "ZeroDivisionError")],
)
def test_a_faulty_kernel_is_not_used(monkeypatch, kernel, cause):
    monkeypatch.setattr("raycert.sampling.philox_kernel.from_kernel", kernel)
    monkeypatch.setattr(words, "from_host", lambda *_: torch.zeros(3))
    with pytest.warns(UserWarning, match=cause):
        assert words.source_for.__wrapped__(torch.device("cuda")) is words.from_host


if __name__ == "__main__":
    check_kernel("cpu")
