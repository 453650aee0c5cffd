"""A table's labels as class indices. Text is numbered by `class_map`, or else in sorted order."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.data.class_map import ClassMap
from raycert.data.examples import Labels
from raycert.data.table import Table
from raycert.errors import InputError

MAX_CLASSES = 1_000_000

# What programs write for a missing value. As a class, it would shift the others' numbers.
MISSING = {"nan", "na", "n/a", "null", "?", "-", "#n/a", "#value!", "#ref!", "#div/0!", "#name?"}
_TRUTHS = {"false": 0.0, "true": 1.0}


class Numbered(NamedTuple):
    labels: Labels
    class_names: tuple[str, ...]  # by index; empty if the labels were indices already


class _BadLabel(Exception):
    """Its arguments are the label and what is wrong with it."""


def numbered(table: Table, place: int, class_map: ClassMap | None) -> Numbered:
    (column,) = table.columns([place])
    try:
        texts = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    except pa.ArrowException:
        raise InputError(
            f"{table.column_name(place)} of {table.where} holds {column.type}: store one class "
            "index or name for each row"
        ) from None
    distinct = pc.unique(texts)  # in the order of their first rows
    found: list[str] = distinct.to_pylist()
    try:
        indices = _indices(found, class_map)
    except _BadLabel as bad:
        label, text = bad.args
        raise table.error_at(pc.index(texts, label).as_py(), place, text) from None
    labels = np.array(indices, np.int64)[pc.index_in(texts, distinct).to_numpy()]
    if not class_map and _number(found[0]) is not None:
        return Numbered(labels, ())
    names = (class_map.names if class_map else {}) | dict(zip(indices, found, strict=True))
    count = min(max(names) + 1, MAX_CLASSES)
    return Numbered(labels, tuple(names.get(index, "") for index in range(count)))


def _indices(found: list[str], class_map: ClassMap | None) -> list[int]:
    if "" in found:
        raise _BadLabel("", "the label is blank: fill it in, or remove the row")
    if class_map:
        return [_mapped(label, class_map) for label in found]
    words = [label for label in found if _number(label) is None]
    if not words:
        return [_class_index(label) for label in found]
    if missing := [word for word in words if word.lower() in MISSING]:
        raise _BadLabel(
            missing[0],
            f"'{missing[0]}' looks like a missing label: fill it in or, if it is a class, add "
            "'class_map'",
        )
    if len(words) < len(found):
        number = next(label for label in found if _number(label) is not None)
        raise _BadLabel(
            words[0] if 2 * len(words) <= len(found) else number,
            f"the labels mix numbers and words ('{number}' and '{words[0][:40]}'): correct them, "
            "or add 'class_map'",
        )
    _refuse_two_spellings(words)
    ranks = {word: rank for rank, word in enumerate(sorted(words))}
    return [ranks[word] for word in words]


def _mapped(label: str, class_map: ClassMap) -> int:
    try:
        return class_map.index(label)
    except InputError as error:
        raise _BadLabel(label, str(error)) from None


def _class_index(label: str) -> int:
    number = _number(label)
    if number is None or not number.is_integer() or not 0 <= number < 2**31:
        raise _BadLabel(
            label,
            f"the label {label[:40]} is no class index, which is a whole number from 0: correct "
            "it, or add 'class_map'",
        )
    return int(number)


def _refuse_two_spellings(words: list[str]) -> None:
    first_spellings: dict[str, str] = {}
    for word in words:
        # Single letters are spared, since 'a' and 'A' may well be two classes.
        first = first_spellings.setdefault(word.casefold() if len(word) > 1 else word, word)
        if first != word:
            raise _BadLabel(
                word,
                f"'{word}' is also spelled '{first}': spell each label in one way or, if these "
                "are two classes, add 'class_map'",
            )


def _number(label: str) -> float | None:
    if label.lower() in _TRUTHS:
        return _TRUTHS[label.lower()]
    if not label.lstrip("+-")[:1].isdecimal() or "_" in label:  # float() takes 'nan' and '1_0'
        return None
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return None
