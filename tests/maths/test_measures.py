"""The contract that every measure meets, then each one's formulas against its geometry."""

import math
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from raycert.errors import InputError
from raycert.maths.certificates import CERTIFICATES, is_tight, radius, why_vacuous
from raycert.maths.measures import (
    ADDITIVE_MEASURES,
    MEASURES,
    Laplace,
    UniformL1,
    UniformL2,
    UniformLinf,
    measure_named,
)

DIMENSIONS = st.sampled_from([1, 2, 3, 10, 1999, 3072, 10**6])
NORMS = st.sampled_from([1, 1 + 1e-12, 1.001, 1.05, 1.3, 2, 3, 1e9, math.inf])
P_LOWER = np.array([0.5 + 1e-12, 0.5001, 0.6, 0.9, 0.99, 0.99993, 1 - 1e-12])


@pytest.mark.parametrize("kind", ADDITIVE_MEASURES.values(), ids=ADDITIVE_MEASURES)
class TestContract:
    def test_is_plain_data(self, kind):
        assert measure_named(kind.name, 0.5) == kind(0.5)
        assert kind(0.5).options == {}
        assert len({kind(0.5), kind(0.5), *(other(0.5) for other in MEASURES.values())}) == len(
            MEASURES
        )
        assert kind.from_std(0.25, 3072).std(3072) == pytest.approx(0.25, rel=1e-15)

    @pytest.mark.parametrize("d", [1, 2, 10, 10**6])
    @pytest.mark.parametrize("q", [1, 1.05, 2, math.inf])
    def test_variation_rises_from_zero_to_one(self, kind, d, q):
        xi = kind(1).total_variation(d, q, [0, 1e-300, *np.geomspace(1e-12, 100, 200), np.inf])
        assert xi[0] == 0 < xi[1] < 1e-100
        assert (np.diff(xi) >= -1e-15).all()
        assert xi[-2] == xi[-1] == 1

    @pytest.mark.parametrize("d", [1, 2, 3, 10, 1999, 10**6])
    def test_tv_radius_inverts_the_variation(self, kind, d):
        for q in (1, 1 + 1e-12, 1.001, 1.05, 1.3, 2, 3, 1e9, math.inf):
            xi = kind(0.3).total_variation(d, q, radius("tv", kind(0.3), d, q, P_LOWER))
            assert xi == pytest.approx(P_LOWER - 0.5, rel=1e-9, abs=0)

    @pytest.mark.parametrize("certificate", CERTIFICATES)
    def test_radius_follows_evidence_scale_and_norm(self, kind, certificate):
        for d in (1, 3, 3072):
            norms = (1, 1.05, 2, 3, math.inf)
            radii = np.array([radius(certificate, kind(1), d, q, P_LOWER) for q in norms])
            assert (radii == 0).all() if why_vacuous(certificate, kind(1)) else (radii > 0).all()
            assert (np.diff(radii, axis=1) >= 0).all()
            assert (radii[1:] <= radii[:-1] * (1 + 1e-9)).all()
            assert (radii[-1] * d >= radii[0] * (1 - 1e-9)).all()  # the l1 ball holds this cube
            assert radius(certificate, kind(4), d, 2, P_LOWER) == pytest.approx(4 * radii[2])

    @pytest.mark.parametrize("certificate", CERTIFICATES)
    def test_a_tie_certifies_nothing(self, kind, certificate):
        assert not radius(certificate, kind(1), 3, 2, [0, 0.3, 0.5, np.nan]).any()
        assert not radius(certificate, kind(1), 3, 2, [0, 0.2, 0.3], [0, 0.7, 0.3]).any()
        assert radius(certificate, kind(1), 3, 2, []).shape == (0,)


@given(
    st.sampled_from(list(ADDITIVE_MEASURES)), DIMENSIONS, NORMS, st.floats(0, 1), st.floats(0, 1)
)
def test_no_certificate_beats_neyman_pearson_and_tight_ones_equal_it(name, d, q, p_a, of_rest):
    measure, bounds = MEASURES[name](1), (p_a, (1 - p_a) * of_rest)
    best = radius("neyman_pearson", measure, d, q, *bounds)
    for certificate in CERTIFICATES:
        found = radius(certificate, measure, d, q, *bounds)
        assert 0 <= found <= best * (1 + 1e-9)
        assert found >= best * (1 - 1e-9) or not is_tight(certificate, measure, d, q)


def test_every_field_but_the_scale_is_an_option_once_it_is_set(monkeypatch):
    @dataclass(frozen=True)
    class Skewed(Laplace):
        skew: float = 0.0
        tail: int = 2

    monkeypatch.setitem(MEASURES, "skewed", Skewed)
    measure = measure_named("skewed", 0.5, skew=0.0, tail=3)
    assert measure.options == {"tail": 3}
    assert Skewed.from_std(measure.std(4), 4, **measure.options) == measure
    with pytest.raises(InputError, match="laplace noise has no option 'tail'"):
        measure_named("laplace", 0.5, tail=3)


def directions(q, count):
    """Return vectors of l_q length 1 in the plane, from an axis to the diagonal."""
    vectors = np.stack([np.ones(count), np.linspace(0, 1, count)], axis=1)
    return vectors / np.linalg.norm(vectors, q, axis=1, keepdims=True)


