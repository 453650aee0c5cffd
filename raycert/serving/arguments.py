"""Checking what a caller passes, in the words that a sweep file's mistakes get."""

from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from raycert.errors import InputError
from raycert.maths.measures import MEASURES, Measure, measure_named
from raycert.serving.base_classifier import Inputs
from raycert.sweep.fields import Count, Positive, Section, one_of
from raycert.sweep.validation import validated


class _Noise(Section):
    measure: Annotated[str, one_of(MEASURES)]
    scale: Positive
    levels: Count | None


def as_measure(measure: str, scale: float, levels: int | None) -> Measure:
    noise = validated(_Noise, {"measure": measure, "scale": scale, "levels": levels})
    options = {} if noise.levels is None else {"levels": noise.levels}
    return measure_named(noise.measure, noise.scale, **options)


def one_norm(norm: Any) -> str:
    if isinstance(norm, list | tuple | set):
        raise InputError(
            "norm must be one norm, since the table has one radius for each input: call once for "
            "each, or use 'evaluate', which takes several"
        )
    return str(norm)


def as_inputs(x: Tensor | ArrayLike, name: str = "x") -> Inputs:
    try:
        # torch takes no array that was reversed, as by x[..., ::-1], and warns of a read-only one.
        tensor = torch.as_tensor(x.copy() if isinstance(x, np.ndarray) else x).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} is a {type(x).__name__}: give the inputs as one tensor, as from torch.stack"
        ) from error
    if tensor.dim() < 2 or not tensor.numel():
        raise InputError(
            f"{name} has shape {tuple(tensor.shape)}: give a batch of inputs, as x[None]"
        )
    if not tensor.is_floating_point():
        raise InputError(
            f"{name} holds {tensor.dtype}: give the floats that the model takes, as x / 255"
        )
    return tensor.float().cpu().numpy()
