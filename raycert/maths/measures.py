"""The noise distributions, each with the theorems that say how far it can shift unnoticed.

Throughout, d is the dimension, the attack is bounded in l_q, and p_a > p_b are the masses of the
top class and of a rival. The radii here are plain formulas: `certificates.radius` guards their
domain and rounds them down. docs/guarantee.md derives each one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.errors import InputError
from raycert.maths import box, cube, exact_noise, splitting
from raycert.maths.divergences import laplace_shift, renyi_budget
from raycert.maths.norms import norm_ratio
from raycert.maths.numerics import Floats, beta_quantile_below, floats, round_up


@dataclass(frozen=True)
class Measure(ABC):
    """A noise distribution centred on zero, whose own size parameter is `scale`.

    With `levels`, inputs and noise are whole multiples of 1/levels: see `exact_noise`.

    With `units`, the noise of each value is stretched by its unit, and a value whose unit is 0 is
    fixed. The theorems then hold for a shift measured in those units, with d = `dimension`.
    """

    scale: float
    levels: int | None = field(default=None, kw_only=True)
    units: tuple[float, ...] | None = field(default=None, kw_only=True, repr=False)

    name: ClassVar[str]
    parameter: ClassVar[str]  # what a sweep calls the scale
    uniform: ClassVar[bool] = False
    # Whether all of its votes are counted. Then `exact` is its only certificate, with no alpha.
    exhaustive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.levels is not None:
            exact_noise.check(self.name, self.scale, self.levels)

    @property
    def options(self) -> dict[str, Any]:
        """The fields that differ from their defaults, besides `scale` and the dataset's `units`."""
        changed = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return {name: getattr(self, name) for name in changed if name not in ("scale", "units")}

    def dimension(self, size: int) -> int:
        """Return how many of an input's `size` values get noise."""
        return size - (self.units or ()).count(0)

    @abstractmethod
    def std(self, d: int) -> float:
        """Return the standard deviation of one coordinate."""

    @classmethod
    def from_std(cls, std: float, d: int, **options: Any) -> Self:
        """Return the measure whose coordinates have this standard deviation."""
        # The grid has no effect on `std`, and at scale 1 its table might be refused as too large.
        shape = {name: value for name, value in options.items() if name != "levels"}
        return cls(std / cls(1.0, **shape).std(d), **options)

    def sampler_error(self, d: int) -> float:
        """Return d eta, which bounds the total variation between drawn and ideal noise."""
        if self.levels is None:
            return 0.0
        return d * exact_noise.sampler_error(self.name, self.scale, self.levels)

    def total_variation(self, d: int, q: float, eps: ArrayLike) -> Floats:
        """Return an upper bound on the total variation between the noise and any shift of it."""
        eps = floats(eps)
        # A smaller shift would underflow when squared. Raising it keeps the result an upper bound.
        half_shift = np.maximum(eps / (2 * self.scale), 1e-150)
        variation = round_up(self._variation(d, q, half_shift) + 2 * self.sampler_error(d))
        return np.where(eps > 0, np.minimum(variation, 1), 0.0)

    def is_attained(self, d: int, q: float) -> bool:
        """Tell whether the formulas are attained by some shift, rather than only bounding all."""
        return True

    def l1_radius_within(self, d: int, width: float, l1: Floats, l2: Floats) -> Floats:
        """Return an l_1 radius within bounds of this width, from an input's radii without them."""
        return box.l1_from_l2(d, width, l2)

    def exact_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        """Return the radius, rounded down, from shares of all votes. Random noise has none."""
        return np.zeros_like(p_a)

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
        return floats(special.erf(norm_ratio(d, q, 2) * half_shift / math.sqrt(2)))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return floats(math.sqrt(8) * self.scale * special.erfinv(tau) / norm_ratio(d, q, 2))

    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        return self.scale * _half_gap(special.ndtri, p_a, p_b) / norm_ratio(d, q, 2)

    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        return floats(self.scale * np.sqrt(2 * budget / order) / norm_ratio(d, q, 2))


