"""What each measure does to an input. Whatever shows a model a noisy input goes through here."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling.streams import GRID, CudaStream, HostStream, Stream
from raycert.work import Piece, block_rows

_ROUNDING_SHARE = 1e-3  # of the noise's deviation


@dataclass
class Perturbation(ABC):
    """Noise is drawn without a look at the input, and then applied to it: by default, added."""

    measure: Measure
    d: int
    device: torch.device

    same_on_every_device = False  # whether one seed's noisy inputs are

    @abstractmethod
    def draw(self, stream: Stream, rows: int) -> Tensor:
        """Independent noise: a row for each draw, with a value for each that gets noise."""

    def apply(self, x: Tensor, noise: Tensor, out: Tensor | None = None) -> Tensor:
        """Float32 noisy inputs. `x` has `d` values, or that many for each row of `noise`."""
        return torch.add(noise, x, out=out)

    def on_grid(self, x: Tensor) -> Tensor:
        """The nearest values that certificates cover. Without a grid, these are `x` itself."""
        return x

    def block(self, stream: Stream, block: Piece) -> Tensor:
        """The noise behind one block of votes."""
        stream.seek(block.example, block.stage, block.start // block_rows(self.d))
        return self.draw(stream, block.draws)

    def stream(self, purpose: str, seed: int) -> Stream:
        key = self._key(purpose, seed)
        return CudaStream(key, self.device) if self.device.type == "cuda" else HostStream(key)

    def check(self, x: NDArray[np.float32]) -> None:
        """Refuse an input for which the proof would not hold."""
        largest, std = np.abs(x).max(), self.measure.std(self.d)
        if self.is_lost_in_rounding(largest, std):
            raise InputError(
                f"float32 cannot resolve noise of deviation {std:.3g} beside a value of "
                f"{largest:.6g}: centre or rescale the data, or use more noise"
            )

    @staticmethod
    def is_lost_in_rounding(
        values: ArrayLike, std: NDArray[np.float64] | float
    ) -> NDArray[np.bool_]:
        """Whether float32 is too coarse, at each value, for noise of that deviation."""
        step = np.spacing(np.abs(values, dtype=np.float32))
        return np.asarray(step / 2 > _ROUNDING_SHARE * std)

    @property
    def safe_size(self) -> float | Tensor:
        """A size up to which `check` refuses no value: one for all, or one for each."""
        return _ROUNDING_SHARE * self.measure.std(self.d) * 2**24

    def _key(self, purpose: str, seed: int) -> int:
        measure = self.measure
        options = "".join(f" {name}={value!r}" for name, value in measure.options.items())
        name = f"{purpose} {seed} {measure.name} {float(measure.scale).hex()}{options}"
        return int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])


class _Gaussian(Perturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        return stream.normal(rows, self.d).mul_(self.measure.scale)


class _Laplace(Perturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        return _unit_laplace(stream, rows, self.d).mul_(self.measure.scale)


class _UniformLinf(Perturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        # The midpoints of 2**24 equal cells: exact in float32, and symmetric as [0, 1) is not.
        return stream.grid(rows, self.d).mul_(2).sub_(GRID - 1).mul_(self.measure.scale / GRID)


class _UniformL2(Perturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        # A uniform point on the sphere in d + 2 dimensions, less two coordinates, is in the ball.
        return _project(stream.normal(rows, self.d + 2), self.d, self.measure.scale, order=2)


class _UniformL1(Perturbation):
    def draw(self, stream: Stream, rows: int) -> Tensor:
        # The same holds for the l1 sphere in d + 1 dimensions, less one coordinate.
        points = _unit_laplace(stream, rows, self.d + 1)
        return _project(points, self.d, self.measure.scale, order=1)


def _unit_laplace(stream: Stream, rows: int, d: int) -> Tensor:
    return stream.exponential(rows, d).sub_(stream.exponential(rows, d))


def _project(points: Tensor, d: int, r: float, order: int) -> Tensor:
    """The first `d` coordinates of each point, once it is scaled to norm `r`."""
    # A ball's mass lies within r / d of its surface: at large d, finer than float32 can scale.
    wide = points.double()
    norms = torch.linalg.vector_norm(wide, order, dim=1, keepdim=True)
    # At d = 1 a float32 point can be all zeros.
    return wide[:, :d].mul_(r / norms.clamp_(min=1e-100)).float()


PERTURBATIONS: dict[str, Callable[[Measure, int, torch.device], Perturbation]] = {
    "gaussian": _Gaussian,
    "laplace": _Laplace,
    "uniform_l1": _UniformL1,
    "uniform_l2": _UniformL2,
    "uniform_linf": _UniformLinf,
}
