"""Drawing the integer noise of `maths.exact_noise`.

Each value has a uniform u of 63 bits. Its top 16 bits nearly always settle the noise, so four
values share one random word. The values that they leave open take one more word each, in order.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raycert.maths import exact_noise
from raycert.sampling.on_grid import GridPerturbation
from raycert.sampling.streams import Stream
from raycert.sampling.words import WordStream

_TOPS = 2**16
_LOW_BITS = 47
_LOW_MASK = 2**_LOW_BITS - 1
_CACHED = 2**15  # values that stay in the processor's cache


class Tables(NamedTuple):
    thresholds: Tensor
    by_top: Tensor  # the noise for each value of the top bits, or NaN where they leave it open


class ExactNoise(GridPerturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        assert isinstance(stream, WordStream)
        tables = tables_of(self.measure.name, self.measure.scale, self.levels, self.device)
        way = by_lookup if self.device.type == "cpu" else by_search
        return way(stream, tables, rows * self.d).view(rows, self.d)

    def _noisy_steps(self, steps: Tensor, noise: Tensor, out: Tensor | None) -> Tensor:
        return torch.add(noise, steps, out=out)


@lru_cache(maxsize=64)
def tables_of(name: str, scale: float, levels: int, device: torch.device) -> Tables:
    thresholds = torch.tensor(exact_noise.thresholds(name, scale, levels))
    tops = torch.arange(_TOPS)
    least, most = (_noise_of(tops, torch.tensor(low), thresholds) for low in (0, _LOW_MASK))
    return Tables(thresholds.to(device), least.where(least == most, torch.nan).to(device))


def by_lookup(stream: WordStream, tables: Tables, count: int) -> Tensor:
    """For a CPU: only the values that are left open are searched for."""
    tops = stream.words(-(-count // 4)).numpy().view(np.uint16)[:count]
    by_top, noise = tables.by_top.numpy(), np.empty(count, np.float32)
    for start in range(0, count, _CACHED):
        part = slice(start, start + _CACHED)
        by_top.take(tops[part], out=noise[part], mode="wrap")  # the default mode copies `out`
    left_open = np.flatnonzero(np.isnan(noise))
    their_tops = torch.from_numpy(tops[left_open].astype(np.int64))
    noise[left_open] = _noise_of(
        their_tops, stream.words(len(left_open)), tables.thresholds
    ).numpy()
    return torch.from_numpy(noise)


def by_search(stream: WordStream, tables: Tables, count: int) -> Tensor:
    """The same noise for a GPU, which must not stop to tell how many values are left open."""
    tops = stream.words(-(-count // 4)).view(torch.int16)[:count].long() & (_TOPS - 1)
    is_open = tables.by_top[tops].isnan()
    # A settled value takes a neighbour's word, which cannot change it.
    lows = stream.words(count)[(is_open.cumsum(0) - 1).clamp_(min=0)]
    return _noise_of(tops, lows, tables.thresholds)


def _noise_of(tops: Tensor, lows: Tensor, thresholds: Tensor) -> Tensor:
    u = (tops << _LOW_BITS) | (lows & _LOW_MASK)
    passed = torch.searchsorted(thresholds, u, right=True, out_int32=True)
    return passed.sub_(len(thresholds) // 2).float()