class Laplace(Measure):
    """Independent Laplace coordinates. Each theorem is the better of an l_1 and an l_2 bound."""

    name = "laplace"
    parameter = "b"

    # A Gaussian with sigma = b times this makes every shift at least as easy to detect.
    _SIGMA_PER_B = math.sqrt(2 / math.pi)
    # KL alone allows a wider Gaussian, because t + exp(-t) - 1 <= t^2 / 2 in each coordinate.
    _KL_SIGMA_PER_B = 1.0

    def std(self, d: int) -> float:
        return self.scale * math.sqrt(2)

    def is_attained(self, d: int, q: float) -> bool:
        return q == 1 or d == 1

    @property
    def _gaussian(self) -> Gaussian:
        return Gaussian(self.scale * self._SIGMA_PER_B)

    @property
    def _kl_gaussian(self) -> Gaussian:
        return Gaussian(self.scale * self._KL_SIGMA_PER_B)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        by_l1 = -np.expm1(-norm_ratio(d, q, 1) * half_shift)
        return np.minimum(by_l1, self._gaussian._variation(d, q, half_shift / self._SIGMA_PER_B))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        by_l1 = -2 * self.scale * np.log1p(-tau) / norm_ratio(d, q, 1)
        return np.maximum(by_l1, self._gaussian.tv_radius(d, q, tau))

    def neyman_pearson_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        by_l1 = self.scale * _half_gap(_laplace_quantile, p_a, p_b) / norm_ratio(d, q, 1)
        by_l2 = self._gaussian.neyman_pearson_radius(d, q, p_a, p_b)
        # The l_2 bound is loose enough that KL can beat it where both classes are rare.
        by_kl = self._kl_gaussian.renyi_radius(d, q, floats(1), renyi_budget(floats(1), p_a, p_b))
        return floats(np.max([by_l1, by_l2, by_kl], axis=0))

    def renyi_radius(self, d: int, q: float, order: Floats, budget: Floats) -> Floats:
        by_l1 = self.scale * laplace_shift(order, budget) / norm_ratio(d, q, 1)
        for_kl = self._kl_gaussian.renyi_radius(d, q, order, budget)
        by_l2 = np.where(order == 1, for_kl, self._gaussian.renyi_radius(d, q, order, budget))
        return np.maximum(by_l1, by_l2)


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
        return 2 * self.scale / norm_ratio(d, q, 2)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        slab = np.minimum(norm_ratio(d, q, 2) * half_shift, 1)
        return floats(special.betainc(0.5, (d + 1) / 2, slab**2))

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return floats(self.diameter(d, q) * np.sqrt(beta_quantile_below(0.5, (d + 1) / 2, tau)))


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

    def l1_radius_within(self, d: int, width: float, l1: Floats, l2: Floats) -> Floats:
        return box.l1_for_cube(2 * self.scale, width, l1)


class UniformL1(Uniform):
    """Uniform noise on the l_1 ball. Each theorem is the better of an l_1 and an l_2 bound."""

    name = "uniform_l1"

    def std(self, d: int) -> float:
        return self.scale * math.sqrt(2 / ((d + 1) * (d + 2)))

    def is_attained(self, d: int, q: float) -> bool:
        return q == 1 or d == 1

    def diameter(self, d: int, q: float) -> float:
        return 2 * self.scale / norm_ratio(d, q, 1)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        shrinkage = np.minimum(norm_ratio(d, q, 1) * half_shift, 1)
        by_l1 = floats(-special.expm1(d * special.log1p(-shrinkage)))
        return np.minimum(by_l1, self._variation_rate(d, q) * half_shift)

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        by_l1 = floats(-self.diameter(d, q) * np.expm1(np.log1p(-tau) / d))
        return np.maximum(by_l1, 2 * self.scale * tau / self._variation_rate(d, q))

    def _variation_rate(self, d: int, q: float) -> float:
        """Bound the variation per unit of `half_shift`, from the area of the ball's shadow."""
        return d * norm_ratio(d, q, 2)


