"""An entry of `models`: everything between a noisy input and a vote."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from raycert import model_files, usercode
from raycert.sweep import hub
from raycert.sweep.dataset import MAX_SIDE
from raycert.sweep.fields import (
    PLACEHOLDER,
    Arguments,
    Builder,
    Count,
    InputLocation,
    Location,
    Number,
    Positive,
    Section,
    Several,
    Text,
    Whole,
    anchor,
    anchor_input,
    as_list,
    one_of,
)
from raycert.sweep.forms import OR_ONE_ITEM, Also
from raycert.sweep.noise import NoiseEntry
from raycert.sweep.train import Train

Precision = Literal["float32", "tf32", "bfloat16", "float16", "int8"]
# Under a reduced precision, folding batch norm into the weights changes how they are rounded.
Arithmetic = Literal["as_built", "folded"]

Returns = Literal["scores", "logit", "probability", "label"]

# The keys that a cell's id hashes as they stand. Files count by their content.
NETWORK_IDENTITY = {"args", "entry", "ignore_keys"}
MODEL_IDENTITY = {"normalize", "clamp", "precision", "resize", "logits", "returns", "classes"}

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


Normalizer = Annotated[
    Normalize, BeforeValidator(_by_name), Also(lambda _: {"enum": list(NORMALIZERS)})
]


def _anchored(build: str, info: ValidationInfo) -> str:
    """A model's file or folder starts at the sweep file, as every path does."""
    library, _, name = build.partition(":")
    if library in usercode.HUB_LIBRARIES and name:
        is_folder = Path(anchor(name, info)).is_dir() or ("/" in name and hub.folder_of(build))
        if is_folder:
            return f"{library}:{anchor_input(name, info)}"
    return anchor_input(build, info) if usercode.kind(build) == "exported" else build


