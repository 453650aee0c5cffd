"""Classifiers with scikit-learn's interface: its own, its pipelines, XGBoost's and LightGBM's."""

from typing import Any

import numpy as np
import torch

from raycert import extras
from raycert.errors import InputError
from raycert.sampling.models.foreign import Array, Foreign, in_columns, places_among
from raycert.sampling.models.names import classes_of_estimator, columns_for
from raycert.sampling.models.request import Built, Request


def adopt(estimator: Any, request: Request) -> Built | None:
    """The vote is what `predict` says: a tuned threshold can make it differ from the best score."""
    if not (hasattr(estimator, "predict") and hasattr(estimator, "get_params")):
        return None
    classes = _classes(estimator, request)
    features = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
    columns = columns_for(features, getattr(estimator, "n_features_in_", None), request)
    fixed = [at for at, column in enumerate(columns) if column in request.fixed]
    pandas = extras.imported("pandas", request.build) if features else None
    pools = [key for key in estimator.get_params() if key.rpartition("__")[2] == "n_jobs"]
    estimator.set_params(**dict.fromkeys(pools, torch.get_num_threads()))

    def run(x: Array, device: torch.device) -> Array:
        # Some estimators insist on the type that they were fitted with, which is usually this.
        rows = in_columns(x, columns).astype(np.float64)
        for at in fixed:
            rows[:, at] = _as_typed(rows[:, at])
        table = pandas.DataFrame(rows, columns=features, copy=False) if pandas else rows
        return places_among(classes, np.asarray(estimator.predict(table)))

    return Built(
        Foreign(request.build, run),
        returns="label",
        classes=classes_of_estimator(classes, request),
    )


def _as_typed(column: Array) -> Array:
    """In float32, 0.1 is 0.10000000149, which an encoder of categories would not know."""
    if (column == column.round()).all():
        return column
    values, places = np.unique(column.astype(np.float32), return_inverse=True)
    return values.astype(str).astype(np.float64)[places]


def _classes(estimator: Any, request: Request) -> list[Any]:
    classes = getattr(estimator, "classes_", None)
    what = f"{request.build} gives a {type(estimator).__name__}"
    if classes is None:
        raise InputError(f"{what} without 'classes_': give a classifier that has been fitted")
    if np.ndim(classes[0]) or len(classes) < 2:
        raise InputError(f"{what} that does not choose one of several classes: give one that does")
    return np.asarray(classes).tolist()  # type: ignore[no-any-return]
