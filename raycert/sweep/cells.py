"""Cells and their identity: a hash of everything that changes votes, and of nothing else."""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from raycert import usercode
from raycert.maths.measures import MEASURES, Measure
from raycert.schemes import Scheme
from raycert.sweep.behaviour import Behaviour, Fingerprint
from raycert.sweep.dataset import DATASET_IDENTITY, Dataset
from raycert.sweep.fields import Section
from raycert.sweep.model import MODEL_IDENTITY, NETWORK_IDENTITY, Arithmetic, Model, Network
from raycert.sweep.named_files import NamedFile
from raycert.sweep.sweep import Sampling

_ANY_SAMPLING = Sampling(scheme="fixed", n0=1, n=1, seed=0)  # stored runs hold ids made with it


@dataclass(frozen=True)
class Digests:
    """The bytes behind one network. Workers check them again when they load it."""

    source: str | None  # the user's own code or exported program; None for a library's builder
    weights: str | None
    files: tuple[NamedFile, ...] = ()

    def without(self, locations: Collection[str]) -> "Digests":
        return replace(self, files=tuple(f for f in self.files if f.location not in locations))


@dataclass(frozen=True)
class Cell:
    """Dataset x model x measure x sampling settings."""

    name: str
    dataset: Dataset
    shape: tuple[int, ...]
    model: Model  # with its placeholders filled in
    digests: tuple[Digests, ...]  # one for each of `model.networks`
    measure: Measure  # with the units of the dataset
    sampling: Sampling
    # The hash of the built tensors, for a builder that brings its own weights: see `is_opaque`.
    state: str | None = None
    # How often the model had changed before, in ways that no other part of the id shows.
    revision: int = 0
    # Of a table only: its features in the inputs' order, and its text labels by class index.
    feature_names: tuple[str, ...] | None = None
    class_names: tuple[str, ...] | None = None
    # Under `precision: int8`, once it is calibrated: the ONNX file that votes, and its hash.
    int8_sha256: str | None = None
    int8_model: bytes | None = field(default=None, compare=False, repr=False)

    # What workers are held to. These carry rounding, so they are compared and never hashed.
    behaviour: Behaviour | None = None
    fingerprint: Fingerprint | None = field(default=None, compare=False)
    arithmetic: Arithmetic | None = None  # for a reduced precision, once it is chosen

    @property
    def dim(self) -> int:
        """That of the noise: how many of an input's values are not fixed."""
        return self.measure.dimension(math.prod(self.shape))

    @property
    def std(self) -> float:
        return rounded_std(self.measure, self.dim)

    @property
    def scheme(self) -> Scheme:
        return self.sampling.scheme_for(self.measure, self.dim)

    @property
    def noise_name(self) -> str:
        return noise_name(self.measure, self.dim)

    @property
    def model_title(self) -> str:
        return model_title(self.name, self.model.seed)

    @property
    def title(self) -> str:
        return f"{self.model_title}, {self.noise_name}"

    @property
    def weights_sha256(self) -> str | None:
        return self.digests[0].weights or self.state

    @property
    def files(self) -> tuple[NamedFile, ...]:
        return tuple(file for digests in self.digests for file in digests.files)

    @property
    def is_opaque(self) -> bool:
        """Whether only building the model can tell which weights it has."""
        return any(network.weights is None for network in self.model.networks)

    @property
    def must_be_built(self) -> bool:
        """Whether the model could change while the files that are hashed stay the same."""
        kinds = {usercode.kind(network.build) for network in self.model.networks}
        return self.is_opaque or not kinds.isdisjoint({"file", "module"})

    @property
    def awaits_calibration(self) -> bool:
        return self.model.precision == "int8" and self.int8_model is None

    def with_int8(self, model: bytes) -> "Cell":
        return replace(self, int8_sha256=hashlib.sha256(model).hexdigest(), int8_model=model)

    @property
    def calibration_id(self) -> str:
        """Equal for cells that share one int8 model: `sampling` has no part in it."""
        return replace(self, int8_sha256=None, revision=0, sampling=_ANY_SAMPLING).id

    @cached_property
    def classifier_id(self) -> str:
        """Equal for cells that can share one loaded classifier. It is never stored."""
        # Two copies of one builder may each read the files that lie beside them.
        builders = [network.build for network in self.model.networks]
        return _digest(classifier=self._classifier, builders=builders)

    @cached_property
    def id(self) -> str:
        revision = {"revision": self.revision} if self.revision else {}
        # The numbers count, and not how the sweep spells them.
        units = {"units": self.measure.units} if self.measure.units else {}
        # Likewise the columns that `x` and `y` pick: they count by their names and digests.
        keys = DATASET_IDENTITY - {"x", "y"} if self.feature_names else DATASET_IDENTITY
        return _digest(
            **revision,
            **units,
            dataset=_fields(self.dataset, keys),
            classifier=self._classifier,
            measure=[self.measure.name, float(self.measure.scale), *self.measure.options.items()],
            sampling=[self.scheme.name, self.scheme.n, self.sampling.seed],
            n0=self.scheme.n0,
        )

    @property
    def _classifier(self) -> dict[str, Any]:
        networks = zip(self.model.networks, self.digests, strict=True)
        # A model may look its columns and classes up by name.
        names = {"feature_names": self.feature_names, "class_names": self.class_names}
        optional = names | {"int8": self.int8_sha256}
        return {key: value for key, value in optional.items() if value} | {
            "networks": [_network_identity(network, digests) for network, digests in networks],
            "model": _fields(self.model, MODEL_IDENTITY),
            "clamp": self.dataset.bounds if self.model.clamp else None,
            "shape": self.shape,
            "state": self.state,
        }


def rounded_std(measure: Measure, d: int) -> float:
    """To twelve digits, so that a `std` of 0.25 does not come back as 0.25000000000000006."""
    return float(f"{measure.std(d):.12g}")


def model_title(name: str, seed: int | None) -> str:
    return name if seed is None else f"{name} (seed {seed})"


def noise_name(measure: Measure, d: int) -> str:
    level = level_name(measure.name, measure.scale, rounded_std(measure, d), measure.options)
    return f"{measure.name} {level}"


def level_name(measure: str, scale: float, std: float | None, options: Mapping[str, Any]) -> str:
    """The noise level by its own parameter or by `std`, whichever is the rounder number."""
    std_is_rounder = std is not None and len(f"{std:.9g}") < len(f"{scale:.9g}")
    level = f"std={std:g}" if std_is_rounder else f"{MEASURES[measure].parameter}={scale:g}"
    return " ".join([level, *(f"{name}={value}" for name, value in options.items())])


def _network_identity(network: Network, digests: Digests) -> dict[str, Any]:
    return {
        "build": usercode.portable_name(network.build),
        "source": digests.source,
        "weights": digests.weights,
        **_fields(network, NETWORK_IDENTITY),
    }


def _fields(section: Section, names: set[str]) -> dict[str, Any]:
    # Leaving defaults out lets a later release add a key without orphaning stored votes.
    return section.model_dump(mode="json", include=names, exclude_defaults=True)


def _digest(**parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
