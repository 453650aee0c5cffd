"""A diffusion model as a denoiser: one step, and no randomness (Carlini et al., ICLR 2023)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from raycert import extras
from raycert.errors import InputError
from raycert.sampling.models.libraries import hub
from raycert.sampling.models.request import Built, Request

_PREDICTIONS = ("epsilon", "sample", "v_prediction")


class OneStep(nn.Module):
    """Takes a noisy image for a step of the diffusion, and gives the estimate of its start.

    At a step with cumulative product `a`, the model was shown sqrt(a) x + sqrt(1 - a) e, for an
    image x on [-1, 1]. That is sqrt(a) times x under noise of deviation sqrt((1 - a) / a).
    """

    step: Tensor

    def __init__(self, unet: nn.Module, products: Tensor, prediction: str, sigma: float) -> None:
        super().__init__()
        deviations = ((1 - products.double()) / products.double()).sqrt()
        # Twice sigma, as [-1, 1] is twice as wide as [0, 1].
        step = min(int((deviations < 2 * sigma).sum()), len(products) - 1)
        self.unet, self.prediction = unet, prediction
        self.register_buffer("step", torch.tensor([step]))
        self.signal = math.sqrt(float(products[step]))
        self.noise = math.sqrt(1 - float(products[step]))

    def forward(self, y: Tensor) -> Tensor:
        shown = self.signal * (2 * y - 1)
        # A model that also predicts a variance has it in the later channels.
        output: Tensor = self.unet(shown, self.step, return_dict=False)[0][:, : y.shape[1]]
        if self.prediction == "epsilon":
            output = (shown - self.noise * output) / self.signal
        elif self.prediction == "v_prediction":
            output = self.signal * shown - self.noise * output
        return (output.clamp(-1, 1) + 1) / 2


def load(request: Request) -> Built:
    library = extras.imported("diffusers", request.build)
    sigma = _sigma(request)
    with hub.quietly(library):
        # A pipeline keeps each part in a folder. The first ones that were published do not.
        source = hub.source_of(request, "unet/config.json", "config.json")
        folder = "unet" if source.first_file == "unet/config.json" else None
        with hub.fetching(request):
            where: dict[str, Any] = {"revision": source.commit}
            config = library.UNet2DModel.load_config(source.name, subfolder=folder, **where)
            _refuse_other_networks(config, request)
            schedule = library.DDPMScheduler.load_config(
                source.name, subfolder=folder and "scheduler", **where
            )
        unet = hub.loaded(library.UNet2DModel, source, request, subfolder=folder)
        scheduler = library.DDPMScheduler.from_config(schedule)
    prediction = scheduler.config.prediction_type
    if not {"beta_schedule", "trained_betas"} & set(schedule) or prediction not in _PREDICTIONS:
        raise InputError(
            f"{request.build} has no schedule of betas, as DDPM has: name a model that does"
        )
    sides = config.get("sample_size") or request.shape[1:]
    sides = (sides, sides) if isinstance(sides, int) else tuple(sides)
    doubt = f"the denoiser is made for images of {sides}, and these are {request.shape[1:]}"
    return Built(
        OneStep(unet, scheduler.alphas_cumprod, prediction, sigma),
        commit=source.commit,
        doubts=() if sides == request.shape[1:] else (f"{doubt}: name one of their size",),
    )


def _sigma(request: Request) -> float:
    sigma = request.args.get("sigma")
    if (
        request.args.keys() - {"sigma", "revision"}
        or not isinstance(sigma, int | float)
        or sigma <= 0
    ):
        raise InputError(f"{request.build} takes a 'sigma' above 0, and no other 'args'")
    return sigma


def _refuse_other_networks(config: dict[str, Any], request: Request) -> None:
    is_conditional = config.get("num_class_embeds") or config.get("class_embed_type")
    if config.get("_class_name") != "UNet2DModel" or is_conditional:
        raise InputError(
            f"{request.build} is no unconditional UNet2DModel: name one that works on pixels "
            "alone, such as google/ddpm-cifar10-32"
        )
    channels = config.get("in_channels", 3)
    if len(request.shape) != 3 or request.shape[0] != channels:
        raise InputError(
            f"{request.build} takes images of {channels} channels, but the examples have shape "
            f"{request.shape}: name one that suits them"
        )
