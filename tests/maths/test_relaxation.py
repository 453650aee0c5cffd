"""The paper's relaxation, against the linear programme that it is the dual of."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from raycert.maths.public import certification_objective, lagrangian, wasserstein_radius


def primal(values, masses, cost, delta, xi):
    """Minimise over a transport plan and each point's gain; return the minimum and multipliers."""
    m = len(values)
    eye, ones, none = np.eye(m), np.ones(m), np.zeros(m)
    solved = optimize.linprog(
        np.append(np.tile(values, m), none),
        A_ub=np.vstack(
            [
                np.append(cost, none),
                np.append(np.zeros(m * m), ones),
                np.hstack([np.kron(ones, eye), -eye]),
            ]
        ),
        b_ub=[delta, xi, *masses],
        A_eq=np.hstack([np.kron(eye, ones), 0 * eye]),
        b_eq=masses,
    )
    lam, eta = np.abs(solved.ineqlin.marginals[:2])
    return solved.fun, {"lam": lam, "eta": eta}


@pytest.mark.parametrize(
    ("delta", "xi", "least", "lam", "eta"),
    [
        (1, 0.3, 0.2, 0, 2),
        (0.25, 0.3, 0.35, 1, 0),
        (0.1, 0.3, 0.6, 2, 0),
        (0.5, 0.45, 0.1, 1, 0),
        (9, 1, -1, 0, 0),
    ],
)
def test_worked_example(delta, xi, least, lam, eta):
    space = [-1, 1, 1, 1, 1], [0.1, 0.2, 0.4, 0.2, 0.1], abs(np.arange(5) - np.arange(5)[:, None])
    assert primal(*space, delta, xi)[0] == pytest.approx(least)
    assert lagrangian(*space, delta=delta, xi=xi, lam=lam, eta=eta) == pytest.approx(least)
    papers = lagrangian(*space, delta=delta, xi=xi, lam=0.5, eta=2)
    assert papers == pytest.approx(0.8 - 2 * xi - 0.5 * delta)


@pytest.mark.parametrize("seed", range(20))
def test_weak_and_strong_duality(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(7, 2))
    cost = np.linalg.norm(points - points[:, None], axis=2)
    space = rng.uniform(-1, 1, 7), rng.dirichlet(np.ones(7)), cost
    budgets = {"delta": rng.uniform(0, 0.8), "xi": rng.uniform(0, 0.6)}
    least, multipliers = primal(*space, **budgets)
    assert lagrangian(*space, **budgets, **multipliers) == pytest.approx(least, abs=1e-9)
    for lam, eta in rng.exponential(0.5, (20, 2)):
        assert lagrangian(*space, **budgets, lam=lam, eta=eta) <= least + 1e-9


@pytest.mark.parametrize("q", [1, 1.5, 2, 4, math.inf])
def test_wasserstein_radius_is_the_cost_of_the_worst_shift(q):
    cloud = np.random.default_rng(0).normal(size=(6, 3))
    shifts = [0.3 * v / np.linalg.norm(v, q) for v in np.tril(np.ones((3, 3)))]
    worst = max(stats.wasserstein_distance_nd(cloud, cloud + shift) for shift in shifts)
    assert wasserstein_radius(d=3, q=q, eps=0.3) == pytest.approx(worst)
    assert wasserstein_radius(d=3, q=q, eps=0.3, ground_q=q) == pytest.approx(0.3)


D, R, EPS = 6, 0.7, 0.2


def ball(length):
    cap, half = (
        integrate.quad(lambda t: math.sin(t) ** D, 0, end)[0]
        for end in (math.acos(length / (2 * R)), math.pi / 2)
    )
    return 2 * (1 - cap / half)


@pytest.mark.parametrize(
    ("measure", "q", "penalty", "prerequisite"),
    [
        ("uniform_l2", 1.5, ball(EPS), 2 * R),
        ("uniform_l2", 4, ball(EPS * D**0.25), 2 * R * D**-0.25),
        ("uniform_linf", 1, EPS / R, 2 * R),
        ("uniform_linf", 2, 2 * (1 - (1 - EPS / (2 * D**0.5 * R)) ** D), 2 * R),
        ("uniform_linf", math.inf, 2 * (1 - (1 - EPS / (2 * R)) ** D), 2 * R),
        ("gaussian", 1.5, 2 * (2 * stats.norm.cdf(EPS / (2 * R)) - 1), None),
        ("gaussian", 4, 2 * (2 * stats.norm.cdf(EPS * D**0.25 / (2 * R)) - 1), None),
    ],
)
def test_table_1_as_printed(measure, q, penalty, prerequisite):
    eps = np.append(EPS, (prerequisite or 100) * np.array([1 - 1e-9, 1 + 1e-9, 2]))
    found = certification_objective(measure, scale=R, d=D, q=q, eps=eps, mean=0.8)
    assert found[:2] == pytest.approx([0.8 - penalty, 0.8 - 2])
    assert np.isnan(found[2:]).all() == (prerequisite is not None)
