"""An entry of `models`: everything between a noisy input and a vote."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, JsonValue, ValidationInfo, field_validator

from raycert.sweep.fields import (
    Builder,
    InputLocation,
    Number,
    Positive,
    Section,
    Several,
    one_of,
)
from raycert.sweep.noise import Noise

Precision = Literal["float32", "tf32", "bfloat16", "float16"]


class Normalize(Section):
    mean: Several[Number] = (0.0,)
    std: Several[Positive] = (1.0,)


NORMALIZERS = {
    "none": Normalize(),
    "cifar10": Normalize(mean=(0.4914, 0.4822, 0.4465), std=(0.2023, 0.1994, 0.2010)),
    "imagenet": Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    "mnist": Normalize(mean=(0.1307,), std=(0.3081,)),
}


def _by_name(value: Any) -> Any:
    if isinstance(value, dict | Normalize):
        return value
    return NORMALIZERS[one_of(NORMALIZERS).func(value)]  # type: ignore[call-arg]


class Network(Section):
    build: Builder
    args: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)
    weights: InputLocation | None = None
    allow_pickle: bool = False


class Model(Network):
    normalize: Annotated[Normalize, BeforeValidator(_by_name)] | None = Field(
        default=None, validate_default=True
    )
    denoiser: Network | None = None
    clamp: bool = False
    precision: Annotated[Precision, one_of(get_args(Precision))] = "float32"
    noise: Several[Noise] | None = None

    @field_validator("normalize")
    @classmethod
    def _comes_with_weights(cls, value: Normalize | None, info: ValidationInfo) -> Normalize | None:
        # Weights that failed their own check are left out of `info.data`.
        if value is None and info.data.get("weights", "given"):
            raise ValueError(
                "checkpoints do not record their normalisation: add 'normalize', as one of "
                f"{', '.join(NORMALIZERS)} or {{mean: ..., std: ...}}"
            )
        return value

    @property
    def networks(self) -> tuple[Network, ...]:
        return (self, self.denoiser) if self.denoiser else (self,)
