"""From a checkpoint's `recipe` or `loss`, and its `args`, to the function that is minimised."""

import inspect
import pkgutil
from functools import partial
from typing import cast

from torch import Tensor, nn

from raycert import usercode
from raycert.errors import InputError
from raycert.sweep.problems import Key
from raycert.sweep.sweep import Sweep, mistake
from raycert.sweep.train import RECIPES, Train
from raycert.sweep.validation import validated
from raycert.training.batch import Batch, Loss
from raycert.training.wanted import Wanted


def loss_of(sweep: Sweep, one: Wanted) -> Loss:
    settings = one.settings
    key: Key = one.key("loss") if settings.loss else one.key("args", "recipe")
    try:
        return _users(settings) if settings.loss else _built_in(settings)
    except InputError as error:
        raise mistake(sweep, key, str(error)) from error


def _built_in(settings: Train) -> Loss:
    recipe = pkgutil.resolve_name(f"raycert.training.recipes.{RECIPES[settings.recipe]}")
    if settings.args and not recipe.model_fields:
        raise InputError(f"the recipe '{settings.recipe}' takes none: name another, or remove them")
    return cast(Loss, validated(recipe, settings.args))


def _users(settings: Train) -> Loss:
    name = str(settings.loss)
    function = usercode.load(name)
    try:
        inspect.signature(function).bind("model", "batch", **settings.args)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called as loss(model, batch, **args) ({error}): correct either"
        ) from None
    return partial(_checked, partial(function, **settings.args), name)


def _checked(loss: Loss, name: str, model: nn.Module, batch: Batch) -> Tensor:
    value = loss(model, batch)
    if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
        raise InputError(
            f"{name} must return a tensor of one number, with its gradient: return the batch's "
            "mean, without item() or detach()"
        )
    return value.reshape(())
