"""From a model's entry in a sweep to its classifier."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from raycert import usercode
from raycert.errors import InputError
from raycert.sampling.models import doubts, keys
from raycert.sampling.models.builders import build
from raycert.sampling.models.checkpoints import read_weights
from raycert.sampling.models.classifier import Classifier, resized, state_digest
from raycert.sampling.models.foreign import Foreign
from raycert.sampling.models.names import MOST_CLASSES
from raycert.sampling.models.outputs import Outputs
from raycert.sampling.models.request import Built, Classes, Request
from raycert.sweep.cells import Cell, Digests
from raycert.sweep.model import NORMALIZERS, Model, Network, Normalize
from raycert.work import FromHub

_TAKE_NUM_CLASSES = ("built_in", "torchvision", "timm")
_FEWEST_LABELS = 128


def load_classifier(cell: Cell) -> Classifier:
    """The cell's classifier in eval mode, made from the very bytes that its identity rests on."""
    model = cell.model
    request = replace(
        _request(model, cell.digests[0], resized(cell.shape, model.resize)),
        logits=model.logits,
        feature_names=cell.feature_names,
        class_names=cell.class_names,
        fixed=_fixed_columns(cell),
    )
    built = _load_network(model, request, cell.digests[0], model.normalize)
    _refuse_unusable(model, built)
    built = _with_tables_classes(built, cell)
    denoiser = _denoiser(model, cell.digests[-1], cell.shape, cell.dataset.bounds)
    classifier = Classifier(
        built.network,
        cell.shape,
        built.normalize,
        denoiser and denoiser.network,
        cell.dataset.bounds if model.clamp else None,
        model.resize,
        _outputs(model, built, request),
    )
    parts = [built, denoiser] if denoiser else [built]
    names = built.classes.names if built.classes else ()
    classifier.from_hub = FromHub(tuple(part.commit for part in parts), names)
    classifier.classes = built.classes
    classifier.doubts = (
        *(doubt for part in parts for doubt in part.doubts),
        *doubts.of_model(model, built, cell.dataset),
    )
    classifier.eval().requires_grad_(False)
    for part in classifier.modules():
        if getattr(part, "training", False):  # eval() has no effect if its class overrides train()
            part.training = False
    if cell.state is not None and cell.state != state_digest(classifier):
        raise InputError(
            f"{model.build} gave other weights than when the run was planned: submit again, and "
            "make it give the same ones on every machine, best through 'weights'"
        )
    return classifier


def fresh_classifier(
    model: Model,
    shape: tuple[int, ...],
    bounds: tuple[float, float],
    num_classes: int,
    seed: int = 0,
) -> Classifier:
    """The model with an untrained network. Its `network.state_dict()` will load as `weights`."""
    kind, args = usercode.kind(model.build), model.args
    if kind == "exported":
        raise InputError(f"{model.build} is a finished program: train a model that has a builder")
    if model.returns == "label":
        raise InputError(
            "a model that returns labels has no gradients: train one that gives scores"
        )
    if kind in _TAKE_NUM_CLASSES and not args.get("weights"):  # torchvision's own fix the head
        args = {"num_classes": num_classes if model.returns == "scores" else 1, **args}
    request = Request(model.build, args, resized(shape, model.resize), trained=False, seed=seed)
    built = build(request)
    denoiser = _denoiser(model, Digests(None, None), shape, bounds)
    return Classifier(
        built.network,
        shape,
        model.normalize,
        denoiser and denoiser.network.eval().requires_grad_(False),
        bounds if model.clamp else None,
        model.resize,
        _outputs(model, built, request),
    )


def _fixed_columns(cell: Cell) -> tuple[int, ...]:
    units = cell.measure.units if cell.feature_names else None
    return tuple(at for at, unit in enumerate(units or ()) if not unit)


def _with_tables_classes(built: Built, cell: Cell) -> Built:
    """Bare labels are held to a table's classes. One more would show that the table lacks one."""
    gives_bare_labels = (built.returns or cell.model.returns) == "label" and not built.classes
    is_numbered_by_table = cell.feature_names and not cell.dataset.class_map
    if not (gives_bare_labels and is_numbered_by_table and cell.class_names):
        return built
    return built._replace(classes=Classes(list(range(max(2, len(cell.class_names)))), False))


