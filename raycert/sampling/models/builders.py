"""From a `build` key to a network, before any file of weights is loaded into it."""

import difflib
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn

from raycert import extras, model_files, usercode
from raycert.data.seeding import seeded
from raycert.errors import InputError
from raycert.sampling.copying import copy_of
from raycert.sampling.models import exported
from raycert.sampling.models.architectures import ARCHITECTURES
from raycert.sampling.models.libraries import (
    diffusers,
    lightgbm,
    onnx,
    pickles,
    sklearn,
    transformers,
    xgboost,
)
from raycert.sampling.models.request import Built, Request
from raycert.sweep.model import Normalize
from raycert.sweep.named_files import as_reached


def build(request: Request) -> Built:
    """A float32 network on the CPU, the same in every process."""
    with seeded(request.seed), usercode.building(request.build):
        built = _BUILDERS[usercode.kind(request.build)](request)
        return built._replace(network=_unwrapped(built.network).cpu().float())


def _unwrapped(module: nn.Module) -> nn.Module:
    """Without DataParallel and torch.compile: a worker has one device, and tunes for it."""
    if isinstance(module, nn.DataParallel):
        return _unwrapped(module.module)
    if isinstance(original := getattr(module, "_orig_mod", None), nn.Module):
        return _unwrapped(original)
    for name, part in list(module.named_children()):
        if (inner := _unwrapped(part)) is not part:
            setattr(module, name, inner)
    return module


def _untrained(request: Request, other_way: str = "") -> InputError:
    return InputError(
        f"{request.build} has no weights, so it would be random: add 'weights'{other_way}"
    )


def _built_in(request: Request) -> Built:
    if request.trained:
        can_be_trained = request.build in usercode.CLASSIFIERS
        raise _untrained(request, " (a file that 'raycert train' can make)" * can_be_trained)
    if len(request.shape) != 3:
        raise InputError(
            f"{request.build} takes images, but the examples have shape {request.shape}: store "
            "them as images, or use a builder of your own"
        )
    return Built(ARCHITECTURES[request.build](**{"channels": request.shape[0], **request.args}))


def _torchvision(request: Request) -> Built:
    from torchvision import models

    name = _known(request.build, models.list_models(models), request.build.partition(":")[2])
    weights = request.args.get("weights")
    if request.trained and not weights:
        raise _untrained(request, ", or 'args: {weights: DEFAULT}' for torchvision's own")
    network = models.get_model(name, **request.args)
    if not weights:
        return Built(network)
    recipe = models.get_model_weights(name).verify(weights).transforms()
    return Built(network, Normalize(mean=recipe.mean, std=recipe.std))


def _timm(request: Request) -> Built:
    timm = extras.imported("timm", request.build)
    name = request.build.partition(":")[2]
    if ":" not in name:  # otherwise it names its own source, as in hf-hub:owner/model
        _known(request.build, timm.list_models(), name.partition(".")[0])
    args = {"pretrained": request.trained, **request.args}
    if request.trained and not args["pretrained"]:
        raise _untrained(request, ", or remove 'pretrained' from 'args'")
    try:
        network = timm.create_model(name, **args)
    except OSError as error:
        raise InputError(
            f"cannot fetch the weights of {request.build} ({error}): fill the Hugging Face cache "
            "on a machine that can, or give a file as 'weights'"
        ) from error
    if not request.trained:
        return Built(network)
    hub = network.pretrained_cfg
    if network.num_classes != hub.get("num_classes", network.num_classes):
        raise _untrained(
            request, f", or remove 'num_classes': the hub's head has {hub['num_classes']}"
        )
    return Built(network, Normalize(mean=hub["mean"], std=hub["std"]))


def _known(build: str, names: list[str], name: str) -> str:
    if name.lower() not in names:
        close = difflib.get_close_matches(name.lower(), names, n=1)
        remedy = f"did you mean '{close[0]}'?" if close else "see its list_models()"
        raise InputError(f"{build.partition(':')[0]} has no classifier '{name}': {remedy}")
    return name


def _exported(request: Request) -> Built:
    return _FILES[model_files.FORMATS[model_files.suffix_of(request.build)]](request)


def _pickled(request: Request) -> Built:
    return _adopted(pickles.unpickled(request), request)


def _users_own(request: Request) -> Built:
    function = usercode.load(request.build, request.digest)
    model = function(**as_reached(dict(request.args)))  # a copy: they are part of the cell
    may_be_cached = usercode.kind(request.build) == "module"
    if not isinstance(model, nn.Module):
        is_shared_estimator = may_be_cached and hasattr(model, "predict")  # its threads will be set
        return _fitted(deepcopy(model) if is_shared_estimator else model, request)
    if may_be_cached and not request.trained:
        model = copy_of(model)  # other weights are about to go in
    return Built(model, real_module=partial(usercode.module_beside, function))


def _fitted(model: Any, request: Request) -> Built:
    """No file stands for what a builder's estimator has learnt, so its hash joins the tensors."""
    digest = pickles.fitted_digest(model)  # before it is told how many threads this worker has
    built = _adopted(model, request)
    if not request.trained:
        raise InputError(
            f"{request.build} returned a {type(model).__name__}, and only torch modules are "
            "trained here or take 'weights': remove that key, and fit or load it in the builder"
        )
    built.network.register_buffer("fitted", torch.tensor(list(digest), dtype=torch.uint8))
    return built


def _adopted(model: Any, request: Request) -> Built:
    if isinstance(model, nn.Module):
        return Built(model)
    for adopt in _ESTIMATORS:
        if built := adopt(model, request):
            return built
    raise InputError(
        f"{request.build} returned a {type(model).__name__}: return a torch.nn.Module, or a "
        "classifier of scikit-learn, XGBoost or LightGBM"
    )


_BUILDERS: dict[usercode.Kind, Callable[[Request], Built]] = {
    "built_in": _built_in,
    "torchvision": _torchvision,
    "timm": _timm,
    "transformers": transformers.load,
    "diffusers": diffusers.load,
    "exported": _exported,
    "file": _users_own,
    "module": _users_own,
}
_FILES: dict[model_files.Format, Callable[[Request], Built]] = {
    "torch": exported.load,
    "onnx": onnx.load,
    "pickle": _pickled,
    "xgboost": xgboost.load,
    "lightgbm": lightgbm.load,
}
# Each gives None for an object that is not its library's.
_ESTIMATORS = (xgboost.adopt, lightgbm.adopt, sklearn.adopt)
