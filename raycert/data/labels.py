"""From labels as they are stored to the model's class indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycert.data.class_map import ClassMap
from raycert.data.examples import Indices, Labels
from raycert.errors import InputError

_MAX_LABEL = 2**31 - 1


def as_labels(raw: NDArray[Any], indices: Indices, names: ClassMap | None, where: str) -> Labels:
    """One class index for each of the examples at `indices`."""
    if raw.size != len(indices):
        raise InputError(
            f"each label of {where} has shape {raw.shape[1:]}: store one class index for each "
            "example (of one-hot labels, their argmax)"
        )
    raw = raw.reshape(-1)
    if names:
        distinct, inverse = np.unique(raw.astype(str), return_inverse=True)
        return np.array([names.index(name) for name in distinct.tolist()], np.int64)[inverse]
    try:
        numbers = raw.astype(np.float64)
    except (TypeError, ValueError):
        word = next(filter(_is_word, raw.tolist()), raw[0])
        raise InputError(
            f"{where} has the label '{word}', which is no number: add 'class_map', a file that "
            "gives each name its class index"
        ) from None
    good = (numbers >= 0) & (numbers <= _MAX_LABEL) & (numbers == np.floor(numbers))
    if not good.all():
        at = good.argmin()
        raise InputError(
            f"example {indices[at]} of {where} has the label {numbers[at]:g}: labels must be "
            "class indices, which are whole numbers from 0. Correct it, or add 'class_map'"
        )
    return numbers.astype(np.int64)


def _is_word(label: Any) -> bool:
    return not str(label).strip().replace(".", "", 1).isdecimal()
