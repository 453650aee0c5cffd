import math

import pytest
from scipy import special

from raycert.maths.measures import Gaussian, UniformL2
from tests.maths.simulation import draws_needed, largest_radius

# With the share of alpha that bounds the top class after the last draw.
SCHEMES = [
    ("one_class", False, 1),
    ("two_class", False, 1 / 2),
    ("one_class", True, 3 / 4),
    ("two_class", True, 3 / 8),
]


@pytest.mark.parametrize(("bound", "adaptive", "share"), SCHEMES)
def test_reach_follows_the_chance_of_unanimous_votes(bound, adaptive, share):
    asked = "neyman_pearson", Gaussian(0.5), 3072, 2
    setting = {"alpha": 0.001, "bound": bound, "adaptive": adaptive}
    expected = 0.5 * special.ndtri((0.001 * share) ** 1e-5)
    assert largest_radius(*asked, n=100_000, **setting) == pytest.approx(expected)
    for eps in (0, 0.49, 1.9, 2.5):
        fewest = math.ceil(math.log(0.001 * share) / special.log_ndtr(eps / 0.5))
        assert draws_needed(*asked, eps, **setting) == fewest


@pytest.mark.parametrize(
    ("certificate", "measure", "eps"),
    [("tv", Gaussian(1), 1.35), ("neyman_pearson", Gaussian(1), 6), ("kl", UniformL2(1), 0)],
)
def test_some_radii_are_beyond_any_budget(certificate, measure, eps):
    setting = {"alpha": 0.001, "bound": "one_class", "adaptive": False}
    assert draws_needed(certificate, measure, 10, 2, eps, **setting) is None
