"""Each theorem against its definition, evaluated by mpmath or by direct search."""

import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from raycert.maths.certificates import CERTIFICATES, is_tight, radius, why_vacuous
from raycert.maths.divergences import laplace_shift, renyi_budget
from raycert.maths.measures import MEASURES, Gaussian, Laplace
from raycert.maths.numerics import complement
from tests.maths.oracles import budget

ORDINARY = [(0.6, 0.4), (0.875, 0.125), (0.6, 0.1), (0.3, 0.05), (0.99, 0.001), (0.02, 0.01)]
EXTREME = [(1 - 2**-50, 2**-50), (0.5 + 2**-50, 0.5 - 2**-50), (0.9, 1e-200), (1e-9, 1e-12)]
CANCELLING = [(0.3 + 1e-9, 0.3), (0.1 + 2e-17, 0.1), (0.45 + 1e-14, 0.45), (1e-5 + 1e-18, 1e-5)]


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(80):
        yield


def normal_quantile(p):
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), stats.norm.ppf(float(p)))


def laplace_quantile(p):
    return mp.log(2 * p) if p < 0.5 else -mp.log(2 * (1 - p))


ORACLES = {
    ("tv", Gaussian): lambda a, b: mp.sqrt(8) * mp.erfinv((a - b) / 2),
    ("tv", Laplace): lambda a, b: -2 * mp.log(1 - (a - b) / 2),
    ("neyman_pearson", Gaussian): lambda a, b: (normal_quantile(a) - normal_quantile(b)) / 2,
    ("neyman_pearson", Laplace): lambda a, b: (laplace_quantile(a) - laplace_quantile(b)) / 2,
    ("kl", Gaussian): lambda a, b: mp.sqrt(2 * budget(1, a, b)),
    ("kl", Laplace): lambda a, b: (
        (s := budget(1, a, b)) + 1 + mp.lambertw(-mp.exp(-1 - s)).real  # t + exp(-t) - 1 = s
    ),
    ("hockey_stick", Gaussian): lambda a, b: normal_quantile((1 + a - b) / 2),
    ("hockey_stick", Laplace): lambda a, b: laplace_quantile((1 + a - b) / 2),
}


@pytest.mark.parametrize(("certificate", "kind"), ORACLES)
def test_two_class_radii_match_and_are_never_above(certificate, kind):
    for pair in ORDINARY + EXTREME + CANCELLING:
        truth = ORACLES[certificate, kind](*map(mp.mpf, pair))
        found = float(radius(certificate, kind(1), 1, 1, *pair))
        assert 0 < found <= truth, pair
        assert pair in CANCELLING or found > truth * (1 - (1e-9 if pair in ORDINARY else 1e-6))


@pytest.mark.parametrize("name", ["uniform_l2", "uniform_linf", "uniform_l1"])
@pytest.mark.parametrize("certificate", ["tv", "neyman_pearson", "hockey_stick"])
def test_uniform_noise_on_a_line_certifies_the_margin(name, certificate):
    for p_a, p_b in ORDINARY + EXTREME + CANCELLING:
        found = Fraction(float(radius(certificate, MEASURES[name](1), 1, 2, p_a, p_b)))
        assert 1 - 1e-9 < found / (Fraction(p_a) - Fraction(p_b)) < 1, (p_a, p_b)


@pytest.mark.parametrize("order", [1, 1.001, 1.5, 2, 40, 1000, math.inf])
def test_renyi_budget_keeps_its_digits(order):
    for pair in ORDINARY + EXTREME + CANCELLING:
        truth = budget(order, *pair)
        assert abs(float(renyi_budget(*np.array([order, *pair]))) / truth - 1) < 1e-13, pair


@pytest.mark.parametrize("order", [1.5, 4])
@pytest.mark.parametrize(("p_a", "p_b"), [(0.6, 0.1), (0.3, 0.05)])
def test_renyi_budget_is_the_least_divergence_of_a_tie(order, p_a, p_b):
    tied = np.linspace(0, 0.5, 100_001)[:, None]
    moved, masses = tied * [1, 1, -2] + [0, 0, 1], np.array([p_a, p_b, 1 - p_a - p_b])
    least = np.log((moved**order * masses ** (1 - order)).sum(axis=1)).min() / (order - 1)
    assert renyi_budget(*np.array([order, p_a, p_b])) == pytest.approx(least)


