"""The `train` section: how `raycert train` makes the checkpoints that are missing."""

from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from raycert.sweep.dataset import Dataset
from raycert.sweep.fields import Arguments, Count, Positive, Section, Text, Whole, anchor, one_of

# Classes in `raycert.training.recipes`, given by name because they import torch.
RECIPES = {
    "noise": "noise:Noise",
    "consistency": "consistency:Consistency",
    "smoothadv": "smoothadv:SmoothAdv",
}


class Train(Section):
    dataset: Dataset | None = None
    recipe: Annotated[str, one_of(RECIPES)] = "noise"
    loss: Text | None = None  # the user's function, in place of a recipe
    args: Arguments = Field(default={})  # of the recipe or the loss
    epochs: Annotated[Count, Field(le=100_000)] = 10
    batch_size: Count = 128
    learning_rate: Positive = 0.1
    augment: bool = False
    seed: Whole = 0

    @field_validator("dataset", mode="before")
    @classmethod
    def _need_not_be_here(cls, typed: Any, info: ValidationInfo) -> Any:
        """A machine that only certifies has no use for the training data."""
        if not isinstance(typed, dict) or info.context is None:
            return typed
        origin = replace(info.context, may_be_absent=lambda *_: True)
        return Dataset.model_validate(typed, context=origin)

    @field_validator("loss")
    @classmethod
    def _names_a_function(cls, loss: str | None, info: ValidationInfo) -> str | None:
        """Its file need not be here either."""
        if loss is None:
            return None
        where, _, function = loss.rpartition(":")
        if not where or not all(part.isidentifier() for part in function.split(".")):
            raise ValueError("name a function, as in mine.py:loss, or choose a 'recipe' instead")
        return f"{anchor(where, info)}:{function}" if where.endswith(".py") else loss

    @model_validator(mode="after")
    def _has_one_loss(self) -> Self:
        if self.loss and self.recipe != "noise":
            raise ValueError("'loss' takes the place of a 'recipe': remove one of them")
        return self

    def under(self, own: "Train | None") -> "Train":
        """These settings with a model's own laid over them, key by key."""
        if own is None:
            return self
        keys = set(own.model_fields_set)
        if keys & {"recipe", "loss"}:
            keys |= {"recipe", "loss", "args"}  # another loss has no use for this one's arguments
        return self.model_copy(update={key: getattr(own, key) for key in keys})
