import numpy as np
import pytest

from raycert.driver.outlook import Outlook
from raycert.maths.measures import Gaussian
from raycert.schemes import Adaptive


def test_the_cheap_examples_that_end_first_do_not_pass_for_the_rest():
    scheme = Adaptive(Gaussian(1), 1, None, 100_000)
    outlook, last = Outlook(scheme), len(scheme.stages) - 1
    assert outlook.draws(np.empty(0, int), 10) == pytest.approx(10 * scheme.typical_draws)

    # Nine in ten stop after their first 32 draws, and the others take all 100,000.
    outlook.add(np.zeros(10_000, int), np.zeros(1000, int))
    assert outlook.draws(np.ones(1000, int), 0) > 1000 * scheme.typical_draws
    for look in range(1, last):
        outlook.add(np.full(1000, look), np.full(1000, look))
    left = 1000 * scheme.stages[last] + 900 * 32 + 100 * 100_000
    assert outlook.draws(np.full(1000, last), 1000) == pytest.approx(left, rel=0.01)
