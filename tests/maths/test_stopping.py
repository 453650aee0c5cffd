import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from raycert.maths import stopping
from raycert.maths.certificates import CERTIFICATES, radius
from raycert.maths.confidence import fixed_bounds
from raycert.maths.measures import MEASURES, Gaussian
from raycert.maths.stopping import Question, alpha_shares, look_bounds, looks
from tests.maths.simulation import draw_votes, largest_radius, run_adaptive

BOUNDS = ["one_class", "two_class"]


def run(votes, *radii, n, alpha=0.001, bound="one_class"):
    """Return the draws taken and the radius reached, under unit Gaussian noise."""
    asked = {"measure": Gaussian(1), "d": 1, "questions": [Question("neyman_pearson", 2, radii)]}
    end = run_adaptive(*votes, n=n, alpha=alpha, bound=bound, **asked)
    return end.draws, radius("neyman_pearson", Gaussian(1), 1, 2, end.p_lower, end.p_upper)


def binary_votes(p, n):
    return draw_votes(np.random.default_rng(0), np.stack([p, 1 - p], axis=1), n)


def test_looks_never_change():
    """Stored votes are cut at these sizes."""
    assert [looks(n) for n in (1, 39, 40, 100)] == [(1,), (39,), (32, 40), (32, 64, 100)]
    assert looks(100_000) == (
        *(32, 64, 96, 128, 160, 224, 288, 384, 512, 672, 864, 1088, 1376, 1728, 2176, 2752),
        *(3456, 4352, 5472, 6848, 8576, 10720, 13408, 16768, 20960, 26208, 32768, 40960),
        *(51200, 64000, 80000, 100000),
    )


@given(st.integers(1, 10**9))
def test_looks_rise_to_n_and_share_at_most_alpha(n):
    assert (np.diff(looks(n), prepend=0) > 0).all()
    assert looks(n)[-1] == n
    assert len(alpha_shares(n)) == len(looks(n))
    assert min(alpha_shares(n)) > 0
    assert math.fsum(alpha_shares(n)) <= 1 + 1e-14  # the bounds keep 1e-10 of alpha in hand


@pytest.mark.parametrize("alpha", [0.2, 0.001])
def test_exact_chance_that_any_look_overstates(alpha):
    n, errors = 1000, []
    bounds = [
        look_bounds(look, np.arange(drawn + 1), 0, n, alpha, "one_class")[0]
        for look, drawn in enumerate(looks(n))
    ]
    for p in np.linspace(0.02, 0.99, 40):
        unharmed = np.ones(1)  # by count, the chance of having no bound above p so far
        for size, p_lower in zip(np.diff(looks(n), prepend=0), bounds, strict=True):
            unharmed = np.convolve(unharmed, stats.binom.pmf(np.arange(size + 1), size, p))
            unharmed[p_lower > p] = 0
        errors.append(1 - unharmed.sum())
    assert 0.7 * alpha < max(errors) <= alpha


def false_certificate_rate(bound, shares, alpha):
    n, truth = 10_000, (special.ndtri(shares[0]) - special.ndtri(shares[1])) / 2
    votes = draw_votes(np.random.default_rng(0), np.tile(shares, (4000, 1)), n)
    return np.mean(run(votes, truth + 1e-9, n=n, alpha=alpha, bound=bound)[1] > truth + 1e-9)


@pytest.mark.parametrize(
    ("bound", "shares"),
    [
        ("one_class", (0.5, 0.5)),
        ("one_class", (0.84, 0.16)),
        ("one_class", (0.99, 0.01)),
        ("two_class", (0.84, 0.16)),
        ("two_class", (0.7, 0.29, 0.01)),
    ],
)
def test_false_certificates_stay_within_alpha_and_would_not_unshared(bound, shares, monkeypatch):
    assert 0 < false_certificate_rate(bound, shares, 0.1) <= 0.1
    monkeypatch.setattr(stopping, "alpha_shares", lambda n: (1.0,) * len(looks(n)))
    assert false_certificate_rate(bound, shares, 0.1) > 0.15


@pytest.mark.parametrize("bound", BOUNDS)
def test_the_table_costs_few_passes_and_little_accuracy(bound):
    n, radii = 100_000, (0, 1, 2, 3)
    top, rival = votes = binary_votes(special.ndtr(np.linspace(-1, 4, 5000)), n)
    draws, reached = run(votes, *radii, n=n, bound=bound)
    bounds = fixed_bounds(top[-1], rival[-1], n, 0.001, bound)
    fixed = radius("neyman_pearson", Gaussian(1), 1, 2, *bounds)
    assert draws.mean() < n / 10
    assert max(np.mean(fixed > eps) - np.mean(reached > eps) for eps in radii) <= 0.003


@pytest.mark.parametrize("bound", BOUNDS)
def test_asking_more_opens_exactly_what_the_parts_open(bound):
    rng, n = np.random.default_rng(0), 10_000
    look = rng.integers(len(looks(n)), size=400)
    counts = rng.multinomial(np.array(looks(n))[look], rng.dirichlet([3, 0.4, 0.4], 400))
    votes = look, counts[:, 0], counts[:, 1:].max(axis=1)
    state = *votes, *look_bounds(*votes, n, 0.01, bound)

    def is_open(*questions):
        setting = {"n": n, "alpha": 0.01, "bound": bound, "measure": Gaussian(1), "d": 4}
        return stopping.is_open(*state, **setting, questions=questions)

    questions = [Question("tv", 2, (0, 0.5, 9)), Question("renyi", math.inf, (0.7, 0.2))]
    parts = [is_open(Question(q.certificate, q.q, (eps,))) for q in questions for eps in q.radii]
    assert 0 < is_open(*questions).sum() < 400
    assert (is_open(*questions) == np.any(parts, axis=0)).all()
    assert not is_open().any()


def test_clear_inputs_stop_at_the_first_look():
    votes = binary_votes(np.array([0.0, 1.0]), 100_000)
    assert list(run(votes, 0, 5, n=100_000)[0]) == [32, 32]  # 5 is beyond any 100,000 votes


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("name", ["gaussian", "uniform_linf"])
@pytest.mark.parametrize("certificate", CERTIFICATES)
def test_unanimous_votes_reach_exactly_the_largest_radius(certificate, name, bound):
    setting, measure = {"n": 300, "alpha": 0.001, "bound": bound}, MEASURES[name](1)
    largest = largest_radius(certificate, measure, 4, 2, **setting, adaptive=True)
    for eps, draws in (largest * (1 - 1e-9), 300 if largest else 32), (largest, 32):
        asked = {"measure": measure, "d": 4, "questions": [Question(certificate, 2, (eps,))]}
        end = run_adaptive(*binary_votes(np.ones(1), 300), **setting, **asked)
        assert end.draws == draws
        assert (radius(certificate, measure, 4, 2, end.p_lower, end.p_upper) > eps) == (
            eps < largest
        )
