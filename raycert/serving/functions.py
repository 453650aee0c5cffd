"""`raycert.certify` and `raycert.predict`: one call each to a `Smoothed` that is then dropped."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from raycert.serving.smoothed import Smoothed


def certify(
    model: Callable[[Any], Any],
    x: Tensor | ArrayLike,
    *,
    scale: float,
    measure: str = "gaussian",
    n0: int = 100,
    n: int = 100_000,
    alpha: float = 0.001,
    norm: str = "l2",
    certificate: str = "neyman_pearson",
    bound: str = "one_class",
    seed: int | None = None,
    batch_size: int | None = None,
) -> pa.Table:
    """`Smoothed(model, ...).certify(x, ...)`. A row is false with probability at most `alpha`."""
    smoothed = _for_one_call(model, scale, measure, alpha, seed, batch_size)
    return smoothed.certify(x, n, n0=n0, norm=norm, certificate=certificate, bound=bound)


def predict(
    model: Callable[[Any], Any],
    x: Tensor | ArrayLike,
    *,
    scale: float,
    measure: str = "gaussian",
    n: int = 1_000,
    alpha: float = 0.001,
    seed: int | None = None,
    batch_size: int | None = None,
) -> NDArray[np.int64]:
    """`Smoothed(model, ...).predict(x, n)`. To predict more than once, keep that object."""
    return _for_one_call(model, scale, measure, alpha, seed, batch_size).predict(x, n)


def _for_one_call(
    model: Any, scale: float, measure: str, alpha: float, seed: int | None, batch_size: int | None
) -> Smoothed:
    smoothed = Smoothed(
        model, scale=scale, measure=measure, alpha=alpha, seed=seed, batch_size=batch_size
    )
    smoothed._base.draws_ahead = 0  # it is tuned only as far as this call repays
    return smoothed
