"""XGBoost's own files and boosters."""

import json
import sys
from typing import Any

import torch

from raycert import extras, model_files
from raycert.sampling.models.foreign import Array, Foreign, in_columns
from raycert.sampling.models.libraries import sklearn
from raycert.sampling.models.names import categories_are_coded, columns_for
from raycert.sampling.models.request import Built, Request
from raycert.sweep.model import Returns

_RETURNS: dict[str, Returns] = {
    "binary:logistic": "probability",
    "reg:logistic": "probability",
    "binary:logitraw": "logit",
    "binary:hinge": "label",
    "multi:softmax": "label",
}


def load(request: Request) -> Built:
    xgboost = extras.imported("xgboost", request.build)
    content = bytearray(request.files()[model_files.MAIN])
    # XGBoost reads past the end of a buffer that is this short.
    if len(content) < 2:
        raise model_files.damaged(request.build, "an XGBoost model")
    try:
        booster = xgboost.Booster(model_file=content)
    except (ValueError, UnicodeDecodeError) as error:
        raise model_files.damaged(request.build, "an XGBoost model") from error
    # An XGBClassifier stops at its best round, where a booster goes through all of them.
    if booster.attr("scikit_learn") and booster.attr("best_iteration"):
        extras.imported("sklearn", request.build)
        classifier = xgboost.XGBClassifier()
        classifier.load_model(content)
        return sklearn.adopt(classifier, request) or _built(booster, request)
    return _built(booster, request)


def adopt(model: Any, request: Request) -> Built | None:
    xgboost = sys.modules.get("xgboost")
    return _built(model, request) if xgboost and isinstance(model, xgboost.Booster) else None


def _built(booster: Any, request: Request) -> Built:
    xgboost = sys.modules["xgboost"]
    columns = columns_for(booster.feature_names, booster.num_features(), request)
    booster.set_param({"nthread": torch.get_num_threads(), "device": "cpu"})
    learner = json.loads(booster.save_config())["learner"]
    is_linear = learner["gradient_booster"]["name"] == "gblinear"  # it cannot predict in place

    def run(x: Array, device: torch.device) -> Array:
        rows = in_columns(x, columns)
        if is_linear:
            return booster.predict(xgboost.DMatrix(rows), validate_features=False)  # type: ignore[no-any-return]
        return booster.inplace_predict(rows, validate_features=False)  # type: ignore[no-any-return]

    has_categories = "c" in (booster.feature_types or ())
    return Built(
        Foreign(request.build, run),
        returns=_RETURNS.get(learner["objective"]["name"]),
        doubts=(categories_are_coded(request),) if has_categories else (),
    )