def _refuse_unusable(model: Model, built: Built) -> None:
    if usercode.kind(model.build) == "transformers" and built.normalize is None:
        raise InputError(
            f"{model.build} has no image processor that tells its normalisation: add 'normalize'"
        )
    is_for_torch = model.precision not in ("float32", "int8")
    if isinstance(built.network, Foreign) and is_for_torch and not model.denoiser:
        raise InputError(
            f"{model.build} runs outside torch, in the precision that it was saved with: remove "
            "'precision'"
        )


def _outputs(model: Model, built: Built, request: Request) -> Outputs:
    returns = built.returns or model.returns
    if model.returns not in ("scores", returns):
        raise InputError(f"{model.build} is known to return a {returns}: remove 'returns'")
    if model.classes and returns != "scores":
        raise InputError(
            f"'classes' chooses among scores, but {model.build} returns a {returns}: remove it"
        )
    logits = None if built.picks_output else model.logits
    if built.classes is None:
        # Nothing says how many labels there are. Room for this many costs less than the noise.
        room = min(MOST_CLASSES, max(_FEWEST_LABELS, math.prod(request.shape)))
        return Outputs(logits, returns, model.classes, room)
    places = built.classes.places
    named = len(request.class_names or ()) if built.classes.are_matched_by_name else 0
    return Outputs(logits, returns, model.classes, len(places), places, max(named, max(places) + 1))


def _denoiser(
    model: Model, digests: Digests, shape: tuple[int, ...], bounds: tuple[float, float]
) -> Built | None:
    if (spec := model.denoiser) is None:
        return None
    if usercode.kind(spec.build) == "diffusers" and bounds != (0, 1):
        raise InputError(f"{spec.build} takes images from 0 to 1: rescale the data to those bounds")
    built = _load_network(spec, _request(spec, digests, shape), digests, None)
    if built.normalize:
        raise InputError(
            f"{spec.weights or spec.build} comes with a normaliser, but a "
            "denoiser takes inputs as they are: build both into one module of your own"
        )
    return built


def _request(spec: Network, digests: Digests, shape: tuple[int, ...]) -> Request:
    return Request(
        spec.build, spec.args, shape, trained=spec.weights is None, digest=digests.source
    )


def _load_network(
    spec: Network, request: Request, digests: Digests, stated: Normalize | None
) -> Built:
    """A network with its weights, and the normaliser that goes in front of it."""
    built = build(request)
    if spec.weights is None:
        return built._replace(normalize=stated or built.normalize)
    saved = keys.without(read_weights(spec, digests.weights, built.real_module), spec.ignore_keys)
    network = _with_saved_classes(built, request, saved)
    with usercode.reporting(spec.build):
        saved_normalize = keys.load_into(network, saved, spec.weights)
    normalize = _chosen_normalizer(stated, saved_normalize, spec.weights)
    return built._replace(network=network, normalize=normalize)


def _with_saved_classes(built: Built, request: Request, saved: Mapping[str, Any]) -> nn.Module:
    """A library's classifier, with as many outputs as the checkpoint's head has."""
    is_library = usercode.kind(request.build) in _TAKE_NUM_CLASSES
    is_denoiser = request.build in usercode.DENOISERS
    if not is_library or is_denoiser or "num_classes" in request.args:
        return built.network
    state = built.network.state_dict()
    head_key = next(reversed(state))  # the last layer's tensors have a row for each class
    saved_key = keys.match(saved, state).get(head_key, "")
    saved_head = saved.get(saved_key)
    if not isinstance(saved_head, Tensor) or not saved_head.ndim:
        return built.network
    if saved_head.shape[:1] == state[head_key].shape[:1]:
        return built.network
    return build(replace(request, args={**request.args, "num_classes": len(saved_head)})).network


def _chosen_normalizer(
    stated: Normalize | None, saved: Normalize | None, location: str
) -> Normalize | None:
    """A normaliser that was saved with the weights is part of the model, and is applied once."""
    if saved is None:
        return stated
    if stated is None or stated == NORMALIZERS["none"]:
        return saved
    if _is_close(stated.mean, saved.mean) and _is_close(stated.std, saved.std):
        return saved
    raise InputError(
        f"{location} holds its own normaliser (mean {_listed(saved.mean)}; std "
        f"{_listed(saved.std)}), and 'normalize' differs: set 'normalize: none' to use the file's"
    )


def _is_close(stated: tuple[float, ...], saved: tuple[float, ...]) -> bool:
    return len(stated) in (1, len(saved)) and np.allclose(stated, saved, rtol=1e-4, atol=1e-6)


def _listed(values: tuple[float, ...]) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:8])
