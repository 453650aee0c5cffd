"""Noise: one draw function for each measure, and the streams of randomness behind them."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raycert.maths.measures import Measure
from raycert.work import Piece, block_rows

FRESH_SEEDS = 2**63  # a sweep's seed is smaller, so seeds from here on meet no stored noise

_GRID = 2**24  # float32 holds every integer up to here
_CACHED = 2**14  # values that stay in the processor's cache; changing it changes the noise


class Stream(Protocol):
    """Independent float32 variates on one device."""

    def seek(self, example: int, stage: int, block: int) -> None:
        """Go to the start of a stretch of the stream that no other address shares."""

    def normal(self, rows: int, d: int) -> Tensor: ...

    def exponential(self, rows: int, d: int) -> Tensor: ...

    def grid(self, rows: int, d: int) -> Tensor:
        """Whole numbers, uniform from 0 to 2**24 - 1."""


class _HostStream:
    """NumPy's Philox, since torch's CPU generator reads only 32 bits of a seed."""

    def __init__(self, key: int) -> None:
        self._bits = np.random.Philox(key=key)
        self._start = self._bits.state

    def seek(self, example: int, stage: int, block: int) -> None:
        # Drawing advances only the first word of the counter.
        self._start["state"]["counter"][1:] = block, stage, example
        self._bits.state = self._start

    def normal(self, rows: int, d: int) -> Tensor:
        # Box and Muller's transform vectorises, which NumPy's own sampler does not.
        values = np.empty((2, (rows * d + 1) // 2), np.float32)
        for start in range(0, values.shape[1], _CACHED):
            cosines, sines = values[:, start : start + _CACHED]
            radii = np.sqrt(-2 * np.log(self._uniform(len(sines))))
            angles = self._uniform(len(sines)) * math.tau
            np.multiply(np.cos(angles), radii, out=cosines)
            np.multiply(np.sin(angles), radii, out=sines)
        return torch.from_numpy(values.ravel()[: rows * d].reshape(rows, d))

    def exponential(self, rows: int, d: int) -> Tensor:
        values = self._uniform(rows * d).reshape(rows, d)
        return torch.from_numpy(np.log(values, out=values)).neg_()

    def grid(self, rows: int, d: int) -> Tensor:
        return torch.from_numpy((self._words(rows * d) >> 8).astype(np.float32).reshape(rows, d))

    def _uniform(self, count: int) -> NDArray[np.float32]:
        """In (0, 1], and 2**-32 apart near zero, where a logarithm makes the tail."""
        values = self._words(count).astype(np.float32)
        values += 0.5
        values *= 2.0**-32
        return values

    def _words(self, count: int) -> NDArray[np.uint32]:
        return self._bits.random_raw((count + 1) // 2).view(np.uint32)[:count]


class _CudaStream:
    """Torch's Philox, with a key for each example and a range of counters for each block."""

    def __init__(self, key: int, device: torch.device) -> None:
        self._key = key
        self._device = device
        self._generator = torch.Generator(device)
        self.seek(0, 0, 0)

    def seek(self, example: int, stage: int, block: int) -> None:
        if stage >= 2**11 or block >= 2**30:
            raise ValueError(f"stage {stage}, block {block} lies past the end of the noise")
        self._generator.manual_seed((self._key + example) % 2**64)
        # Thousands of threads share a block, so each takes far fewer than its 2**22 values.
        self._generator.set_offset(stage << 52 | block << 22)

    def normal(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).normal_(generator=self._generator)

    def exponential(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).exponential_(generator=self._generator)

    def grid(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).random_(0, _GRID, generator=self._generator)

    def _empty(self, rows: int, d: int) -> Tensor:
        return torch.empty(rows, d, dtype=torch.float32, device=self._device)


def _gaussian(stream: Stream, rows: int, d: int, sigma: float) -> Tensor:
    return stream.normal(rows, d).mul_(sigma)


def _laplace(stream: Stream, rows: int, d: int, b: float) -> Tensor:
    return stream.exponential(rows, d).sub_(stream.exponential(rows, d)).mul_(b)


def _uniform_linf(stream: Stream, rows: int, d: int, r: float) -> Tensor:
    # The midpoints of 2**24 equal cells: exact in float32, and symmetric as [0, 1) is not.
    return stream.grid(rows, d).mul_(2).sub_(_GRID - 1).mul_(r / _GRID)


def _uniform_l2(stream: Stream, rows: int, d: int, r: float) -> Tensor:
    # A uniform point on the sphere in d + 2 dimensions, less two coordinates, is one in the ball.
    return _project(stream.normal(rows, d + 2), d, r, order=2)


def _uniform_l1(stream: Stream, rows: int, d: int, r: float) -> Tensor:
    # The same holds for the l1 sphere in d + 1 dimensions, less one coordinate.
    return _project(_laplace(stream, rows, d + 1, 1.0), d, r, order=1)


def _project(points: Tensor, d: int, r: float, order: int) -> Tensor:
    """The first `d` coordinates of each point, once it is scaled to norm `r`."""
    # A ball's mass lies within r / d of its surface: at large d, finer than float32 can scale.
    wide = points.double()
    norms = torch.linalg.vector_norm(wide, order, dim=1, keepdim=True)
    # At d = 1 a float32 point can be all zeros.
    return wide[:, :d].mul_(r / norms.clamp_(min=1e-100)).float()


DRAWS: dict[str, Callable[[Stream, int, int, float], Tensor]] = {
    "gaussian": _gaussian,
    "laplace": _laplace,
    "uniform_l1": _uniform_l1,
    "uniform_l2": _uniform_l2,
    "uniform_linf": _uniform_linf,
}


def _open_stream(purpose: str, measure: Measure, seed: int, device: torch.device) -> Stream:
    name = f"{purpose} {seed} {measure.name} {float(measure.scale).hex()}"
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
    return _CudaStream(key, device) if device.type == "cuda" else _HostStream(key)


class Noise:
    """The noise behind votes: a function of seed, measure, example, stage and block alone."""

    def __init__(self, measure: Measure, seed: int, device: torch.device) -> None:
        self._measure = measure
        self._stream = _open_stream("votes", measure, seed, device)

    def blocks(self, piece: Piece, d: int) -> Iterator[Tensor]:
        """The piece's draws, as float32 blocks of shape (rows, d)."""
        rows = block_rows(d)
        if piece.start % rows:
            raise ValueError(f"{piece} does not start on a block of {rows} draws")
        for start in range(piece.start, piece.stop, rows):
            self._stream.seek(piece.example, piece.stage, start // rows)
            size = min(rows, piece.stop - start)
            block = DRAWS[self._measure.name](self._stream, size, d, self._measure.scale)
            yield block[: piece.start + piece.draws - start]


def draw(
    measure: Measure,
    rows: int,
    shape: Sequence[int],
    seed: int | torch.Generator,
    device: torch.device | str = "cpu",
) -> Tensor:
    """Float32 noise of shape (rows, *shape), independent of all the noise behind votes.

    A number gives the same noise on each call; a generator advances, and gives fresh noise.
    """
    if isinstance(seed, torch.Generator):
        seed = int(torch.randint(2**62, (), generator=seed, device=seed.device))
    stream = _open_stream("draw", measure, seed, torch.device(device))
    noise = DRAWS[measure.name](stream, rows, math.prod(shape), measure.scale)
    return noise.to(device).reshape(rows, *shape)
