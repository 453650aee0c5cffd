from dataclasses import replace

import numpy as np
import pytest

from raycert.analysis.compare import Pair, comparisons
from raycert.report.report import Report
from tests.runs import Chosen, make_run


@pytest.mark.parametrize(("gain", "loss"), [(0.1, 0.1), (0.15, 0.03), (0.02, 0.0)])
def test_the_paired_interval_covers_the_true_difference(tmp_path, gain, loss):
    (curve,) = Report([make_run(tmp_path, Chosen([1] * 100), certificates="tv")]).curves
    chances = [gain, loss, 0.5, 0.5 - gain - loss]
    covered = []
    for kinds in np.random.default_rng(0).choice(4, (300, 100), p=chances):
        ours, theirs = (replace(curve, radii=1.0 * np.isin(kinds, [k, 2])) for k in (0, 1))
        (found,) = Pair(ours, theirs).differences([0.5])
        covered.append(found.ci_low <= gain - loss <= found.ci_high)
    assert np.mean(covered) >= 0.93


def paired(folder, *cells):
    found = comparisons(Report([make_run(folder, *cells, certificates="tv")]).series)
    return [[(s.cell.model, s.cell.scale) for s in (c.series, c.baseline)] for c in found]


def test_models_are_paired_with_the_first_under_the_same_noise(tmp_path):
    cells = (Chosen([1], model=m, scale=s) for m, s in zip("aabbc", [1, 2, 2, 3, 2], strict=True))
    assert paired(tmp_path, *cells) == [[("b", 2), ("a", 2)], [("c", 2), ("a", 2)]]


def test_two_models_may_each_have_their_own_noise(tmp_path):
    cells = Chosen([1], model="a", scale=1), Chosen([1], model="b", scale=2)
    assert paired(tmp_path, *cells) == [[("b", 2), ("a", 1)]]
