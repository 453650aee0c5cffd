"""From a model's entry in a sweep to its classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from raycert import usercode
from raycert.errors import InputError
from raycert.sampling.models import keys
from raycert.sampling.models.builders import Built, Request, build
from raycert.sampling.models.checkpoints import read_weights
from raycert.sampling.models.classifier import Classifier, state_digest
from raycert.sweep.cells import Cell, Digests
from raycert.sweep.model import NORMALIZERS, Model, Network, Normalize

_TAKE_NUM_CLASSES = ("built_in", "torchvision", "timm")


def load_classifier(cell: Cell) -> Classifier:
    """The cell's classifier in eval mode, made from the very bytes that its identity rests on."""
    model = cell.model
    network, normalize = _load_network(model, cell.digests[0], cell.shape, model.normalize)
    denoiser = _denoiser(model, cell.digests[-1], cell.shape)
    clamp = cell.dataset.bounds if model.clamp else None
    classifier = Classifier(network, cell.shape, normalize, denoiser, clamp)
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
    if kind in _TAKE_NUM_CLASSES and not args.get("weights"):  # torchvision's own fix the head
        args = {"num_classes": num_classes, **args}
    network = build(Request(model.build, args, shape, trained=False, seed=seed)).network
    if denoiser := _denoiser(model, Digests(None, None), shape):
        denoiser.eval().requires_grad_(False)
    return Classifier(network, shape, model.normalize, denoiser, bounds if model.clamp else None)


def _denoiser(model: Model, digests: Digests, shape: tuple[int, ...]) -> nn.Module | None:
    if model.denoiser is None:
        return None
    network, normalize = _load_network(model.denoiser, digests, shape, None)
    if normalize:
        raise InputError(
            f"{model.denoiser.weights or model.denoiser.build} comes with a normaliser, but a "
            "denoiser takes inputs as they are: build both into one module of your own"
        )
    return network


def _load_network(
    spec: Network, digests: Digests, shape: tuple[int, ...], stated: Normalize | None
) -> tuple[nn.Module, Normalize | None]:
    """A network with its weights, and the normaliser that goes in front of it."""
    request = Request(
        spec.build, spec.args, shape, trained=spec.weights is None, digest=digests.source
    )
    built = build(request)
    if spec.weights is None:
        return built.network, stated or built.normalize
    saved = read_weights(spec, digests.weights, built.real_module)
    network = _with_saved_classes(built, request, saved)
    with usercode.reporting(spec.build):
        saved_normalize = keys.load_into(network, saved, spec.weights)
    return network, _chosen_normalizer(stated, saved_normalize, spec.weights)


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
