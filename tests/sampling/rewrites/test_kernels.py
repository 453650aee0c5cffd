"""Every tile of the Triton convolution, against float64: on a GPU, and in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch import nn

from raycert.sampling.torch_state import HALF_TYPES, computing_in
from tests.sampling.toys import randomized
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")

# Channels in and out, kernel, stride and padding.
LAYERS = [(3, 16, 3, 2, 2), (16, 16, 3, 1, 1), (24, 40, 3, 2, 0), (64, 200, 1, 1, 0)]
ERRORS = {"float32": 2e-5, "tf32": 5e-3, "float16": 0.02}


def check_tiles(geometry, precision, device):
    from raycert.sampling.rewrites.gpu_layers import TritonConv

    torch.manual_seed(0)
    conv, dtype = (
        randomized(nn.Conv2d(*geometry)).to(device),
        HALF_TYPES.get(precision, torch.float),
    )
    layer = TritonConv(conv, None, True, dtype)
    x = torch.randn(3, geometry[0], 13, 9, device=device).to(dtype)
    x[2, 0, 6, 4] = torch.zeros((), device=device) / 0  # a GPU's own NaN has every bit set
    residual = torch.randn(layer.output_shape(x), device=device).to(dtype)
    expected = (conv.double()(x.double()) + residual).relu()
    for tile in layer._tiles():
        with computing_in(precision, torch.device("cuda")):
            got = layer._tiled(tile, x, residual).double()
        torch.testing.assert_close(got, expected, rtol=0, atol=ERRORS[precision], equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("geometry", LAYERS, ids=str)
def test_on_a_gpu(geometry, precision):
    check_tiles(geometry, precision, "cuda")


@pytest.mark.long
def test_in_the_interpreter():
    # Triton reads the switch when it is imported, so this needs a process of its own.
    command = [sys.executable, "-m", "tests.sampling.rewrites.test_kernels"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    for geometry in LAYERS:
        for precision in ("float32", "tf32"):
            check_tiles(geometry, precision, "cpu")
