import math

import numpy as np
import pytest

from raycert.errors import InputError
from raycert.maths import public

NOISE = {"measure": "gaussian", "scale": 1, "d": 3, "q": 2}
GOOD = {
    "certified_radius": {**NOISE, "p_lower": 0.9, "p_upper": 0.1, "certificate": "tv", "width": 1},
    "total_variation": {**NOISE, "eps": 1},
    "wasserstein_radius": {"d": 3, "q": 2, "eps": 1, "ground_q": 2},
    "certification_objective": {**NOISE, "eps": 1, "mean": 0.5},
    "divergence_dual_radius": {**NOISE, "p_lower": 0.9, "p_upper": 0.1, "steps": 2, "order": 2},
    "lagrangian": {"values": [1, -1], "masses": [0.5, 0.5], "cost": [[0, 1], [1, 0]]}
    | {"delta": 1, "xi": 0.1, "lam": 1, "eta": 1},
}
# What each argument refuses, besides NaN and text.
BAD = {
    "measure": ["cauchy", "split", None, ["gaussian"]],
    "certificate": ["best", "exact"],
    "scale": [0, -1, math.inf, [1, 2], True],
    "width": [0, -1, math.inf, [1, 2], True],
    "d": [0, 2.5, True],
    "q": [0.5, -math.inf, "l2"],
    "ground_q": [0],
    "p_lower": [-0.1, 1.1, [0.9, math.nan], None, [[0.9], [0.9, 0.8]]],
    "p_upper": [-0.1, 0.2],
    "eps": [-1, [1, -1]],
    "mean": [1.5],
    "steps": [-1, 1.5],
    "order": [0.5, math.inf],
    "values": [[2, 0], [1, 1, 1], 1],
    "masses": [[0.5, 0.6], [1.5, -0.5], [1]],
    "cost": [[0, 1], [[1, 1], [1, 1]], [[0, -1], [1, 0]], [[0, math.inf], [1, 0]]],
    **{name: [-1, math.inf] for name in ("delta", "xi", "lam", "eta")},
}


@pytest.mark.parametrize("name", public.__all__)
def test_every_bad_argument_is_refused_by_name(name):
    function = getattr(public, name)
    assert np.isfinite(function(**GOOD[name]))
    for argument in GOOD[name]:
        for value in [math.nan, "text", *BAD[argument]]:
            with pytest.raises(InputError, match=rf"\b{argument}\b"):
                function(**GOOD[name] | {argument: value})


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match="unknown measure 'gauss': choose from gaussian, "):
        public.total_variation("gauss", scale=1, d=1, q=2, eps=1)


def test_arrays_broadcast_or_are_refused():
    found = public.certified_radius(**NOISE, p_lower=[[0.6], [0.7]], p_upper=[0.1, 0.2, 0.3])
    assert found.shape == (2, 3)
    with pytest.raises(InputError, match=r"p_lower \(2,\) and p_upper \(3,\)"):
        public.certified_radius(**NOISE, p_lower=[0.6, 0.7], p_upper=[0.1, 0.2, 0.3])


def test_numpy_scalars_are_numbers():
    setting = {"scale": np.float32(0.5), "d": np.int32(4), "q": np.float64("inf")}
    found = public.certified_radius("gaussian", **setting, p_lower=0.8413447460685429)
    assert found == pytest.approx(0.25)


def test_bounds_that_sum_to_one_in_decimal_are_the_one_class_form():
    p = np.arange(501, 1000)
    both = public.certified_radius(**NOISE, p_lower=p / 1000, p_upper=(1000 - p) / 1000)
    assert both == pytest.approx(public.certified_radius(**NOISE, p_lower=p / 1000))