class Network(Section):
    build: Builder
    args: Arguments = Field(default={}, validate_default=True)
    weights: Location | None = None  # a denoiser's is looked for when it is hashed
    entry: Text | None = None
    ignore_keys: Annotated[tuple[Text, ...], BeforeValidator(as_list), OR_ONE_ITEM] = ()
    allow_pickle: bool = False
    files: Annotated[tuple[InputLocation, ...], BeforeValidator(as_list), OR_ONE_ITEM] = ()

    @field_validator("build")
    @classmethod
    def _is_known(cls, build: str, info: ValidationInfo) -> str:
        if ":" not in build and (name := build.lower().replace("-", "_")) in _BUILT_IN:
            return name
        return _anchored(build, info)

    @field_validator("args")
    @classmethod
    def _tells_the_noise(cls, args: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """A diffusion model is another denoiser at each noise level."""
        is_diffusion = "build" in info.data and usercode.kind(info.data["build"]) == "diffusers"
        return {"sigma": "{std}", **args} if is_diffusion else args

    @model_validator(mode="after")
    def _uses_every_key(self) -> Self:
        kind = usercode.kind(self.build)
        if kind == "exported" and (self.weights or self.args):
            suffix = model_files.suffix_of(self.build)
            raise ValueError(f"a {suffix} file is complete as it is: remove 'weights' and 'args'")
        if kind in usercode.HUB_LIBRARIES and self.weights:
            raise ValueError(
                f"a {kind}: model brings its own weights, and is not trained here: write yours "
                f"with save_pretrained and name the folder, as in {kind}:./folder, or use a builder"
            )
        is_pickle = kind == "exported" and model_files.format_of(self.build) == "pickle"
        if is_pickle and not self.allow_pickle:
            raise ValueError(
                "loading a pickle can run any code: if you trust the file, add 'allow_pickle: true'"
            )
        needs_weights = self.entry or self.ignore_keys or (self.allow_pickle and not is_pickle)
        if needs_weights and not self.weights:
            raise ValueError(
                "'entry', 'ignore_keys' and 'allow_pickle' say how to read 'weights': add that file"
            )
        return self


class Model(Network):
    weights: InputLocation | None = None
    normalize: Normalizer | None = Field(default=None, validate_default=True)
    denoiser: Network | None = None
    clamp: bool = False
    resize: Annotated[Count, Field(le=MAX_SIDE)] | None = None
    logits: int | str | None = None
    returns: Annotated[Returns, one_of(get_args(Returns))] = "scores"
    classes: Several[Whole] | None = None
    precision: Annotated[Precision, one_of(get_args(Precision))] = "float32"
    noise: Several[NoiseEntry] | None = None
    seeds: Several[Whole] | None = None  # once its placeholders are filled in, only its own
    train: Train | None = None  # laid over the sweep's

    @field_serializer("train")
    def _as_typed(self, train: Train | None, info: SerializationInfo) -> dict[str, Any] | None:
        """A key at its default stays, since it takes the place of the sweep's."""
        return None if train is None else train.model_dump(mode=info.mode, exclude_unset=True)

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
        if build in usercode.DENOISERS or usercode.kind(build) == "diffusers":
            raise ValueError(f"{build} is a denoiser: put it under a classifier's 'denoiser'")
        return build

    @field_validator("denoiser")
    @classmethod
    def _denoises(cls, denoiser: Network | None) -> Network | None:
        if denoiser is None:
            return None
        if (
            denoiser.build in usercode.CLASSIFIERS
            or usercode.kind(denoiser.build) == "transformers"
        ):
            raise ValueError(
                f"{denoiser.build} is a classifier: use dncnn, diffusers:NAME or your own builder"
            )
        return denoiser

    @field_validator("logits", mode="before")
    @classmethod
    def _is_a_place_or_a_key(cls, value: Any) -> Any:
        if not (value is None or isinstance(value, str) or (type(value) is int and value >= 0)):
            raise ValueError("give the item of a tuple, counted from 0, or the key of a dict")
        return int(value) if isinstance(value, str) and value.isdecimal() else value

    @field_validator("classes")
    @classmethod
    def _leave_a_choice(cls, classes: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if classes is not None and len(set(classes)) < 2:
            raise ValueError("list the outputs that may vote, which are at least two")
        return classes and tuple(sorted(set(classes)))

    @field_validator("seeds")
    @classmethod
    def _are_distinct(cls, seeds: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if seeds and len(set(seeds)) < len(seeds):
            raise ValueError("holds a seed twice: list each once, as in [0, 1, 2]")
        return seeds

    @model_validator(mode="after")
    def _differs_by_seed(self) -> Self:
        texts = json.dumps([[network.weights, network.args] for network in self.networks])
        uses_seed = any(match[1] == "seed" for match in PLACEHOLDER.finditer(texts))
        if self.seeds and not uses_seed:
            raise ValueError(
                "all its 'seeds' would give the same model: put {seed} in 'weights' or 'args', "
                'as in "net_{seed}.safetensors"'
            )
        return self

    @model_validator(mode="after")
    def _can_use_its_train(self) -> Self:
        if self.train and not self.weights:
            raise ValueError("'train' says how to make 'weights': name that file, or remove it")
        if self.train and self.seeds and "seed" in self.train.model_fields_set:
            raise ValueError("each of its 'seeds' is trained with that seed: remove 'train.seed'")
        return self

    @property
    def seed(self) -> int | None:
        """Of a model whose placeholders are filled in."""
        return self.seeds[0] if self.seeds else None

    @property
    def names_its_classes(self) -> bool:
        """Whether its outputs are matched with a dataset's classes by name, whatever the source."""
        kind = usercode.kind(self.build)
        is_pickle = kind == "exported" and model_files.format_of(self.build) == "pickle"
        return is_pickle or kind == "transformers"

    @property
    def networks(self) -> tuple[Network, ...]:
        return (self, self.denoiser) if self.denoiser else (self,)
