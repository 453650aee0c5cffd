"""An image classifier of `transformers`, with the normaliser and class names that it records."""

from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from raycert import extras
from raycert.errors import InputError
from raycert.sampling.models.libraries import hub
from raycert.sampling.models.names import classes_of_hub
from raycert.sampling.models.request import Built, Request
from raycert.sweep.model import Normalize

_ODD_SIDE = 37  # that no model is made for


class _Recipe(NamedTuple):
    normalize: Normalize
    is_bgr: bool
    side: int  # 0 for a processor that does not resize


class _Reversed(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flip(1)


def load(request: Request) -> Built:
    library = extras.imported("transformers", request.build)
    if len(request.shape) != 3:
        raise InputError(
            f"{request.build} takes images, but the examples have shape {request.shape}"
        )
    with hub.quietly(library):
        source = hub.source_of(request, "config.json")
        # Unless told, it would ask on the terminal whether to run a repository's own code.
        options = {"trust_remote_code": False, "dtype": torch.float32, **request.args}
        try:
            network = hub.loaded(
                library.AutoModelForImageClassification, source, request, **options
            )
        except InputError:
            raise
        except ValueError as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"transformers cannot load {request.build} as an image classifier ({cause}): "
                "name one that is, or write a builder"
            ) from error
        recipe = _recipe(library, source, options["trust_remote_code"])
    labels = [str(network.config.id2label[at]) for at in range(network.config.num_labels)]
    classes = classes_of_hub(labels, request) if len(labels) > 1 else None
    built = Built(network, classes=classes, commit=source.commit)
    if recipe is None:
        return built
    if recipe.is_bgr:
        built = built._replace(network=nn.Sequential(_Reversed(), network))
    if 3 * min(request.shape[1:]) < 2 * recipe.side:
        doubt = (
            f"the model is made for {recipe.side} pixels, and is given {min(request.shape[1:])}: "
            f"add 'resize: {recipe.side}' to the model"
        )
        built = built._replace(doubts=(doubt,))
    return built._replace(normalize=recipe.normalize)


def is_among(network: nn.Module) -> bool:
    """Whether the network, or a part of it, is a model of this library."""
    kinds = (kind for part in network.modules() for kind in type(part).__mro__)
    return any(kind.__module__ == "transformers.modeling_utils" for kind in kinds)


def _recipe(library: Any, source: hub.Source, trusted: Any) -> _Recipe | None:
    """Read off what the processor does to plain colours: its options vary from model to model."""
    try:
        processor = library.AutoImageProcessor.from_pretrained(
            source.name, revision=source.commit, trust_remote_code=trusted
        )
    except (OSError, ValueError):
        return None
    images = [
        Image.new("RGB", (_ODD_SIDE, _ODD_SIDE), colour) for colour in ("black", "white", "red")
    ]
    pixels = processor(images, return_tensors="pt")["pixel_values"].double()
    black, white, red = pixels[..., pixels.shape[2] // 2, pixels.shape[3] // 2]
    std = 1 / (white - black)
    mean = -black * std
    is_bgr = bool(red[0] == black[0] and red[-1] != black[-1])
    if is_bgr:
        mean, std = mean.flip(0), std.flip(0)

    def rounded(values: Tensor) -> tuple[float, ...]:
        # So that the processor's own rounding does not reach the cell's id.
        return tuple(float(f"{value:.5g}") + 0.0 for value in values.tolist())

    side = 0 if min(pixels.shape[2:]) == _ODD_SIDE else min(pixels.shape[2:])
    return _Recipe(Normalize(mean=rounded(mean), std=rounded(std)), is_bgr, side)
