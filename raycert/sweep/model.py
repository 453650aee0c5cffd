"""An entry of `models`: everything between a noisy input and a vote."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from raycert import usercode
from raycert.sweep.fields import (
    Arguments,
    Builder,
    InputLocation,
    Number,
    Positive,
    Section,
    Several,
    Text,
    as_list,
    one_of,
)
from raycert.sweep.noise import NoiseEntry

Precision = Literal["float32", "tf32", "bfloat16", "float16"]
# Under a reduced precision, folding batch norm into the weights changes how they are rounded.
Arithmetic = Literal["as_built", "folded"]

# The keys that a cell's id hashes as they stand. Files count by their content.
NETWORK_IDENTITY = {"args", "entry"}
MODEL_IDENTITY = {"normalize", "clamp", "precision"}

_BUILT_IN = usercode.CLASSIFIERS + usercode.DENOISERS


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
    args: Arguments = {}  # noqa: RUF012 (pydantic copies defaults)
    weights: InputLocation | None = None
    entry: Text | None = None
    allow_pickle: bool = False
    files: Annotated[tuple[InputLocation, ...], BeforeValidator(as_list)] = ()

    @field_validator("build")
    @classmethod
    def _is_known(cls, build: str) -> str:
        if ":" not in build and (name := build.lower().replace("-", "_")) in _BUILT_IN:
            return name
        usercode.kind(build)
        return build

    @model_validator(mode="after")
    def _uses_every_key(self) -> Self:
        if usercode.kind(self.build) == "exported" and (self.weights or self.args):
            raise ValueError("a .pt2 program is complete as it is: remove 'weights' and 'args'")
        if not self.weights and (self.entry or self.allow_pickle):
            raise ValueError("'entry' and 'allow_pickle' say how to read 'weights': add that file")
        return self


class Model(Network):
    normalize: Annotated[Normalize, BeforeValidator(_by_name)] | None = Field(
        default=None, validate_default=True
    )
    denoiser: Network | None = None
    clamp: bool = False
    precision: Annotated[Precision, one_of(get_args(Precision))] = "float32"
    noise: Several[NoiseEntry] | None = None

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

    @field_validator("build")
    @classmethod
    def _classifies(cls, build: str) -> str:
        if build in usercode.DENOISERS:
            raise ValueError(f"{build} is a denoiser: put it under a classifier's 'denoiser'")
        return build

    @field_validator("denoiser")
    @classmethod
    def _denoises(cls, denoiser: Network | None) -> Network | None:
        if denoiser and denoiser.build in usercode.CLASSIFIERS:
            raise ValueError(
                f"{denoiser.build} is a classifier: use dncnn, or a builder of your own"
            )
        return denoiser

    @property
    def names_its_classes(self) -> bool:
        """Whether its outputs are matched with a dataset's classes by name, whatever the source."""
        return self.build.startswith("transformers:")

    @property
    def networks(self) -> tuple[Network, ...]:
        return (self, self.denoiser) if self.denoiser else (self,)
