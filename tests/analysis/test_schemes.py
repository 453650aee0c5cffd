"""Bounds from stored votes, against a plain loop over each example and SciPy's binomial test."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from raycert.analysis.votes import counts_of, once_each
from raycert.errors import RaycertError
from raycert.maths import stopping
from raycert.maths.measures import Gaussian
from raycert.schemes import Adaptive, Fixed, Scheme
from raycert.store import schemas
from raycert.sweep.certify import Certify
from tests.runs import Chosen, make_run

ALPHA = 0.01


def vote(example, stage, counts, label=0):
    classes = sorted(c for c in counts if counts[c])
    listed = [int(counts[c]) for c in classes]
    return schemas.StageRow(
        "c", example, stage, label, sum(listed), classes, listed, "d", 0.0, "cpu"
    )


def table(*votes):
    return counts_of(once_each(schemas.from_rows(votes, schemas.VOTES)))


def expected_bounds(counts, chosen, alpha, bound):
    n, level = counts.total(), 1 - (alpha if bound == "one_class" else alpha / 2)
    rival = max((k for c, k in counts.items() if c != chosen), default=0)
    low = stats.binomtest(counts[chosen], n, alternative="greater").proportion_ci(level).low
    high = stats.binomtest(rival, n, alternative="less").proportion_ci(level).high
    return low, (1 - low if bound == "one_class" else min(1 - low, high))


def random_stages(rng, sizes):
    shares = rng.dirichlet([0.3] * 5)
    return [Counter(dict(enumerate(rng.multinomial(n, shares).tolist()))) for n in sizes]


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_fixed(bound):
    rng = np.random.default_rng(0)
    drawn = {example: random_stages(rng, [3, 200]) for example in range(0, 90, 3)}
    rows = [vote(e, s, counts) for e, stages in drawn.items() for s, counts in enumerate(stages)]
    rng.shuffle(rows)
    found = Fixed(Gaussian(1), 1, 3, 200).evidence(table(*rows), Certify(alpha=ALPHA, bound=bound))
    selected = [selection.most_common(1)[0][0] for selection, _ in drawn.values()]
    assert selected != [counts.most_common(1)[0][0] for _, counts in drawn.values()]
    assert (list(found.example), list(found.candidate)) == (list(drawn), selected)
    expected = [
        expected_bounds(drawn[e][1], c, ALPHA, bound) for e, c in zip(drawn, selected, strict=True)
    ]
    assert np.c_[found.p_lower, found.p_upper] == pytest.approx(np.array(expected), abs=1e-8)


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_adaptive(bound):
    rng, scheme = np.random.default_rng(1), Adaptive(Gaussian(1), 1, 0, 300)
    rows, expected = [], []
    for example in range(25):
        label, total, looks = int(rng.integers(5)), Counter(), []
        for stage, counts in enumerate(random_stages(rng, scheme.stages[: rng.integers(1, 9)])):
            rows.append(vote(example, stage, counts, label))
            total += counts
            alpha = ALPHA * stopping.alpha_shares(300)[stage]
            looks.append(expected_bounds(total, label, alpha, bound))
        expected.append((total.total(), max(low for low, _ in looks), min(up for _, up in looks)))
    found = scheme.evidence(table(*rows), Certify(alpha=ALPHA, bound=bound))
    assert np.c_[found.n, found.p_lower, found.p_upper] == pytest.approx(
        np.array(expected), abs=1e-8
    )


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
@pytest.mark.parametrize("settling", [Adaptive.settling, Scheme.settling])
def test_stages_that_come_a_few_at_a_time_settle_as_all_at_once(bound, settling):
    rng, scheme = np.random.default_rng(2), Adaptive(Gaussian(1), 1, 0, 1000)
    certify = Certify(alpha=ALPHA, bound=bound, radii={"l2": [0, 0.3, 0.6, 1.2]})
    left = {
        example: [vote(example, *each) for each in enumerate(random_stages(rng, scheme.stages))]
        for example in range(0, 900, 3)
    }
    in_turns, so_far, last_looks = settling(scheme, np.array(list(left)), certify), [], set()
    while left:
        rows = []
        for example in left:
            count = rng.integers(len(left) < 9, 3)
            rows, left[example] = rows + left[example][:count], left[example][count:]
        so_far = [row for row in so_far + rows if row.example in left]
        done = in_turns.done(table(*rows)).tolist()
        assert done == scheme.done(table(*so_far), certify).tolist()
        last_looks |= {len(left.pop(example)) for example in done}
    assert len(last_looks) > 6


def test_a_stage_never_pairs_with_another_examples():
    scheme = Fixed(Gaussian(1), 1, 10, 100)
    votes = table(
        vote(0, 0, {1: 10}), vote(1, 1, {1: 100}), vote(2, 0, {3: 10}), vote(2, 1, {3: 100})
    )
    assert list(scheme.done(votes, Certify())) == [2]
    assert list(scheme.evidence(votes, Certify()).candidate) == [3]


def test_looks_after_a_missing_one_are_not_used():
    scheme = Adaptive(Gaussian(1), 1, 0, 300)
    votes = table(*(vote(0, stage, {0: scheme.stages[stage]}) for stage in (0, 2, 3)))
    assert list(scheme.evidence(votes, Certify()).n) == [scheme.stages[0]]
    assert scheme.next_stages({0, 2, 3}) == [1]


@pytest.mark.parametrize(
    "wrong", [vote(0, 1, {0: 60}), vote(0, 1, {0: 100})._replace(counts=[200])]
)
def test_counts_that_do_not_fit_their_stage_are_refused(wrong):
    with pytest.raises(RaycertError, match="do not add up"):
        Fixed(Gaussian(1), 1, 10, 100).evidence(table(vote(0, 0, {0: 10}), wrong), Certify())


def test_accuracy_is_a_share_of_the_planned_examples(tmp_path):
    shares = [1.0] + [0.5] * 96 + [0.0, None, "it is corrupt"]
    results = make_run(tmp_path, Chosen(shares), certificates="neyman_pearson", radii={"l2": 0})
    [row] = results.accuracy.to_pylist()
    assert (row["examples"], row["examples_done"], row["certified_accuracy"]) == (100, 98, 0.01)
    assert row["ci_low"] == pytest.approx(stats.binomtest(1, 100).proportion_ci().low)
    assert row["ci_high"] == pytest.approx(stats.binomtest(3, 100).proportion_ci().high)
    outcomes = Counter(results.certificates["outcome"].to_pylist())
    assert outcomes == {"certified": 1, "abstained": 96, "wrong": 1}


def test_algorithm_1_counts_raw_frequencies_and_only_for_the_fixed_scheme(tmp_path):
    # The paper's objective for a frequency of 0.9 and sigma = 1 is 0 at 1.0488.
    cells = [Chosen([0.9, 0.3], scale=1, scheme=scheme) for scheme in ("fixed", "adaptive")]
    results = make_run(tmp_path, *cells, certificates="tv", radii={"l2": [1.048, 1.049]})
    assert results.accuracy["algorithm1_estimate"].to_pylist() == [0.5, 0, None, None]
    assert results.accuracy["certified"].to_pylist() == [0, 0, 0, 0]


def test_a_radius_of_zero_certifies_nothing_even_at_zero(tmp_path):
    cell = Chosen([1.0], measure="uniform_l2")
    results = make_run(tmp_path, cell, certificates=["tv", "kl"], radii={"l2": 0})
    assert results.accuracy["certified"].to_pylist() == [1, 0]
