"""From a sweep to its cells."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from raycert import locations, usercode
from raycert.errors import InputError
from raycert.maths.measures import ADDITIVE_MEASURES, Measure, Split
from raycert.sweep import named_files
from raycert.sweep.cells import Cell, Digests, rounded_std
from raycert.sweep.dataset import NO_BOUNDS
from raycert.sweep.features import FIXED, Features, Units, units_of
from raycert.sweep.fields import PLACEHOLDER, missing
from raycert.sweep.model import Model, Network
from raycert.sweep.problems import Key, Problem
from raycert.sweep.sweep import Sweep, lines_of, mistake, mistakes

_TWIN = (
    "is the same classifier as '{}' by its files, under the same noise: remove one, or give "
    "what sets them apart as 'args' or 'weights'"
)
_TWIN_SEEDS = "{} and {} have the same weights, which would hide their deviation: train each anew"


class Variant(NamedTuple):
    """A model with one seed under one measure, with its placeholders filled in."""

    name: str
    model: Model
    measure: Measure


def variants(sweep: Sweep, d: int) -> Iterator[Variant]:
    """For noise in `d` dimensions, and as yet without the dataset's units."""
    for name, model in sweep.models.items():
        measures = [measure for entry in sweep.noise_of(model) for measure in entry.measures(d)]
        for measure, seed in product(dict.fromkeys(measures), model.seeds or [None]):
            std = rounded_std(measure, d)
            values = {"measure": measure.name, "scale": measure.scale, "std": std, "seed": seed}
            seeds = None if seed is None else (seed,)
            try:
                denoiser = model.denoiser and _filled(model.denoiser, values)
                filled = _filled(model, values, denoiser=denoiser, noise=None, seeds=seeds)
            except ValueError as error:
                text = f"a placeholder has a bad format ({error}): write it like {{std:.2f}}"
                raise mistake(sweep, ("models", name), text) from None
            yield Variant(name, filled, measure)


def variants_for(sweep: Sweep, shape: tuple[int, ...], features: Features) -> list[Variant]:
    """For these inputs, with their units. Refuses what the sweep asks and they do not allow."""
    try:
        units = units_of(sweep.dataset, shape, features)
    except InputError as error:
        raise mistake(sweep, ("dataset",), str(error)) from None
    found = list(variants(sweep, math.prod(shape) - (units or ()).count(FIXED)))
    bounds = sweep.dataset.as_read(is_table=bool(features.names)).bounds
    if problems := [
        *_conflicts_with_units(found, units),
        *_conflicts_with_bounds(sweep, found, bounds),
    ]:
        raise mistakes(sweep, problems[:1])
    return [each._replace(measure=replace(each.measure, units=units)) for each in found]


def _conflicts_with_units(found: list[Variant], units: Units | None) -> Iterator[Problem]:
    is_stretched = not set(units or ()) <= {FIXED, 1}
    measures = [each.measure for each in found]
    if is_stretched and any(m.levels or m.name not in ADDITIVE_MEASURES for m in measures):
        yield Problem(
            ("dataset", "units"),
            "noise with 'levels' and split noise need one grid for all features: remove 'units' "
            "and rescale the data, or use other noise",
        )


def _conflicts_with_bounds(
    sweep: Sweep, found: list[Variant], bounds: tuple[float, float]
) -> Iterator[Problem]:
    if bounds != (0, 1) and any(isinstance(each.measure, Split) for each in found):
        remedy = "add 'bounds: [0, 1]'" if bounds == NO_BOUNDS else "rescale the data"
        text = f"split noise needs [0, 1]: {remedy}, or use another measure"
        yield Problem(("dataset", "bounds"), text)
    if bounds == NO_BOUNDS:
        keys: list[Key] = [("models", each.name, "clamp") for each in found if each.model.clamp]
        keys += [("certify", "within_bounds")] * sweep.certify.within_bounds
        for key in keys:
            yield Problem(key, "the dataset has no bounds: give it 'bounds', or remove this key")


