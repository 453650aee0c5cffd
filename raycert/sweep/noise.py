"""An entry of a `noise` list: one measure at one or more scales."""

from typing import Annotated, Any, Self

from pydantic import field_validator, model_validator

from raycert.maths.exact_noise import check_levels
from raycert.maths.measures import MEASURES, Measure
from raycert.sweep.fields import Positive, Section, Several, Whole, one_of


class NoiseEntry(Section):
    measure: Annotated[str, one_of(MEASURES)]
    sigma: Several[Positive] | None = None
    r: Several[Positive] | None = None
    b: Several[Positive] | None = None
    std: Several[Positive] | None = None
    levels: Whole | None = None

    @field_validator("levels")
    @classmethod
    def _is_a_grid(cls, levels: int | None) -> int | None:
        if levels is not None:
            check_levels(levels)
        return levels

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        own = MEASURES[self.measure].parameter
        given = [key for key in ("sigma", "r", "b", "std") if getattr(self, key)]
        choice = f"'{own}' (its own parameter) or 'std' (the deviation of each coordinate)"
        if own == "std" and given != ["std"]:
            raise ValueError(f"give {self.measure} its size as 'std', and in no other way")
        if "sigma" in given and own != "sigma":
            raise ValueError(
                f"papers differ on what 'sigma' means for {self.measure}: use {choice}"
            )
        if given not in ([own], ["std"]):
            raise ValueError(f"give {self.measure} exactly one of {choice}")
        return self

    @model_validator(mode="after")
    def _suits_its_grid(self) -> Self:
        self.measures(d=1)  # what they refuse, they refuse in any dimension
        return self

    @property
    def sizes(self) -> tuple[float, ...]:
        """The values given, whether they are scales or deviations."""
        return self.sigma or self.r or self.b or self.std or ()

    def measures(self, d: int) -> list[Measure]:
        kind = MEASURES[self.measure]
        options: dict[str, Any] = {"levels": self.levels} if self.levels else {}
        if self.std:
            return [kind.from_std(size, d, **options) for size in self.std]
        return [kind(size, **options) for size in self.sizes]
