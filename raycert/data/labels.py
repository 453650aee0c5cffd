"""From labels as they are stored to the model's class indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycert.data.class_map import ClassMap
from raycert.data.examples import NO_LABEL, Indices, Labels
from raycert.errors import InputError
from raycert.sweep.spellings import Ambiguous, WholeNumbers

_MAX_LABEL = 2**31 - 1


def as_labels(raw: NDArray[Any], rows: Indices, class_map: ClassMap | None, where: str) -> Labels:
    """One class index for each of the examples at `rows`."""
    if raw.size != len(rows):
        raise InputError(
            f"each label of {where} has shape {raw.shape[1:]}: store one class index for each "
            "example (of one-hot labels, their argmax)"
        )
    raw = raw.reshape(-1)
    if class_map:
        distinct, inverse = np.unique(raw.astype(str), return_inverse=True)
        return np.array([class_map.index(name) for name in distinct.tolist()], np.int64)[inverse]
    try:
        numbers = raw.astype(np.float64)
    except (TypeError, ValueError):
        word = next(filter(_is_word, raw.tolist()), raw[0])
        raise InputError(
            f"{where} has the label '{word}', which is no number: add 'class_map', a file that "
            "gives each name its class index"
        ) from None
    good = _is_class_index(numbers)
    if not good.all():
        at = good.argmin()
        raise InputError(
            f"example {rows[at]} of {where} has the label {numbers[at]:g}: labels must be "
            "class indices, which are whole numbers from 0. Correct it, or add 'class_map'"
        )
    return numbers.astype(np.int64)


def typed_labels(cells: list[tuple[int, str]], class_map: ClassMap | None, table: str) -> Labels:
    """The class indices in a column of a CSV file, whose cells come with their lines' numbers."""
    numbers = WholeNumbers(text for _, text in cells)
    indices: dict[str, int] = {}
    for line, text in cells:
        if text in indices:
            continue
        try:
            index = class_map.index(text) if class_map else numbers.read(text)
        except Ambiguous as error:
            raise InputError(f"{table}, line {line}: {error}") from None
        if index is None or not 0 <= index <= _MAX_LABEL:
            raise InputError(
                f"{table}, line {line}: the label '{text}' is no whole number from 0: correct it, "
                "or add 'class_map', a file that gives each name its class index"
            )
        indices[text] = index
    return np.array([indices[text] for _, text in cells], np.int64)


def usable_labels(raw: NDArray[Any], class_map: ClassMap | None) -> Labels:
    """What `as_labels` gives, but with NO_LABEL for each label that it would refuse."""
    if raw.dtype.kind in "buif" and not class_map:
        numbers = raw.astype(np.float64).reshape(-1)
        return np.where(_is_class_index(numbers), numbers, NO_LABEL).astype(np.int64)
    distinct, inverse = np.unique(raw.astype(str).reshape(-1), return_inverse=True)
    if class_map:
        found = [class_map.index(x) if class_map.has(x) else NO_LABEL for x in distinct.tolist()]
        return np.array(found, np.int64)[inverse]
    return usable_labels(np.array([_number(text) for text in distinct.tolist()]), None)[inverse]


def _number(label: Any) -> float:
    try:
        return float(label)
    except ValueError:
        return NO_LABEL


def _is_class_index(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    is_whole: NDArray[np.bool_] = numbers == np.floor(numbers)
    return is_whole & (numbers >= 0) & (numbers <= _MAX_LABEL)


def _is_word(label: Any) -> bool:
    return not str(label).strip().replace(".", "", 1).isdecimal()
