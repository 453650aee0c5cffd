"""LightGBM's own files and boosters."""

import sys
from typing import Any

import torch

from raycert import extras, model_files
from raycert.sampling.models.foreign import Array, Foreign, in_columns
from raycert.sampling.models.names import categories_are_coded, columns_for
from raycert.sampling.models.request import Built, Request


def load(request: Request) -> Built:
    lightgbm = extras.imported("lightgbm", request.build)
    # The file gives each tree's length in bytes, and LightGBM ends the process if one is wrong.
    lines = request.files()[model_files.MAIN].decode("utf-8-sig", "replace").split("\r\n")
    text = "\n".join(lines)
    if not text.startswith("tree\n") or "\nend of trees" not in text:
        raise model_files.damaged(request.build, "a LightGBM model")
    return _built(lightgbm.Booster(model_str=text), request)


def adopt(model: Any, request: Request) -> Built | None:
    lightgbm = sys.modules.get("lightgbm")
    return _built(model, request) if lightgbm and isinstance(model, lightgbm.Booster) else None


def _built(booster: Any, request: Request) -> Built:
    columns = columns_for(booster.feature_name(), booster.num_feature(), request)
    threads = torch.get_num_threads()

    def run(x: Array, device: torch.device) -> Array:
        return booster.predict(in_columns(x, columns), num_threads=threads)  # type: ignore[no-any-return]

    objective = booster.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
    return Built(
        Foreign(request.build, run),
        returns="probability" if objective in ("binary", "cross_entropy") else None,
        doubts=(categories_are_coded(request),) if booster.pandas_categorical else (),
    )