@pytest.mark.parametrize("d", [2, 3, 10, 784])
@pytest.mark.parametrize("q", [1.01, 1.1, 1.4, 2, 5])
def test_cube_variation_is_the_worst_over_two_level_shifts(d, q):
    def overlap(log_ratio, length):
        shift = np.append(1, np.full(d - 1, np.exp(log_ratio)))
        return np.prod(1 - length * shift / np.linalg.norm(shift, q))

    for length in (0.05, 0.3, 0.5, 0.8, 0.97):
        start = min(-np.append(0, np.geomspace(1e-2, 40, 40)), key=lambda x: overlap(x, length))
        near = (1.3 * start - 0.01, start / 1.3)
        least = optimize.minimize_scalar(overlap, bounds=near, args=(length,), method="bounded").fun
        found = UniformLinf(0.5).total_variation(d, q, length)
        assert 1 - least - 1e-13 <= found <= 1 - least + 1e-8


@pytest.mark.parametrize("q", [1.02, 1.2, 2])
def test_no_random_shift_of_the_cube_is_worse(q):
    shifts = np.random.default_rng(0).random((20_000, 4)) ** 8
    shifts /= np.linalg.norm(shifts, q, axis=1, keepdims=True)
    for length in (0.1, 0.4, 0.9):
        worst = 1 - np.prod(1 - length * shifts, axis=1).min()
        assert worst <= UniformLinf(0.5).total_variation(4, q, length) <= worst + 0.02


@pytest.mark.parametrize("d", [1999, 2001, 10**6, 10**8])
@pytest.mark.parametrize("p_lower", [0.5 + 1e-9, 0.7, 1])
def test_ball_radius_against_the_volume_of_a_slab(d, p_lower):
    with mp.workdps(30):
        half = mp.mpf(float(radius("tv", UniformL2(1), d, 2, p_lower))) / 2
        slab = 2 * mp.quad(lambda x: (1 - x**2) ** (mp.mpf(d - 1) / 2), [0, half])
        assert 1 - 1e-9 < slab / mp.beta(0.5, mp.mpf(d + 1) / 2) / (p_lower - 0.5) < 1


@pytest.mark.parametrize("q", [1, 1.5, 2, math.inf])
def test_l1_ball_in_the_plane_is_a_turned_square(q):
    for eps in (0.01, 0.4, 0.9):
        x, y = eps * directions(q, 101).T
        worst = 1 - ((1 - (x + y) / 2) * (1 - (x - y) / 2)).min()
        found = UniformL1(1).total_variation(2, q, eps)
        assert found >= worst
        assert (found == pytest.approx(worst)) == UniformL1(1).is_attained(2, q)


@pytest.mark.parametrize("d", [1, 3, 3072, 10**6])
def test_l1_ball_radius_against_its_shrunken_volume(d):
    with mp.workdps(50):
        for p_lower in P_LOWER:
            eps = mp.mpf(float(radius("tv", UniformL1(2), d, 1, p_lower)))
            assert 1 - 1e-9 < (1 - (1 - eps / 4) ** d) / (p_lower - 0.5) < 1


@pytest.mark.parametrize("d", [3, 8])
def test_l1_ball_l2_radius_against_the_share_of_points_that_a_shift_leaves(d):
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.ones(d + 1), 100_000)[:, :d] * rng.choice([-1, 1], (100_000, d))
    shifts = [*np.tril(np.ones((d, d))), *rng.normal(size=(5, d))]
    for tau in (0.05, 0.4):
        eps = radius("tv", UniformL1(1), d, 2, 0.5 + tau)
        moved = (points + eps * shift / np.linalg.norm(shift) for shift in shifts)
        worst = max(np.mean(np.abs(each).sum(axis=1) > 1) for each in moved)
        assert 0.8 * tau < worst < tau + 0.003  # four standard errors at tau = 0.05


def test_l1_ball_l2_radius_shrinks_only_as_fast_as_its_l1_radius():
    assert radius("tv", UniformL1(1536), 3072, 2, 0.9) == pytest.approx(0.4)


@pytest.mark.parametrize("d", [2, 3072, 10**8])
def test_laplace_kl_radius_against_the_divergence_of_a_diagonal_shift(d):
    eps = float(radius("kl", Laplace(1), d, 2, 0.9))
    with mp.workdps(40):
        t = eps / mp.sqrt(d)
        used = 2 * d * (t + mp.expm1(-t)) / -mp.log(4 * mp.mpf(0.9) * (1 - mp.mpf(0.9)))
    assert 1 - t / 3 - 1e-9 < used < 1 + 1e-15


@pytest.mark.parametrize("q", [1, 2, math.inf])
@pytest.mark.parametrize("p_lower", [0.55, 0.8, 0.97])
def test_laplace_in_the_plane_against_the_worst_classifier(q, p_lower):
    edges = np.concatenate([[-np.inf], np.linspace(-7, 9, 241), [np.inf]])

    def masses(shift):
        x = edges - shift[:, None]
        return np.outer(*np.diff(np.sign(x) * -np.expm1(-np.abs(x)) / 2)).ravel()

    eps = radius("neyman_pearson", Laplace(1), 2, q, p_lower)
    here, kept = masses(np.zeros(2)), []
    for shift in eps * directions(q, 4):
        there = masses(shift)
        order = np.argsort(there / here)
        kept.append(np.interp(p_lower, here[order].cumsum(), there[order].cumsum()))
        assert np.abs(here - there).sum() / 2 <= Laplace(1).total_variation(2, q, eps)
    assert min(kept) >= 0.5
    assert (min(kept) < 0.5005) == Laplace(1).is_attained(2, q)


def test_laplace_l2_radius_does_not_shrink_with_the_dimension():
    expected = math.sqrt(2 / math.pi) * float(mp.sqrt(2) * mp.erfinv(0.8))
    assert radius("neyman_pearson", Laplace(1), 10**6, 2, 0.9) == pytest.approx(expected)
