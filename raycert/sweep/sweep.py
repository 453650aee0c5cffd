"""A whole sweep: what to certify, how, and where the votes go."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PrivateAttr, field_validator, model_validator

from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.schemes import MAX_DRAWS, SCHEMES, Scheme, scheme_for
from raycert.sweep.certify import BEST, Certify, refuse_many_entries
from raycert.sweep.dataset import Dataset
from raycert.sweep.fields import (
    Count,
    Location,
    Number,
    Positive,
    Section,
    Several,
    Text,
    Whole,
    one_of,
)
from raycert.sweep.model import Model
from raycert.sweep.noise import NoiseEntry
from raycert.sweep.problems import Key, Lines, Problem
from raycert.sweep.train import Train
from raycert.sweep.validation import validated

MAX_CELLS = 10_000

Draws = Annotated[Count, Field(le=MAX_DRAWS)]
# Which rewrites a worker may try: none, those that have passed on their kind of device, or all.
Tuning = Literal["off", "safe", "all"]


class Sampling(Section):
    scheme: Annotated[str, one_of(SCHEMES)] = "fixed"
    n0: Draws = 100
    n: Draws = 100_000
    seed: Whole = 0

    def scheme_for(self, measure: Measure, d: int) -> Scheme:
        return scheme_for(measure, self.scheme).of_sweep(measure, d, self.n0, self.n)


class Resources(Section):
    workers: Annotated[Count, Field(le=100_000)] | None = None
    cpus_per_worker: Count | None = None
    gpus_per_worker: Annotated[Number, Field(ge=0)] | None = None
    batch_size: Annotated[Count, Field(le=2**20)] | None = None
    tuning: Annotated[Tuning, one_of(get_args(Tuning))] = "safe"
    call_timeout: Positive = 900.0
    wait_timeout: Positive = 900.0

    @field_validator("tuning", mode="before")
    @classmethod
    def _reads_false_as_off(cls, tuning: Any) -> Any:
        """YAML 1.1, which PyYAML follows, takes the word `off` for false."""
        return "off" if tuning is False else tuning

    @field_validator("gpus_per_worker")
    @classmethod
    def _at_most_one_gpu(cls, gpus: float | None) -> float | None:
        if gpus and not 0.01 <= gpus <= 1:
            raise ValueError("a worker uses 0.01 to 1 of one GPU: raise 'workers' to use more")
        return gpus


class _ExplainingMistakes(type(Section)):  # type: ignore[misc]
    """Makes `Sweep(...)` raise what a file would. An `__init__` would also run for each file."""

    def __call__(cls, **keys: Any) -> Any:
        return validated(cls, keys)


class Sweep(Section, metaclass=_ExplainingMistakes):
    """The content of a sweep file. Build one from the same keys: `Sweep(output=..., ...)`."""

    output: Location
    dataset: Dataset
    models: dict[Text, Model] = Field(min_length=1)
    noise: Several[NoiseEntry] | None = None
    sampling: Sampling = Sampling()
    certify: Certify = Certify()
    resources: Resources = Resources()
    train: Train = Train()

    _lines: Lines = PrivateAttr(default_factory=Lines)

    @field_validator("certify")
    @classmethod
    def _names_theorems(cls, certify: Certify) -> Certify:
        if BEST in certify.certificates:
            raise ValueError(
                "'best' chooses among the certificates that are listed here: list those, and give "
                "--certificate best to 'check', 'report' or 'certify'"
            )
        return certify

    @model_validator(mode="after")
    def _has_noise_within_limits(self) -> Self:
        cells = 0
        for name, model in self.models.items():
            if not self.noise_of(model):
                raise ValueError(
                    f"model '{name}' has no noise: add 'noise: {{measure: gaussian, sigma: 0.25}}'"
                )
            levels = sum(len(entry.sizes) for entry in self.noise_of(model))
            cells += levels * len(model.seeds or [None])
        if cells > MAX_CELLS:
            raise ValueError(f"{cells:,} cells pass the limit of {MAX_CELLS:,}: split the sweep")
        radii = sum(map(len, self.certify.radii.values()))
        refuse_many_entries(cells, len(self.certify.certificates), radii)
        return self

    @model_validator(mode="after")
    def _keeps_its_run_apart(self) -> Self:
        if self.output == self.dataset.path:
            raise ValueError("'output' is the dataset's 'path': give the run a folder of its own")
        return self

    def noise_of(self, model: Model) -> tuple[NoiseEntry, ...]:
        return model.noise or self.noise or ()


def mistake(sweep: Sweep, key: Key, text: str) -> InputError:
    """The error to raise for one key. It names the file and line, if the sweep came from a file."""
    return mistakes(sweep, [Problem(key, text)])


def mistakes(sweep: Sweep, problems: Iterable[Problem]) -> InputError:
    """One error for several mistakes, in the order of their lines."""
    return lines_of(sweep).error(problems)


def lines_of(sweep: Sweep) -> Lines:
    return sweep._lines
