"""A series, class by class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raycert.analysis.curves import Curve
from raycert.analysis.seeds import Series
from raycert.maths.numerics import Bools


def by_class(series: Series) -> Iterator[tuple[int, Series]]:
    """Each true class, and the series of its planned examples alone."""
    labels = series.plan["label"].to_numpy()
    for label in np.unique(labels).tolist():
        kept = labels == label
        yield label, replace(series, curves=[_of_examples(curve, kept) for curve in series.curves])


def _of_examples(curve: Curve, kept: Bools) -> Curve:
    plan = curve.plan.filter(kept)
    done = np.isin(curve.examples, plan["example"].to_numpy())
    return replace(
        curve,
        cell=curve.cell.model_copy(update={"examples": len(plan)}),
        plan=plan,
        examples=curve.examples[done],
        radii=curve.radii[done],
        abstained=None,
        p_lower=None,
    )
