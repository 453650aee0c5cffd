"""l_1 radii within bounds, against reference values and against every input of a tiny grid."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from raycert.maths.certificates import CERTIFICATES, is_tight, radius
from raycert.maths.measures import ADDITIVE_MEASURES, Gaussian, Laplace, UniformLinf
from raycert.maths.public import certified_radius
from raycert.maths.stopping import Question, look_bounds, looks
from tests.maths.oracles import reference_rows
from tests.maths.simulation import draws_needed, largest_radius, run_adaptive

P_LOWER = np.array([0.3, 0.5 + 1e-9, *np.linspace(0.51, 0.99, 25), 1 - 1e-9, 1])


def test_radii_match_the_reference_and_are_never_above():
    for row in reference_rows("box_l1"):
        setting = {name: float(row[name]) for name in ("scale", "p_lower", "width")}
        found = float(certified_radius(row["measure"], d=int(row["d"]), q=1, **setting))
        assert 1 - 1e-9 < Fraction(found) / Fraction(row["l1_radius"]) <= 1, row


@pytest.mark.parametrize("kind", ADDITIVE_MEASURES.values())
@pytest.mark.parametrize("certificate", CERTIFICATES)
def test_bounds_raise_l1_radii_alone_and_none_past_the_whole_box(certificate, kind):
    asked = certificate, kind.from_std(2, 5), 5
    plain = radius(*asked, 1, P_LOWER)
    for width in (1e-200, 0.3, 1, 1e200):
        within = radius(*asked, 1, P_LOWER, width=width)
        assert (plain <= within).all()
        assert (within <= np.maximum(plain, 5 * width)).all()
        assert (within[1:] >= within[:-1]).all()
        assert within[0] == 0
    assert (radius(*asked, 1.5, P_LOWER, width=1) == radius(*asked, 1.5, P_LOWER)).all()


def test_the_whole_box_is_its_l1_diameter():
    assert radius("neyman_pearson", Gaussian(2), 4, 1, 0.9, width=1) == pytest.approx(4)


@pytest.mark.parametrize(
    ("measure", "coordinate", "inflation"),
    [
        (Gaussian(1.5, levels=2), stats.norm(0, 1.5), 1.15),
        (Laplace(2.0, levels=2), stats.laplace(0, 2), 2),
        (UniformLinf(2.25, levels=2), stats.uniform(-2.25, 4.5), 1.15),
    ],
    ids=["gaussian", "laplace", "uniform_linf"],
)
def test_no_input_of_a_tiny_grid_is_nearer_another_class_than_its_radius(
    measure, coordinate, inflation
):
    d, rng = 3, np.random.default_rng(0)
    inputs = np.array(list(itertools.product([0, 0.5, 1], repeat=d)))
    distances = np.abs(inputs[:, None] - inputs).sum(axis=-1)
    # The classifier sees each coordinate rounded to the grid, and clamped.
    seen = np.arange(-8, 11) / 2
    edges = [-np.inf, *(seen[1:] - 0.25), np.inf]
    chances = np.diff(coordinate.cdf(edges - np.array([[0], [0.5], [1]])))
    weights = np.kron(np.kron(chances, chances), chances)
    points = np.array(list(itertools.product(seen, repeat=d)))
    gained, closest = 0, 0
    for _ in range(200):
        # Half-spaces are worst for the Gaussian, and corners for the cube.
        slopes = rng.choice([-1, 0, 1, 1], d) + rng.normal(0, 0.01, d)
        score = rng.choice([np.sum, np.min])((points - rng.choice([0, 1])) * slopes, axis=1)
        share = weights @ (score > rng.uniform(-2.5, 1))
        top = np.maximum(share, 1 - share).clip(max=1) - 1e-12
        differs = (share > 0.5)[:, None] != (share > 0.5)
        truth = np.where(differs, distances, np.inf).min(axis=1)
        within = radius("neyman_pearson", measure, d, 1, top, width=1)
        assert (within <= truth).all()
        gained += (within > radius("neyman_pearson", measure, d, 1, top) * 1.01).sum()
        closest = max(closest, (within / truth)[within > 1].max(initial=0))
    assert gained > 100
    assert closest * inflation > 1  # so radii beyond one coordinate would fail above if inflated


@pytest.mark.parametrize(
    ("name", "tight"),
    [("gaussian", True), ("uniform_linf", True), ("uniform_l2", True), ("laplace", False)],
)
def test_tight_within_bounds_needs_a_worst_shift_that_stays_inside(name, tight):
    measure = ADDITIVE_MEASURES[name](1)
    found = [is_tight("neyman_pearson", measure, 9, q, width=1) for q in (1, 1.5, 2)]
    assert found == [tight, False, tight]


def test_reach_and_stopping_follow_the_bounds():
    """l1 = 9 in the unit box is l2 = 3, which few draws reach. Without bounds none do."""
    asked, setting = ("neyman_pearson", Gaussian(1), 100), {"alpha": 0.001, "bound": "one_class"}
    fewest = math.ceil(math.log(0.001) / stats.norm.logcdf(3))
    assert draws_needed(*asked, 1, 9, **setting, adaptive=False, width=1) == fewest
    assert draws_needed(*asked, 1, 9, **setting, adaptive=False) is None
    assert 9 < largest_radius(*asked, 1, n=fewest, **setting, adaptive=False, width=1) < 9.1

    top = np.array(looks(20_000))[:, None]
    p_lower, _ = look_bounds(np.arange(len(top)), top[:, 0], 0, 20_000, **setting)
    for width, draws in (None, 32), (1, top[p_lower > stats.norm.cdf(3)].min()):
        questions = [Question("neyman_pearson", 1, (9,), width)]
        noise = {"measure": Gaussian(1), "d": 100, "questions": questions}
        assert run_adaptive(top, 0 * top, n=20_000, **setting, **noise).draws == draws
