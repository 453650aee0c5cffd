from collections import Counter

import numpy as np
import pytest
from scipy import stats

from raycert.sampling import agreement
from raycert.sampling.agreement import Comparison, beyond_chance, beyond_rounding
from raycert.store.schemas import StageRow


def comparison(stored, again, same_noise=False, unsteady=0):
    vote = StageRow(
        "", 0, 0, 0, sum(stored), list(range(len(stored))), list(stored), "", 0.0, "cpu"
    )
    return Comparison(vote, +Counter(dict(enumerate(again))), same_noise, unsteady)


def test_rounding_explains_a_few_moved_votes_but_not_many_small_ones():
    two_moved = comparison([50, 50], [52, 48], True)
    assert beyond_rounding([two_moved] * 2, slack=5) == []
    assert beyond_rounding([two_moved] * 3, slack=5) == [two_moved] * 3
    assert beyond_rounding([two_moved._replace(unsteady=1)] * 30, slack=5) == []


def test_the_first_draws_of_a_stage_may_lean_either_way():
    assert comparison([50, 50], [8, 0], True).moved == 0
    assert comparison([97, 3], [0, 8], True).moved == 5


@pytest.mark.parametrize("top", [560, 600, 640, 680, 720])
def test_the_test_is_fishers(top):
    tail = stats.fisher_exact([[top, 1000 - top], [2500, 2500]], alternative="greater").pvalue
    fails = bool(beyond_chance([comparison([2500, 2500], [top, 1000 - top])], candidates=10))
    assert fails == (tail < agreement.FALSE_ALARM / (2 * 3 * 10))


def test_false_alarms_stay_under_the_level_when_the_most_split_is_chosen(monkeypatch):
    monkeypatch.setattr(agreement, "FALSE_ALARM", 0.1)
    generator, shares, alarms = np.random.default_rng(0), [0.8, 0.15, 0.05], 0
    for _ in range(300):
        candidates = generator.multinomial(200, shares, 50)
        stored = candidates[candidates[:, 0].argmin()].tolist()
        again = generator.multinomial(5000, shares).tolist()
        alarms += bool(beyond_chance([comparison(stored, again)], candidates=50))
    assert 0 < alarms <= 30
