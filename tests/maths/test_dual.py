import numpy as np
import pytest

from raycert.maths.public import certified_radius, divergence_dual_radius
from tests.maths.oracles import budget

P_A = np.array([0.5 + 1e-4, 0.6, 0.9, 0.999, 0.99993, 0.6, 0.3, 0.9, 0.02])
P_B = np.array([0.5 - 1e-4, 0.4, 0.1, 0.001, 0.00007, 0.001, 0.1, 0.01, 0.01])
SETTING = {"scale": 1, "d": 5, "q": 1}


@pytest.mark.parametrize("order", [1, 1.001, 1.5, 2, 3, 8])
def test_every_step_is_sound_and_the_limit_is_the_closed_form(order):
    limit = np.sqrt([float(2 * budget(order, a, b) / order) for a, b in zip(P_A, P_B, strict=True)])
    radii = np.array(
        [
            divergence_dual_radius(
                "gaussian", **SETTING, p_lower=P_A, p_upper=P_B, steps=steps, order=order
            )
            for steps in (0, 1, 2, 3, 5, 10, 200)
        ]
    )
    assert not radii[0].any()
    assert (np.diff(radii, axis=0) >= 0).all()
    assert (radii[-1] <= limit).all()
    assert radii[-1] == pytest.approx(limit, rel=1e-5)


@pytest.mark.parametrize("measure", ["gaussian", "laplace", "uniform_l2"])
def test_a_few_steps_come_close_to_kl(measure):
    asked = {**SETTING, "p_lower": [0.3, 0.5, *P_A[:5]]}
    closed = certified_radius(measure, **asked, certificate="kl")
    found = divergence_dual_radius(measure, **asked, steps=3)
    assert (found <= closed).all()
    assert found == pytest.approx(closed, rel=1e-4)


def test_certainty_gives_a_large_radius():
    assert divergence_dual_radius("gaussian", **SETTING, p_lower=1, steps=10) > 5
