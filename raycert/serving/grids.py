"""Under noise with `levels`, a served input is rounded to the grid. That can cost it radius."""

import numpy as np
import torch

from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.maths.numerics import Floats, round_up
from raycert.sampling.noise import perturbation_of
from raycert.sampling.perturbations import Perturbation
from raycert.serving.base_classifier import Inputs

_FARTHEST_ROUNDING = 1 / 2 + 1 / 16  # in steps. The second term is float32's own error


def rounded(inputs: Inputs, measure: Measure) -> Inputs:
    if measure.levels is None:
        return inputs
    if not np.isfinite(inputs).all():
        raise InputError("x holds NaN or infinity: remove those inputs")
    return _perturbation(inputs, measure).on_grid(torch.from_numpy(inputs)).numpy()


def radius_lost(inputs: Inputs, measure: Measure, q: float) -> Floats:
    """What to take off the radius of each rounded input, so that it holds for the input as given.

    Nothing for an input on the grid, whose attacks are on the grid too. For another, the attack
    may be anywhere: the rounded points are then farther apart by at most both their roundings.
    """
    lost = np.zeros(len(inputs))
    if measure.levels is None:
        return lost
    perturbation = _perturbation(inputs, measure)
    of_attack = measure.dimension(inputs[0].size) ** (1 / q) * _FARTHEST_ROUNDING / measure.levels
    for row, (given, on_grid) in enumerate(zip(inputs, rounded(inputs, measure), strict=True)):
        try:
            perturbation.check(given)
        except InputError:
            moved = np.abs(given.astype(np.float64) - on_grid).ravel()
            largest = max(moved.max(), np.finfo(float).tiny)  # a large q would underflow without
            lost[row] = round_up(largest * np.linalg.norm(moved / largest, q) + of_attack)
    return lost


def _perturbation(inputs: Inputs, measure: Measure) -> Perturbation:
    return perturbation_of(measure, inputs[0].size, torch.device("cpu"))