def cells(
    sweep: Sweep,
    shape: tuple[int, ...],
    is_wanted: Callable[[Variant], bool] = lambda _: True,
    *,
    features: Features = Features(),  # noqa: B008 (it is frozen)
) -> list[Cell]:
    """The sweep's cells, for inputs of `shape`. Reads each file that their identity rests on."""
    hasher = _Hasher(sweep.output)
    dataset = sweep.dataset.as_read(is_table=bool(features.names))
    found = []
    for name, model, measure in filter(is_wanted, variants_for(sweep, shape, features)):
        digests = tuple(
            hasher.digests(network, key) for key, network in keyed_networks(name, model)
        )
        cell = Cell(name, dataset, shape, model, digests, measure, sweep.sampling)
        found.append(replace(cell, feature_names=features.names, class_names=features.class_names))
    if hasher.problems:
        raise mistakes(sweep, hasher.problems)
    # Until they are built, equal builders in two folders may still turn out to differ.
    refuse_twins(sweep, found, lambda cell: (cell.id, cell.is_opaque and cell.classifier_id))
    return found


def local_files(sweep: Sweep, found: list[Cell]) -> dict[str, str]:
    """The hash of the sweep's file, and of each local file that its models are made of."""
    hashes = {file.location: file.sha256 for cell in found for file in cell.files}
    builds = set()
    for cell in found:
        for network, digests in zip(cell.model.networks, cell.digests, strict=True):
            if network.weights and digests.weights:
                hashes[network.weights] = digests.weights
            if usercode.kind(network.build) in ("file", "exported"):
                builds.add(network.build)
    texts = [path for build in builds for path in usercode.source_files(build)]
    texts += [Path(file) for file in [lines_of(sweep).file] if file]
    hashes |= {
        str(path.absolute()): locations.sha256(str(path)) for path in texts if path.is_file()
    }
    return {location: hashes[location] for location in hashes if Path(location).is_absolute()}


def keyed_networks(name: str, model: Model) -> list[tuple[Key, Network]]:
    """The classifier and its denoiser, each with its place in the sweep."""
    keys = ("models", name), ("models", name, "denoiser")
    return list(zip(keys, model.networks, strict=False))


def refuse_twins(sweep: Sweep, found: list[Cell], identity: Callable[[Cell], object]) -> None:
    firsts: dict[object, Cell] = {}
    problems = []
    for cell in found:
        first = firsts.setdefault(identity(cell), cell)
        if first.name != cell.name:
            problems.append(Problem(("models", cell.name), _TWIN.format(first.model_title)))
        elif first.model.seed != cell.model.seed:
            text = _TWIN_SEEDS.format(first.model.seed, cell.model.seed)
            problems.append(Problem(("models", cell.name, "seeds"), text))
    if problems:
        raise mistakes(sweep, problems)


class _Hasher:
    """Hashes each file once, and collects the mistakes so that they are told together."""

    def __init__(self, output: str) -> None:
        self._output = Path(output)
        self.problems: list[Problem] = []
        self._source = cache(usercode.source_digest)
        self._weights = cache(_weights_digest)
        self._named = cache(named_files.hashed)

    def digests(self, network: Network, key: Key) -> Digests:
        source = weights = None
        files = []
        with self._blaming((*key, "weights")):
            if network.weights:
                weights = self._weights(network.weights, isinstance(network, Model))
        with self._blaming((*key, "build")):
            source = self._source(network.build)
            for location in named_files.locations_of(network):
                with self._blaming((*key, "files" if location in network.files else "args")):
                    if self._output.is_relative_to(location):
                        raise InputError(f"{location} holds the run: name the model's files alone")
                    files.append(self._named(location))
        return Digests(source, weights, tuple(files))

    @contextmanager
    def _blaming(self, key: Key) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.problems.append(Problem(key, str(error)))


def _weights_digest(location: str, can_be_trained: bool) -> str:
    if not locations.exists(location):
        raise InputError(missing(location, "weights" if can_be_trained else None))
    return locations.sha256(location)


def _filled(network: Any, values: dict[str, Any], **changes: Any) -> Any:
    weights = network.weights and _fill_text(network.weights, values)
    files = tuple(_fill_text(location, values) for location in network.files)
    args = _fill(network.args, values)
    return network.model_copy(update={"weights": weights, "files": files, "args": args, **changes})


def _fill(value: Any, values: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _fill(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, values) for item in value]
    if not isinstance(value, str):
        return value
    alone = PLACEHOLDER.fullmatch(value)
    # "{std}" alone tells a builder the noise level, as a number.
    if alone and not alone[2] and values[alone[1]] is not None:
        return values[alone[1]]
    return _fill_text(value, values)


def _fill_text(text: str, values: dict[str, Any]) -> str:
    def filled(match: re.Match[str]) -> str:
        value = values[match[1]]  # None for the seed of a model without `seeds`
        return match[0] if value is None else format(value, match[2] or "")

    return PLACEHOLDER.sub(filled, text)
