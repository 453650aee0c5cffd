import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from raycert.maths.confidence import fixed_bounds, lower, predicts, upper


def at_least(k, n, p):
    """Return P(Binomial(n, p) >= k): one term at 40 digits, the rest as ratios to it."""
    first = mp.binomial(n, k) * p**k * (1 - p) ** (n - k)
    onward = np.arange(k, min(n, k + 12 * math.isqrt(min(k, n - k)) + 100), dtype=np.longdouble)
    odds = np.longdouble(mp.nstr(p / (1 - p), 25))
    return first * mp.mpf(str(1 + np.cumprod((n - onward) / (onward + 1) * odds).sum()))


@pytest.mark.parametrize("n", [1, 7, 100, 10**4, 10**5, 10**6, 10**7, 10**8, 10**9])
@pytest.mark.parametrize("alpha", [0.4, 1e-3, 1e-12])
def test_bounds_are_outside_the_exact_ones_and_close(n, alpha):
    # SciPy's inverse beta function fails for the counts next to 1000.
    counts = {1, 2, 31, 1000, n // 7, n // 2, n - 999, n - 30, n - 1, n}
    with mp.workdps(40):
        for k in (k for k in counts if 1 <= k <= n):
            below, above = float(lower(k, n, alpha)), float(upper(n - k, n, alpha))
            for p, ulp in (mp.mpf(below), math.ulp(below)), (1 - mp.mpf(above), math.ulp(above)):
                assert p == 0 or at_least(k, n, p) <= alpha, k
                assert at_least(k, n, p + 1e-9 * min(p, 1 - p) + 4 * ulp) > alpha, k


def test_no_votes_bound_nothing():
    assert (lower(0, [0, 1, 10**9], 0.01) == 0).all()
    assert (upper([0, 1, 10**9], [0, 1, 10**9], 0.01) == 1).all()


def test_bounds_rise_with_the_count():
    counts = np.concatenate([np.arange(1100), 10**9 - np.arange(1100)[::-1]])
    assert (np.diff(lower(counts, 10**9, 1e-3)) > 0).all()
    assert (np.diff(upper(counts, 10**9, 1e-3)) > 0).all()


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_exact_coverage_with_several_rivals(bound):
    n, alpha = 30, 0.2
    counts = np.array(
        [(*c, n - sum(c)) for c in itertools.product(range(n + 1), repeat=3) if sum(c) <= n]
    )
    p_lower, p_upper = fixed_bounds(counts[:, 0], counts[:, 1:].max(axis=1), n, alpha, bound)
    assert (p_lower + p_upper <= 1).all()
    missed = []
    for shares in np.random.default_rng(0).dirichlet([2, 0.7, 0.7, 0.7], 100):
        wrong = (p_lower > shares[0]) | (p_upper < shares[1:].max())
        missed.append(stats.multinomial.pmf(counts[wrong], n, shares).sum())
    assert alpha * 0.7 < max(missed) <= alpha


def test_predict_is_the_two_sided_sign_test():
    for top, rival in itertools.product(range(25), repeat=2):
        p_value = 2 * sum(math.comb(top + rival, j) for j in range(rival + 1)) / 2 ** (top + rival)
        assert predicts(top, rival, 0.01) == (p_value <= 0.01)
