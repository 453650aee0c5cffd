"""Every tile of the Triton convolution: against float64, and compiled for GPUs without one."""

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


def compiled_for(capability, kernel, pointers, constants, **options):
    """The machine code of a kernel. Its other arguments are whole numbers."""
    import triton
    from triton.backends.compiler import GPUTarget

    def kind(name):
        return "constexpr" if name in constants else pointers.get(name, "i32")

    signature = {name: kind(name) for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


@pytest.mark.long
@pytest.mark.parametrize(("capability", "shared_memory"), [(80, 163 * 1024), (90, 227 * 1024)])
@pytest.mark.parametrize("precision", [*ERRORS, "bfloat16"])
def test_the_convolution_compiles(capability, shared_memory, precision, monkeypatch, tmp_path):
    from raycert.sampling.rewrites import kernels
    from raycert.sampling.rewrites.gpu_layers import TritonConv

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    dtype = HALF_TYPES.get(precision, torch.float32)
    kind = {"float16": "*fp16", "bfloat16": "*bf16"}.get(precision, "*fp32")
    pointers = dict.fromkeys(["x", "weight", "bias", "residual", "out", "y"], kind)
    for inputs, outputs in [(3, 16), (64, 64)]:
        with computing_in(precision if precision == "tf32" else "float32", torch.device("cuda")):
            tiles = TritonConv(nn.Conv2d(inputs, outputs, 3), None, True, dtype)._tiles()
        for tile in tiles:
            constants = dict.fromkeys("HWPQ", 16) | {"C": inputs, "K": outputs, "SIDE": 3}
            constants |= {"STRIDE": 1, "PADDING": 1, "RELU": True, "TF32": precision == "tf32"}
            constants |= dict(zip(["TILE_PIXELS", "TILE_K", "TILE_TERMS"], tile, strict=False))
            options = {"num_warps": tile.warps, "num_stages": tile.stages}
            code = compiled_for(capability, kernels.convolve, pointers, constants, **options)
            assert code.metadata.shared <= shared_memory
            # Plain float32 must stay off the matrix units, which would round it.
            assert ("mma" in code.asm["ptx"].replace("comma", "")) == (precision != "float32")


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 90])
def test_the_other_kernels_compile(capability, monkeypatch, tmp_path):
    from raycert.sampling import philox_kernel
    from raycert.sampling.rewrites import kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    halves = dict.fromkeys(["y", "bias", "residual"], "*fp16")
    words = dict.fromkeys(["settings", "words"], "*i64")
    for kernel, pointers, constants in [
        (kernels.finish, halves, {"K": 24, "RELU": True, "TILE": 2048}),
        (philox_kernel._philox, words, {"size": 256}),
    ]:
        code = compiled_for(capability, kernel, pointers, constants)
        assert f".target sm_{capability}" in code.asm["ptx"]
        assert code.asm["cubin"].startswith(b"\x7fELF")


if __name__ == "__main__":
    for geometry in LAYERS:
        for precision in ("float32", "tf32"):
            check_tiles(geometry, precision, "cpu")
