# mypy: ignore-errors
"""Philox4x64 with 10 rounds (Salmon et al., 2011) in Triton, word for word as NumPy has it."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

_COUNTERS_A_PROGRAM = 256
_MULTIPLIERS = 0xD2E7470EE14C6C93, 0xCA5A826395121157
_KEY_STEPS = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B


def from_kernel(key: int, counter: tuple[int, ...], count: int, device: torch.device) -> Tensor:
    """The first word of `counter` must be too small to carry into the second."""
    # Triton types a number by its size, and compiles again for each type. A tensor has one.
    numbers = np.array([*counter, key % 2**64, key >> 64, *_MULTIPLIERS, *_KEY_STEPS], np.uint64)
    settings = torch.from_numpy(numbers.view(np.int64))
    if device.type == "cuda":  # only a copy from pinned memory leaves queued batches running
        settings = settings.pin_memory().to(device, non_blocking=True)
    programs = count // (4 * _COUNTERS_A_PROGRAM) + 1
    words = torch.empty(4 * _COUNTERS_A_PROGRAM * programs, dtype=torch.int64, device=device)
    with torch.cuda.device_of(words):
        _philox[(programs,)](settings, words, size=_COUNTERS_A_PROGRAM)
    return words[:count]


@triton.jit
def _spread(pointer, size: tl.constexpr):
    return tl.load(pointer + tl.zeros([size], tl.int32)).to(tl.uint64, bitcast=True)


@triton.jit
def _philox(settings, words, size: tl.constexpr):
    place = tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)
    # NumPy steps the counter before it makes the first words.
    a = _spread(settings, size) + (place + 1).to(tl.uint64, bitcast=True)
    b, c, d = _spread(settings + 1, size), _spread(settings + 2, size), _spread(settings + 3, size)
    key_a, key_c = _spread(settings + 4, size), _spread(settings + 5, size)
    times_a, times_c = _spread(settings + 6, size), _spread(settings + 7, size)
    step_a, step_c = _spread(settings + 8, size), _spread(settings + 9, size)
    for _ in tl.static_range(10):
        high_a, low_a = tl.umulhi(times_a, a), times_a * a
        high_c, low_c = tl.umulhi(times_c, c), times_c * c
        a = high_c ^ b ^ key_a
        c = high_a ^ d ^ key_c
        b, d = low_c, low_a
        key_a, key_c = key_a + step_a, key_c + step_c
    tl.store(words + 4 * place, a.to(tl.int64, bitcast=True))
    tl.store(words + 4 * place + 1, b.to(tl.int64, bitcast=True))
    tl.store(words + 4 * place + 2, c.to(tl.int64, bitcast=True))
    tl.store(words + 4 * place + 3, d.to(tl.int64, bitcast=True))
