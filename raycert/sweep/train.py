"""The `train` section: how `raycert train` makes the checkpoints that are missing."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from raycert.sweep.dataset import Dataset
from raycert.sweep.fields import Count, Positive, Section, Whole


class Train(Section):
    dataset: Dataset | None = None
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
