"""The C in `kernels`, compiled for the processor that it is to run on, and the calls into it."""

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

# These are as in the C.
PANEL = 16
NEAR, FAR = 0.625, 1.5
_ADDRESSES = "x weights bias residual y"
_COUNTS = (
    "images height width inputs out_height out_width outputs "
    "kernel_height kernel_width stride padding relu gelu threads"
)
_ATTENTION_COUNTS = "images heads queries keys width threads"

_FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC")


class NoCompiler(Exception):
    """Says why there is no library, and what to install."""


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _ADDRESSES.split()),
        *((name, ctypes.c_int64) for name in _COUNTS.split()),
    )


class _Heads(ctypes.Structure):
    _fields_ = (("values", ctypes.c_void_p), ("steps", ctypes.c_int64 * 3))


class _Attention(ctypes.Structure):
    _fields_ = (
        *((name, _Heads) for name in ("query", "key", "value", "y")),
        *((name, ctypes.c_int64) for name in _ATTENTION_COUNTS.split()),
        ("scale", ctypes.c_float),
    )


@cache
def library(*flags: str) -> ctypes.CDLL:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise NoCompiler(f"the worker has no C compiler '{command[0]}': install gcc")
    sources = [Path(__file__).with_name("kernels") / name for name in ("convolve.c", "attend.c")]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        binary = Path(folder, "kernels.so")
        ended = subprocess.run(
            [*command, *_FLAGS, *flags, *sources, "-o", binary],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if ended.returncode:
            cause = " ".join(ended.stderr.split())[:200]
            raise NoCompiler(f"'{command[0]}' failed ({cause}): set CC to a working gcc")
        return ctypes.CDLL(str(binary))


def in_panels(weight: Tensor) -> Tensor:
    """From (outputs, inputs, height, width) to the order in which the kernels read weights."""
    return torch.unflatten(weight, 0, (-1, PANEL)).permute(0, 3, 4, 2, 1).contiguous()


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


def attend(query: Tensor, key: Tensor, value: Tensor, y: Tensor, scale: float) -> None:
    """Each is (images, heads, tokens, width), and dense in its width. Nothing checks them."""
    tensors = (_Heads(each.data_ptr(), each.stride()[:3]) for each in (query, key, value, y))
    sizes = *query.shape[:3], *key.shape[2:], torch.get_num_threads()
    if library().attend(ctypes.byref(_Attention(*tensors, *sizes, scale))):
        raise MemoryError
