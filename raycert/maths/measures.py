"""The noise distributions, each with the theorems that say how far it can shift unnoticed.

Throughout, d is the dimension, the attack is bounded in l_q, and p_a > p_b are the masses of the
top class and of a rival. The radii here are plain formulas: `certificates.radius` guards their
domain and rounds them down. docs/guarantee.md derives each one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths import cube
from raycert.maths.beta import quantile_below
from raycert.maths.divergences import laplace_shift
from raycert.maths.norms import stretch
from raycert.maths.numerics import Floats, floats, round_up


@dataclass(frozen=True)
class Measure(ABC):
    """A noise distribution centred on zero, whose own size parameter is `scale`."""

    scale: float

    name: ClassVar[str]
    parameter: ClassVar[str]
    uniform: ClassVar[bool] = False

    @abstractmethod
    def std(self, d: int) -> float:
        """Return the standard deviation of one coordinate."""

    @classmethod
    def from_std(cls, std: float, d: int) -> Self:
        """Return the measure whose coordinates have this standard deviation."""
        return cls(std / cls(1.0).std(d))

    def total_variation(self, d: int, q: float, eps: ArrayLike) -> Floats:
        """Return an upper bound on the total variation between the noise and any shift of it."""
        eps = floats(eps)
        # Squares of smaller shifts underflow, and the variation grows with the shift.
        half_shift = np.maximum(eps / (2 * self.scale), 1e-150)
        return np.where(eps > 0, np.minimum(round_up(self._variation(d, q, half_shift)), 1), 0.0)

    def is_exact(self, d: int, q: float) -> bool:
        """Tell whether the formulas are attained by some shift, rather than only bounding all."""
        return True

    @abstractmethod
    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        """Return the total variation at eps = 2 * scale * half_shift."""

    @abstractmethod
    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        """Return the eps at which the total variation reaches tau, for 0 < tau <= 1/2."""

    @abstractmethod
    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        """Return the eps at which the worst classifier with these two masses ties."""

    @abstractmethod
    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        """Return the eps at which the Renyi divergence of order >= 1 reaches a positive budget."""


class Gaussian(Measure):
    name = "gaussian"
    parameter = "sigma"

    def std(self, d: int) -> float:
        return self.scale

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        return floats(special.erf(stretch(d, q, 2) * half_shift / math.sqrt(2)))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return floats(math.sqrt(8) * self.scale * special.erfinv(tau) / stretch(d, q, 2))

    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        return self.scale * _half_distance(special.ndtri, p_a, p_b) / stretch(d, q, 2)

    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        return floats(self.scale * np.sqrt(2 * budget / order) / stretch(d, q, 2))


class Laplace(Measure):
    """Independent Laplace coordinates. Each theorem is the better of an l_1 and an l_2 bound."""

    name = "laplace"
    parameter = "b"

    # No shift is easier to detect under this noise than under a Gaussian this much narrower.
    _NARROWING = math.sqrt(2 / math.pi)

    def std(self, d: int) -> float:
        return self.scale * math.sqrt(2)

    def is_exact(self, d: int, q: float) -> bool:
        return q == 1 or d == 1

    @property
    def _gaussian(self) -> Gaussian:
        return Gaussian(self.scale * self._NARROWING)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        by_l1 = -np.expm1(-stretch(d, q, 1) * half_shift)
        return np.minimum(by_l1, self._gaussian._variation(d, q, half_shift / self._NARROWING))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        by_l1 = -2 * self.scale * np.log1p(-tau) / stretch(d, q, 1)
        return np.maximum(by_l1, self._gaussian.tv_radius(d, q, tau))

    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        by_l1 = self.scale * _half_distance(_laplace_quantile, p_a, p_b) / stretch(d, q, 1)
        return np.maximum(by_l1, self._gaussian.neyman_pearson_radius(d, q, p_a, p_b))

    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        by_l1 = self.scale * laplace_shift(order, budget) / stretch(d, q, 1)
        return np.maximum(by_l1, self._gaussian.renyi_radius(d, q, order, budget))


class Uniform(Measure):
    """Uniform noise on a ball of radius r: its total variation settles every other theorem."""

    parameter = "r"
    uniform = True

    @abstractmethod
    def diameter(self, d: int, q: float) -> float:
        """Return the eps from which the total variation is taken to be 1."""

    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        # The worst classifier has A where the shift leaves, and B where it arrives.
        return self.tv_radius(d, q, (p_a - p_b) / 2)

    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        # Any shift puts mass outside the support, which makes these divergences infinite.
        return np.zeros_like(budget)


class UniformL2(Uniform):
    name = "uniform_l2"

    def std(self, d: int) -> float:
        return self.scale / math.sqrt(d + 2)

    def diameter(self, d: int, q: float) -> float:
        return 2 * self.scale / stretch(d, q, 2)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        slab = np.minimum(stretch(d, q, 2) * half_shift, 1)
        return floats(special.betainc(0.5, (d + 1) / 2, slab**2))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return floats(self.diameter(d, q) * np.sqrt(quantile_below(0.5, (d + 1) / 2, tau)))


class UniformLinf(Uniform):
    name = "uniform_linf"

    def std(self, d: int) -> float:
        return self.scale / math.sqrt(3)

    def diameter(self, d: int, q: float) -> float:
        return 2 * self.scale

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        return cube.total_variation(d, q, np.minimum(half_shift, 1))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return self.diameter(d, q) * cube.radius(d, q, tau)


class UniformL1(Uniform):
    name = "uniform_l1"

    def std(self, d: int) -> float:
        return self.scale * math.sqrt(2 / ((d + 1) * (d + 2)))

    def is_exact(self, d: int, q: float) -> bool:
        return q == 1 or d == 1

    def diameter(self, d: int, q: float) -> float:
        return 2 * self.scale / stretch(d, q, 1)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        shrinkage = np.minimum(stretch(d, q, 1) * half_shift, 1)
        return floats(-special.expm1(d * special.log1p(-shrinkage)))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return floats(-self.diameter(d, q) * np.expm1(np.log1p(-tau) / d))


MEASURES: dict[str, type[Measure]] = {
    measure.name: measure for measure in (Gaussian, UniformL2, UniformLinf, UniformL1, Laplace)
}


def _half_distance(quantile: Callable[[Floats], Floats], p_a: Floats, p_b: Floats) -> Floats:
    """Return (quantile(p_a) - quantile(p_b)) / 2, from below even where the two nearly cancel."""
    high, low = quantile(p_a), quantile(p_b)
    error = 1e-14
    return floats(high * (1 - error * np.sign(high)) - low * (1 + error * np.sign(low))) / 2


def _laplace_quantile(p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.where(p < 0.5, np.log(2 * p), -np.log(2 * (1 - p)))
