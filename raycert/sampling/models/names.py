"""Matching the features and classes that a model knows by name with those of the dataset."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from raycert.errors import InputError
from raycert.sampling.models.request import Classes, Request

MOST_CLASSES = 2**15


def columns_for(features: Sequence[str] | None, width: int | None, request: Request) -> list[int]:
    """Which of an input's values the model takes, in its order. It may know neither argument."""
    size = math.prod(request.shape)
    is_unnamed = not features or features[0] == "Column_0"  # LightGBM makes such names up
    if not features or is_unnamed or not request.feature_names:
        if width not in (None, size):
            raise InputError(
                f"{request.build} takes {width} features, but the examples have {size}: list the "
                "model's own, in its order, as the dataset's 'x'"
            )
        return list(range(size))
    # LightGBM also turns the spaces in a name into underscores.
    columns = {name.replace(" ", "_"): at for at, name in enumerate(request.feature_names)}
    columns |= {name: at for at, name in enumerate(request.feature_names)}
    if absent := [name for name in features if name not in columns]:
        raise InputError(
            f"{request.build} needs the features {_some(absent)}, but the dataset has "
            f"{_some(request.feature_names)}: add or rename its columns"
        )
    return [columns[name] for name in features]


def categories_are_coded(request: Request) -> str:
    return (
        f"{request.build} was fitted on pandas categories, and is given plain numbers: check that "
        "those columns hold the categories' codes, and are 'fixed'"
    )


def classes_of_estimator(classes: Sequence[Any], request: Request) -> Classes:
    """By the dataset's names if they are the same, or else as numbers, or else in their order."""
    names = _numbered(request.class_names)
    texts = [_as_text(value) for value in classes]
    matches = _matches([[text] for text in texts], names)
    unknown = [name for at, name in names.items() if at not in matches.values()]
    if matches and (not unknown or len(matches) == len(classes)):
        places = _places(matches, len(classes), names)
        unmatched = tuple((text, places[at]) for at, text in enumerate(texts) if at not in matches)
        return Classes(places, True, unmatched=unmatched)
    if all(map(_is_class_index, classes)):
        return Classes([int(value) for value in classes], False)
    if unknown:
        raise InputError(
            f"{request.build} has the classes {_some(texts)}, but the dataset has "
            f"{_some(unknown)}: give both the same names"
        )
    in_order = list(range(len(classes)))
    return Classes(in_order, False, unmatched=tuple(zip(texts, in_order, strict=True)))


def classes_of_hub(labels: Sequence[str], request: Request) -> Classes:
    """By name, if each of the dataset's is one class of the model. Or else in the model's order."""
    names = _numbered(request.class_names)
    # ImageNet's labels are lists of synonyms, such as "tench, Tinca tinca".
    matches = _matches([[label, *label.split(",")] for label in labels], names)
    are_matched = bool(names) and len(matches) == len(names)
    is_in_another_order = any(at != place for at, place in matches.items())
    if is_in_another_order and not are_matched:
        unknown = [name for at, name in names.items() if at not in matches.values()]
        raise InputError(
            f"{request.build} has some of the dataset's classes, in another order, but cannot "
            f"match {_some(unknown)}: use the model's names, or number them all in a 'class_map'"
        )
    places = _places(matches, len(labels), names) if are_matched else list(range(len(labels)))
    are_made_up = labels[0] == "LABEL_0"
    in_order = tuple(label for _, label in sorted(zip(places, labels, strict=True)))
    return Classes(places, are_matched, () if are_made_up else in_order)


def _numbered(names: Sequence[str] | None) -> dict[int, str]:
    return {at: name for at, name in enumerate(names or ()) if name}


def _matches(classes: Sequence[Sequence[str]], names: dict[int, str]) -> dict[int, int]:
    """For a class of the model, the dataset's class that has one of its names and no other's."""
    exact: dict[str, set[int]] = {}
    loose: dict[str, set[int]] = {}
    for at, synonyms in enumerate(classes):
        exact.setdefault(synonyms[0], set()).add(at)
        for synonym in synonyms:
            loose.setdefault(_loosely(synonym), set()).add(at)
    found = {}
    for place, name in names.items():
        candidates = exact.get(name) or loose.get(_loosely(name), set())
        if len(candidates) == 1:
            found[min(candidates)] = place
    return found


def _places(matches: dict[int, int], classes: int, names: dict[int, str]) -> list[int]:
    """The classes that the dataset lacks take the numbers that it leaves free."""
    free = (place for place in count() if place not in names)
    return [matches[at] if at in matches else next(free) for at in range(classes)]


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _as_text(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value)


def _is_class_index(value: Any) -> bool:
    if isinstance(value, str) and value.isdecimal():  # as `fetch_openml` gives them
        value = int(value)
    return isinstance(value, int | float) and 0 <= value < MOST_CLASSES and value == int(value)


def _some(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:8]) + (f" and {len(quoted) - 8} more" if len(quoted) > 8 else "")
