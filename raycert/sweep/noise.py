"""An entry of a `noise` list: one measure at one or more scales."""

from typing import Annotated, Self

from pydantic import model_validator

from raycert.maths.measures import MEASURES, Measure
from raycert.sweep.fields import Positive, Section, Several, one_of


class NoiseEntry(Section):
    measure: Annotated[str, one_of(MEASURES)]
    sigma: Several[Positive] | None = None
    r: Several[Positive] | None = None
    b: Several[Positive] | None = None
    std: Several[Positive] | None = None

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        own = MEASURES[self.measure].parameter
        given = [key for key in ("sigma", "r", "b", "std") if getattr(self, key)]
        choice = f"'{own}' (its own parameter) or 'std' (the deviation of each coordinate)"
        if "sigma" in given and own != "sigma":
            raise ValueError(
                f"papers differ on what 'sigma' means for {self.measure}: use {choice}"
            )
        if given not in ([own], ["std"]):
            raise ValueError(f"give {self.measure} exactly one of {choice}")
        return self

    @property
    def sizes(self) -> tuple[float, ...]:
        """The values given, whether they are scales or deviations."""
        return self.sigma or self.r or self.b or self.std or ()

    def measures(self, d: int) -> list[Measure]:
        kind = MEASURES[self.measure]
        return [kind.from_std(size, d) if self.std else kind(size) for size in self.sizes]
