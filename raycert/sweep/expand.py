"""From a sweep to its cells."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from raycert import locations, usercode
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sweep.cells import Cell, Digests, rounded_std
from raycert.sweep.fields import PLACEHOLDER, missing
from raycert.sweep.model import Model, Network
from raycert.sweep.problems import Key, Problem
from raycert.sweep.sweep import Sweep, mistake, mistakes

_TWIN = (
    "is the same classifier as '{}' by its files, under the same noise: remove one, or give "
    "what sets them apart as 'args' or 'weights'"
)


class Variant(NamedTuple):
    """A model under one measure, with its placeholders filled in."""

    name: str
    model: Model
    measure: Measure


def variants(sweep: Sweep, d: int) -> Iterator[Variant]:
    for name, model in sweep.models.items():
        measures = [measure for entry in sweep.noise_of(model) for measure in entry.measures(d)]
        for measure in dict.fromkeys(measures):
            std = rounded_std(measure, d)
            values = {"measure": measure.name, "scale": measure.scale, "std": std}
            try:
                denoiser = model.denoiser and _filled(model.denoiser, values)
                filled = _filled(model, values, denoiser=denoiser, noise=None)
            except ValueError as error:
                text = f"a placeholder has a bad format ({error}): write it like {{std:.2f}}"
                raise mistake(sweep, ("models", name), text) from None
            yield Variant(name, filled, measure)


def cells(sweep: Sweep, shape: tuple[int, ...]) -> list[Cell]:
    """The sweep's cells, for inputs of `shape`. Reads each file that their identity rests on."""
    problems: list[Problem] = []
    weights_digest, source_digest = cache(_weights_digest), cache(usercode.source_digest)

    def attempt(digest: Callable[[str], str | None], of: str | None, key: Key) -> str | None:
        try:
            return None if of is None else digest(of)
        except (InputError, OSError) as error:
            problems.append(Problem(key, str(error)))
            return None

    found = []
    for name, model, measure in variants(sweep, math.prod(shape)):
        keys = ("models", name), ("models", name, "denoiser")
        digests = tuple(
            Digests(
                source=attempt(source_digest, network.build, (*key, "build")),
                weights=attempt(weights_digest, network.weights, (*key, "weights")),
            )
            for network, key in zip(model.networks, keys, strict=False)
        )
        found.append(Cell(name, sweep.dataset, shape, model, digests, measure, sweep.sampling))
    if problems:
        raise mistakes(sweep, problems)
    # Until they are built, equal builders in two folders may still turn out to differ.
    refuse_twins(sweep, [(cell.id + cell.classifier_id * cell.is_opaque, cell) for cell in found])
    return found


def refuse_twins(sweep: Sweep, keyed: list[tuple[str, Cell]]) -> None:
    names: dict[str, str] = {}
    if problems := [
        Problem(("models", cell.name), _TWIN.format(first))
        for key, cell in keyed
        if (first := names.setdefault(key, cell.name)) != cell.name
    ]:
        raise mistakes(sweep, problems)


def _weights_digest(location: str) -> str:
    if not locations.exists(location):
        raise InputError(missing(location, "weights"))
    return locations.sha256(location)


def _filled(network: Any, values: dict[str, Any], **changes: Network | None) -> Any:
    weights = network.weights and _fill_text(network.weights, values)
    args = _fill(network.args, values)
    return network.model_copy(update={"weights": weights, "args": args, **changes})


def _fill(value: Any, values: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _fill(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, values) for item in value]
    if not isinstance(value, str):
        return value
    alone = PLACEHOLDER.fullmatch(value)
    # "{std}" alone tells a builder the noise level, as a number.
    return values[alone[1]] if alone and not alone[2] else _fill_text(value, values)


def _fill_text(text: str, values: dict[str, Any]) -> str:
    def filled(match: re.Match[str]) -> str:
        return format(values[match[1]], match[2] or "")

    return PLACEHOLDER.sub(filled, text)