@dataclass(frozen=True)
class Split(Uniform):
    """Splitting noise: uniform on `period` ways to cut the grid into pieces. See `splitting`."""

    levels: int = field(default=255, kw_only=True)

    name = "split"
    parameter = "std"
    exhaustive = True

    def __post_init__(self) -> None:
        exact_noise.check_levels(self.levels)
        per_std = 2 * math.sqrt(3) * self.levels
        if not 1 <= self._piece_length < splitting.MAX_PERIOD:
            raise InputError(
                f"split noise on {self.levels} levels needs a std between {1 / per_std:.3g} and "
                f"{splitting.MAX_PERIOD / per_std:.3g}, not {self.scale:g}: change std or levels"
            )

    @property
    def _piece_length(self) -> float:
        """The width, in levels, of uniform noise with this deviation."""
        return 2 * math.sqrt(3) * self.scale * self.levels

    @property
    def period(self) -> int:
        """L, which is both a piece's length in levels and an input's number of votes."""
        return math.floor(self._piece_length)

    @classmethod
    def from_std(cls, std: float, d: int, **options: Any) -> Self:
        return cls(std, **options)

    def std(self, d: int) -> float:
        return self.scale

    def sampler_error(self, d: int) -> float:
        return 0.0

    def is_attained(self, d: int, q: float) -> bool:
        return q == 1 or d == 1

    def diameter(self, d: int, q: float) -> float:
        return self.period / self.levels / norm_ratio(d, q, 1)

    def _variation(self, d: int, q: float, half_shift: Floats) -> Floats:
        return 2 * self.scale * half_shift / self.diameter(d, q)

    def tv_radius(self, d: int, q: float, tau: Floats) -> Floats:
        return self.diameter(d, q) * tau

    def exact_radius(self, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
        top, rival = np.rint(p_a * self.period), np.rint(p_b * self.period)
        return splitting.radius(self.levels, d, q, top, rival)


class _Rule1Laplace(Laplace):
    _KL_SIGMA_PER_B = Laplace._SIGMA_PER_B


class _Rule1UniformL1(UniformL1):
    def _variation_rate(self, d: int, q: float) -> float:
        return math.inf


# Version 1 of the stopping rule decides with these looser theorems, and must do so for good.
RULE_1_MEASURES: dict[type[Measure], type[Measure]] = {
    Laplace: _Rule1Laplace,
    UniformL1: _Rule1UniformL1,
}


ADDITIVE_MEASURES: dict[str, type[Measure]] = {
    measure.name: measure for measure in (Gaussian, UniformL2, UniformLinf, UniformL1, Laplace)
}
MEASURES: dict[str, type[Measure]] = {**ADDITIVE_MEASURES, Split.name: Split}


def measure_named(name: str, scale: float, **options: Any) -> Measure:
    """Return the measure that has this `name`, `scale` and `options`."""
    if unknown := options.keys() - {each.name for each in fields(MEASURES[name])}:
        raise InputError(f"{name} noise has no option {min(unknown)!r}: remove it")
    return MEASURES[name](scale, **options)


def _half_gap(quantile: Callable[[Floats], Floats], p_a: Floats, p_b: Floats) -> Floats:
    """Return (quantile(p_a) - quantile(p_b)) / 2, from below even where the two nearly cancel."""
    high, low = quantile(p_a), quantile(p_b)
    error = 1e-14  # relative, of each quantile
    return floats(high * (1 - error * np.sign(high)) - low * (1 + error * np.sign(low))) / 2


def _laplace_quantile(p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.where(p < 0.5, np.log(2 * p), -np.log(2 * (1 - p)))
