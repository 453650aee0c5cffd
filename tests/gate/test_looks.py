"""The rule that stops early keeps its error rate, and never changes."""

import hashlib
import itertools

import numpy as np
import pytest
from scipy import stats

from raycert.gate import Verdict
from raycert.gate.looks import MinAccuracy, MinChange, Scores, first_verdict, looks, random_order
from tests.gate.simulation import Remembered, dataset_scores, pass_rate, plan_of, verdict_of


def test_version_1_of_the_rule_stays_as_it_is():
    found = looks(np.arange(100))
    assert np.cumsum([len(look.rows) for look in found]).tolist() == [29, 44, 66, 100]
    assert [look.share for look in found] == [0.5 / 3] * 3 + [0.5]
    by_hash = sorted(range(9), key=lambda row: hashlib.sha256(b"7 %d abc" % row).hexdigest())
    assert random_order(plan_of(9, "abc"), seed=7).tolist() == by_hash


@pytest.mark.parametrize("size", [1, 29, 30, 1000, 10**5])
def test_the_looks_take_each_example_once_and_share_the_risk(size):
    found = looks(np.arange(size)[::-1])
    assert np.array_equal(np.sort(np.concatenate([look.rows for look in found])), np.arange(size))
    assert sum(look.share for look in found) == pytest.approx(1)


@pytest.mark.parametrize("sorted_by", ["class", "difficulty"])
def test_sorted_data_just_under_the_minimum_passes_at_most_one_time_in_twenty(sorted_by):
    rng, alpha = np.random.default_rng(0), 0.1
    claim = MinAccuracy(0.5, alpha)

    def rate(share, trials):
        return pass_rate(
            claim, (dataset_scores(rng, 100, share, alpha, sorted_by) for _ in range(trials))
        )

    assert 0.005 < rate(0.5 - 1e-9, 600) <= 0.05
    assert rate(0.75, 30) > 0.9


def test_the_exact_chance_of_each_wrong_verdict_is_within_its_risk():
    """Follows the law of the count from look to look, with each verdict from the rule itself."""
    goal, alpha, checks = 0.8, 0.05, 2
    claim, found = Remembered(MinAccuracy(goal, alpha)), looks(np.arange(70))

    def verdicts_at(look, size):
        rows, yes = np.arange(size), np.ones(size, bool)
        for count in range(size + 1):
            scores = Scores(1 * (rows < count), 1 * (rows < count), yes, ~yes)
            alone = [look._replace(rows=rows)]
            yield first_verdict(claim, alone, lambda _, s=scores: s, 0.05, checks).verdict

    for chance, wrong, risk in [
        (goal + alpha * (1 - goal), Verdict.PASS, 0.05),
        (goal, Verdict.FAIL, 0.05 / checks),
    ]:
        going_on, error = np.ones(1), 0.0
        for look in found:
            added = len(look.rows)
            going_on = np.convolve(going_on, stats.binom.pmf(range(added + 1), added, chance))
            verdicts = np.array(list(verdicts_at(look, len(going_on) - 1)))
            error += going_on[verdicts == wrong].sum()
            going_on[verdicts != Verdict.UNDECIDED] = 0
        assert risk / 5 < error <= risk


def test_a_drop_just_over_the_limit_passes_at_most_one_time_in_twenty():
    rng, claim = np.random.default_rng(0), MinChange(-0.1)

    def rate(lost, gained, trials):
        chances = [lost, 1 - lost - gained, gained]
        return pass_rate(claim, np.sort(rng.choice([-1, 0, 1], (trials, 100), p=chances)))

    assert rate(0.1 + 1e-9, 0, 300) <= 0.05
    assert rate(0.01, 0.01, 20) > 0.8


def test_unknown_scores_give_only_the_verdict_that_every_outcome_would():
    # A poor start and then a perfect rest.
    claim, order, seen = Remembered(MinAccuracy(0.5, 0)), np.arange(100), set()
    for certified_at_first in range(4, 10):
        least = np.ones(100, np.int64)
        least[order[certified_at_first:29]] = 0
        unknown, outcomes = order[27:29], set()
        for filled in itertools.product([0, 1], repeat=2):
            most = least.copy()
            most[unknown] = filled
            outcomes.add(verdict_of(claim, most, order))
        expected = outcomes.pop() if len(outcomes) == 1 else Verdict.UNDECIDED
        assert verdict_of(claim, least, order, most) is expected
        seen.add(expected)
    assert seen == set(Verdict)