@pytest.mark.parametrize("order", [1.001, 2, 30, 1000])
@pytest.mark.parametrize("allowed", [1e-20, 1e-3, 0.04, 0.7, 30])
def test_laplace_shift_spends_its_budget(order, allowed):
    t, a = mp.mpf(float(laplace_shift(*np.array([order, allowed])))), mp.mpf(order)
    # The integral of nu^a rho^(1-a), left of both peaks, right of both, and between them.
    left, right = mp.exp(-a * t) / 2, mp.exp((a - 1) * t) / 2
    divergence = mp.log(left + right + (right - left) / (2 * a - 1)) / (a - 1)
    assert 1 - 1e-9 < divergence / allowed < 1 + 1e-13


@pytest.mark.parametrize("pair", ORDINARY)
def test_renyi_finds_the_best_order(pair):
    def shortfall(order):
        return -float(mp.sqrt(2 * budget(order, *pair) / order))

    inner = optimize.minimize_scalar(shortfall, bounds=(1, 20), options={"xatol": 1e-8}).fun
    best = -min(inner, shortfall(1))
    assert best * (1 - 1e-9) < radius("renyi", Gaussian(1), 1, 2, *pair) <= best


@pytest.mark.parametrize(("p_a", "p_b"), ORDINARY)
def test_hockey_stick_is_the_radius_of_the_best_slope(p_a, p_b):
    def spare(m):
        beta = np.geomspace(1, 100, 20_000)
        cut = np.log(beta) / m
        divergence = stats.norm.cdf(m / 2 - cut) - beta * stats.norm.cdf(-m / 2 - cut)
        return np.max((beta * (p_a - p_b) - (beta - 1)) / 2 - divergence)

    found = radius("hockey_stick", Gaussian(1), 1, 2, p_a, p_b)
    assert spare(found * 0.9999) > 0 > spare(found * 1.0001)


def test_tv_beats_kl_only_below_0_92():
    tv, kl = (radius(name, Gaussian(1), 1, 2, [0.51, 0.920, 0.921, 0.999]) for name in ("tv", "kl"))
    assert list(tv > kl) == [True, True, False, False]


@pytest.mark.parametrize("certificate", CERTIFICATES)
def test_a_table_gives_what_its_rows_give(certificate):
    p_a, p_b = np.array([[0.9], [0.2], [0.9], [0.6]]), np.array([0.1, 0.01, 0.1])
    rows = [[radius(certificate, Laplace(1), 3, 2, a, b) for b in p_b] for a in p_a[:, 0]]
    assert radius(certificate, Laplace(1), 3, 2, p_a, p_b) == pytest.approx(np.array(rows))


@given(st.floats(0, 1))
def test_complement_is_rounded_up_by_the_least(p):
    rest = float(complement(p))
    assert Fraction(math.nextafter(rest, -1)) < 1 - Fraction(p) <= Fraction(rest)


@pytest.mark.parametrize(
    ("name", "d", "q", "tight"),
    [
        ("gaussian", 9, math.inf, {"neyman_pearson"}),
        ("uniform_l2", 9, 1, {"tv", "neyman_pearson", "hockey_stick"}),
        ("uniform_linf", 9, 1.1, {"tv", "neyman_pearson", "hockey_stick"}),
        ("uniform_l1", 9, 1, {"tv", "neyman_pearson", "hockey_stick"}),
        ("uniform_l1", 9, 2, set()),
        ("laplace", 9, 1, {"neyman_pearson"}),
        ("laplace", 1, 2, {"neyman_pearson"}),
        ("laplace", 9, 2, set()),
    ],
)
def test_which_certificates_are_tight(name, d, q, tight):
    assert {each for each in CERTIFICATES if is_tight(each, MEASURES[name](1), d, q)} == tight


def test_an_infinite_divergence_says_why_and_what_to_use():
    reason = why_vacuous("kl", MEASURES["uniform_l2"](1))
    assert all(part in reason for part in ("kl", "uniform_l2", "bounded support", "use tv"))
