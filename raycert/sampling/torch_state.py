"""Torch's devices, and its global switches, which are set for a while and then put back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from raycert.sweep.model import Precision

HALF_TYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16}


@contextmanager
def computing_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """Compute in the named precision, whatever the process had chosen for itself."""
    backends: Any = torch.backends
    if device.type == "cuda":
        operations = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
        wanted = "tf32" if precision == "tf32" else "ieee"
    else:
        operations = (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
        wanted = "ieee"
    half = HALF_TYPES.get(precision)
    with ExitStack() as stack:
        stack.enter_context(_older_switches(wanted == "tf32", device))
        for operation in operations:
            # "none" is full precision too.
            if operation.fp32_precision.replace("none", "ieee") != wanted:
                stack.enter_context(assigned(operation, "fp32_precision", wanted))
        stack.enter_context(
            torch.autocast(device.type, half, enabled=half is not None, cache_enabled=False)
        )
        yield


@contextmanager
def _older_switches(uses_tf32: bool, device: torch.device) -> Iterator[None]:
    """Models still read these, and torch raises if they disagree with `fp32_precision`."""
    backends: Any = torch.backends
    newer = (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    with ExitStack() as stack:
        # Setting an older switch also sets newer ones, so those are put back last.
        stack.callback(_put_back, [(operation, operation.fp32_precision) for operation in newer])
        with suppress(RuntimeError):  # the process had already made them disagree
            before, wanted = (
                torch.get_float32_matmul_precision(),
                "high" if uses_tf32 else "highest",
            )
            if before != wanted:
                stack.callback(torch.set_float32_matmul_precision, before)
                torch.set_float32_matmul_precision(wanted)
        with suppress(RuntimeError):
            if device.type == "cuda" and backends.cudnn.allow_tf32 != uses_tf32:
                stack.enter_context(assigned(backends.cudnn, "allow_tf32", uses_tf32))
        yield


def _put_back(precisions: list[tuple[Any, str]]) -> None:
    for operation, precision in precisions:
        if operation.fp32_precision != precision:
            operation.fp32_precision = precision


@contextmanager
def assigned(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which builders and random models draw from."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    if before > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if before > 1:
            torch.set_num_threads(before)


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator, cuDNN and cuBLAS raise a plain RuntimeError.
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in str(error) for sign in signs
    )


def chosen_device(gpus_per_worker: float | None) -> torch.device:
    """A GPU if there is one, unless the sweep asks for none."""
    on_gpu = gpus_per_worker != 0 and torch.cuda.is_available()
    return torch.empty(0, device="cuda" if on_gpu else "cpu").device  # with the GPU's index


def keep_freed_memory() -> None:
    """Spare each pass the page faults of getting its memory from the system again.

    glibc keeps twice as much as the largest block, up to 32 MiB, that it has had to give back.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
