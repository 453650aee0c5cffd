"""Splitting noise, against reference values and against every input of a tiny grid."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raycert.errors import InputError
from raycert.maths import splitting
from raycert.maths.certificates import CERTIFICATES, certificates_for, is_tight, radius, why_vacuous
from raycert.maths.measures import Gaussian, Split, measure_named
from tests.maths.oracles import reference_rows


def tally(table):
    """Tally a table of votes by example and class, listing only the classes that have some."""
    example, classes = np.nonzero(table)
    return splitting.tally(example[::-1], classes[::-1], table[example, classes][::-1])


def test_periods_and_outputs_are_the_reference():
    for row in reference_rows("split_noise"):
        measure = measure_named("split", float(row["std"]), levels=int(row["levels"]))
        assert measure.period == int(row["L"])
        value, phase = np.uint8(row["value"]), int(row["split"])
        for offset, vote in (phase, 0), (measure.period - 1, (phase + 1) % measure.period):
            found = splitting.split(value, offset, vote, measure.period, measure.levels)
            assert found == float(row["output"]), row


@given(st.integers(1, 20), st.integers(1, 60), st.integers(0, 59))
def test_one_level_changes_at_most_one_vote(levels, period, offset):
    values = np.arange(-2, levels + 3)[:, None]
    seen = splitting.split(values, offset, np.arange(period), period, levels)
    changed = (seen[1:] != seen[:-1]).sum(axis=1)
    assert (changed[2:-2] == 1).all()
    assert changed.max() == 1


@given(st.lists(st.integers(0, 6), min_size=2, max_size=5).filter(any))
def test_the_radius_is_the_fewest_votes_whose_move_changes_the_winner(votes):
    def moves_to(rival):
        moved = list(votes)
        while np.argmax(moved) == np.argmax(votes):
            moved[np.argmax(votes)] -= 1
            moved[rival] += 1
        return moved[rival] - votes[rival]

    winner, top, rival = tally(np.array([votes]))
    assert winner == np.argmax(votes)
    fewest = min(moves_to(other) for other in range(len(votes)) if other != winner)
    assert 1 - 1e-9 < splitting.radius(7, 3, 1, top, rival) * 7 / fewest < 1


def test_a_lower_class_without_votes_is_a_rival():
    _, top, rival = tally(np.array([[4, 0], [0, 4]]))
    assert splitting.radius(1, 9, 1, top, rival) == pytest.approx([3, 2])


@pytest.mark.parametrize(("d", "levels", "std"), [(1, 9, 0.2), (2, 5, 0.3), (3, 3, 0.9), (4, 2, 1)])
def test_no_input_of_a_tiny_grid_is_nearer_another_class_than_its_radius(d, levels, std):
    measure, rng = Split(std, levels=levels), np.random.default_rng(0)
    inputs = np.array(list(itertools.product(range(levels + 1), repeat=d)))
    votes, period = np.arange(measure.period)[:, None], measure.period
    attained = set()
    for _ in range(60):
        seen = splitting.split(inputs[:, None], rng.integers(period, size=d), votes, period, levels)
        # From nearly linear classifiers to ones that are as good as a random table.
        frequency = rng.choice([1, 3, 1000])
        scores = np.sin(frequency * seen @ rng.normal(size=(d, 3)) + rng.uniform(0, 7, 3))
        table = (scores.argmax(axis=-1)[..., None] == np.arange(3)).sum(axis=1)
        winner, top, rival = tally(table)
        assert (winner == table.argmax(axis=1)).all()
        for q in (1, 1.5, 2, math.inf):
            distances = np.linalg.norm(inputs[:, None] - inputs, q, axis=-1) / levels
            truth = np.where(winner[:, None] != winner, distances, np.inf).min(axis=1)
            found = radius("exact", measure, d, q, top / period, rival / period)
            assert ((found > 0) & (found < truth)).all()
            if (found * 1.000001 > truth)[truth > 1.01 / levels].any():
                attained.add(q)
    assert 1 in attained  # so the least inflation of a radius above one level would fail


def test_other_norms_get_the_better_of_two_bounds():
    found = [splitting.radius(1, d, q, 198, 0) for d, q in [(4, 2), (784, 2), (784, math.inf)]]
    assert found == pytest.approx([50, 10, 1])


@pytest.mark.parametrize("q", [1, 2, math.inf])
def test_a_class_that_lost_gets_nothing(q):
    assert not splitting.radius(255, 9, q, [3, 0], [4, 9]).any()


def test_exact_and_random_certificates_never_mix():
    split, gaussian = Split(1.0), Gaussian(1.0)
    assert certificates_for(split, ["tv", "kl"]) == ("exact",)
    assert certificates_for(gaussian, ["tv", "exact"]) == ("tv",)
    for certificate, measure in [("exact", gaussian), *((name, split) for name in CERTIFICATES)]:
        assert radius(certificate, measure, 9, 1, 0.9, 0.1, width=1) == 0
        assert measure.name in why_vacuous(certificate, measure)
        assert not is_tight(certificate, measure, 9, 1)
    assert [is_tight("exact", split, 9, q) for q in (1, 2)] == [True, False]
    with pytest.raises(ValueError, match="needs p_upper"):
        radius("exact", split, 9, 1, 0.9)


def test_variation_is_the_share_of_votes_that_an_attack_can_change():
    assert Split(0.5).total_variation(784, 1, [100 / 255, 2]) == pytest.approx([100 / 441, 1])
    assert Split(0.5).tv_radius(784, 1, 100 / 441) == pytest.approx(100 / 255)


def test_levels_are_an_option_only_where_they_are_not_255():
    assert measure_named("split", 1.0, levels=255).options == {}
    assert Split.from_std(1.0, 9, levels=15).options == {"levels": 15}


@pytest.mark.parametrize(
    ("std", "levels", "cause"),
    [(0.001, 255, "between 0.00113 and"), (1e308, 255, "between"), (1, None, "an integer")],
)
def test_refusals_name_their_cause(std, levels, cause):
    with pytest.raises(InputError, match=cause):
        Split(std, levels=levels)
