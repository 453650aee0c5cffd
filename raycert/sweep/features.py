"""From a dataset's `units` and `fixed` to one unit for each feature. A fixed feature's is 0."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raycert.errors import InputError
from raycert.sweep.dataset import STD, UNIT_RANGE, Dataset
from raycert.sweep.fields import as_list, suggest

FIXED = 0.0

Units = tuple[float, ...]


@dataclass(frozen=True)
class Features:
    """What only the data can tell about its vectors."""

    names: tuple[str, ...] | None = None  # this and the next: see `Cell`
    class_names: tuple[str, ...] | None = None
    deviations: tuple[float, ...] | None = None  # measured only for `units: std`


def units_of(spec: Dataset, shape: tuple[int, ...], features: Features) -> Units | None:
    """None if every value is free, and has the unit 1."""
    if spec.units is None and not spec.fixed:
        return None
    if len(shape) != 1:
        raise InputError(
            f"'units' and 'fixed' are for vectors, but these inputs have shape {shape}: remove "
            "them, or store each input as a vector"
        )
    (size,) = shape
    units = _stated_units(spec, size, features)
    fixed = fixed_places(spec, size, features.names)
    if len(fixed) == size:
        raise InputError("'fixed' names every feature, so there is no attack: leave one free")
    for at, unit in enumerate(units):
        if at not in fixed and not UNIT_RANGE[0] <= unit <= UNIT_RANGE[1]:
            raise InputError(
                f"{feature_name(at, features.names)} has a deviation of {unit:g}, which "
                "'units: std' cannot take as its unit: add it to 'fixed', or write the units out"
            )
    resolved = tuple(FIXED if at in fixed else unit for at, unit in enumerate(units))
    return None if set(resolved) == {1} else resolved


def fixed_places(spec: Dataset, size: int, names: Sequence[str] | None) -> set[int]:
    return {_place(name, "fixed", size, names) for name in spec.fixed}


def feature_name(at: int, names: Sequence[str] | None) -> str:
    return names[at] if names else f"x[{at}]"


def matching(names: Iterable[str], wanted: Iterable[str | tuple[str, ...]]) -> list[str]:
    """Those of `names` that are wanted, whatever their letter case and spacing."""
    simplified = {_simplified(name) for each in wanted for name in as_list(each)}
    return [name for name in names if _simplified(name) in simplified]


def places_of(wanted: str, names: Sequence[str]) -> list[int]:
    """Where a name stands as it is spelled or, if nowhere, in another case or spacing."""
    alike = {wanted} if wanted in names else set(matching(names, [wanted]))
    return [at for at, name in enumerate(names) if name in alike]


def _stated_units(spec: Dataset, size: int, features: Features) -> Units:
    stated = spec.units
    if stated == STD:
        assert features.deviations is not None
        return features.deviations
    if isinstance(stated, dict):
        by_place = {_place(name, "units", size, features.names): stated[name] for name in stated}
        if len(by_place) < len(stated):
            raise InputError("'units' names one feature in two ways: keep one of them")
        return tuple(by_place.get(at, 1.0) for at in range(size))
    if not isinstance(stated, tuple):
        return (float(stated or 1),) * size
    if len(stated) != size:
        raise InputError(
            f"'units' lists {len(stated)} numbers, but there are {size} features: give one for "
            "each, the fixed ones included"
        )
    return stated


def _place(wanted: str, key: str, size: int, names: Sequence[str] | None) -> int:
    found = places_of(wanted, names or ())
    if len(found) == 1:
        return found[0]
    # Beside columns that are called by numbers, an index could be taken for a name.
    takes_indices = not any(name.isdecimal() for name in names or ())
    if takes_indices and re.fullmatch(r"[0-9]{1,9}", wanted) and int(wanted) < size:
        return int(wanted)
    remedy = suggest(wanted, names[:200]) if names else f"use an index from 0 to {size - 1}"
    raise InputError(f"'{key}' names '{wanted}', which is not one of the features: {remedy}")


def _simplified(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()
