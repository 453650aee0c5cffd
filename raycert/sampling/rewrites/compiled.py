"""`convolve.c`, compiled for the processor that it is to run on, and the call into it."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from raycert.sampling.rewrites.layers import Activation

# These are as in convolve.c.
PANEL = 16
NEAR, FAR = 0.625, 1.5
_ADDRESSES = "x weights bias residual y"
_COUNTS = (
    "images height width inputs out_height out_width outputs "
    "kernel_height kernel_width stride padding relu gelu threads"
)

_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")


class NoCompiler(Exception):
    pass


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _ADDRESSES.split()),
        *((name, ctypes.c_int64) for name in _COUNTS.split()),
    )


def compiler() -> list[str] | None:
    """The command of the C compiler, if there is one."""
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    return command if shutil.which(command[0]) else None


@cache
def library(*flags: str) -> ctypes.CDLL:
    if not (command := compiler()):
        raise NoCompiler
    source = Path(__file__).with_name("convolve.c")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        binary = Path(folder, "convolve.so")
        ended = subprocess.run(
            [*command, *_FLAGS, *flags, source, "-o", binary],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if ended.returncode:
            raise RuntimeError(f"{command[0]}: {' '.join(ended.stderr.split())}")
        return ctypes.CDLL(binary)


def in_panels(weight: Tensor) -> Tensor:
    """From (outputs, inputs, height, width) to the order in which the kernels read weights."""
    return weight.unflatten(0, (-1, PANEL)).permute(0, 3, 4, 2, 1).contiguous()


def run(
    kernel: str,
    tensors: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor],
    sizes: tuple[int, ...],
    activation: Activation | None,
) -> None:
    """`tensors` and `sizes` are the fields of `Layer`, as far as `padding`. Nothing checks them."""
    addresses = (None if tensor is None else tensor.data_ptr() for tensor in tensors)
    options = activation == "relu", activation == "gelu", torch.get_num_threads()
    if library()[kernel](ctypes.byref(_Layer(*addresses, *sizes, *options))):
        raise MemoryError
