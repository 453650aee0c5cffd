"""Which columns of a table are its features and its labels, and the examples that they make."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from raycert.data import columns
from raycert.data.arrays import Arrays
from raycert.data.class_map import read_class_map
from raycert.data.csv_header import Expected
from raycert.data.csv_table import read_csv_table
from raycert.data.examples import Examples, Shard, Storage
from raycert.data.shards import refuse_copied
from raycert.data.table import Table
from raycert.data.table_copies import refuse_repeated_block
from raycert.data.table_labels import numbered
from raycert.data.table_numbers import as_numbers
from raycert.data.table_remarks import remarks
from raycert.data.table_totals import refuse_sums
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.features import matching

_NO_FEATURE = "encode the column as numbers, or list the other features as 'x'"


def open_csv(spec: Dataset, location: str) -> Examples:
    table = read_csv_table(
        location, expected_header(spec, _listed_features(spec), is_optional=False)
    )
    if not any(table.names):
        raise InputError(
            f"{location} has no header: add a first row that names its columns or, if their names "
            "are numbers, set 'y'"
        )
    return table_examples(spec, table)


def table_examples(
    spec: Dataset, table: Table, shards: Sequence[Shard] = (), gaps: str | None = None
) -> Examples:
    spec.refuse_unless(("split", "x", "y", "class_map"), "a table")
    if not table.size:
        raise InputError(f"{table.where} holds no examples: check how it was made")
    label = _label_place(spec, table)
    features = _feature_places(spec, table, label)
    x = as_numbers(table, features, _NO_FEATURE)
    refuse_sums(table, x)
    y, class_names = numbered(table, label, read_class_map(spec.class_map))

    def row_hashes(rows: range) -> list[bytes]:
        return [hashlib.sha256(x[row].tobytes() + y[row].tobytes()).digest() for row in rows]

    outline = replace(table, read=lambda _: [])  # lets the table's text be freed

    def check() -> None:
        refuse_copied(shards, row_hashes)
        refuse_repeated_block(outline, x)

    names = [table.names[place] for place in features]
    storage = Storage(
        files=len(shards) or 1,
        labels=lambda rows: y[rows],
        check=check,
        shards=shards,
        gaps=gaps,
        class_names=class_names,
        feature_names=tuple(names),
        remarks=lambda: remarks(spec, outline, label, names, x),
    )
    numbers = spec.as_read(is_table=True).model_copy(update={"class_map": None})
    return Arrays(numbers, table.where, table.size, lambda rows: (x[rows], y[rows]), storage)


def expected_header(spec: Dataset, features: Sequence[str], *, is_optional: bool) -> Expected:
    if spec.y:
        return Expected([*features, spec.y], (), is_optional)
    return Expected(features, columns.LABELS, is_optional)


def label_names(spec: Dataset) -> Sequence[str]:
    return [spec.y] if spec.y else columns.LABELS


def _listed_features(spec: Dataset) -> Sequence[str]:
    return [spec.x] if isinstance(spec.x, str) else spec.x or ()


def _label_place(spec: Dataset, table: Table) -> int:
    if spec.y:
        return table.place_of(spec.y)
    listed = matching(table.names, _listed_features(spec))
    found = [name for name in matching(table.names, columns.LABELS) if name not in listed]
    if len(found) != 1:  # beside 'label', a column 'y' may be a coordinate
        choices = ", ".join(filter(None, found or table.names[:200]))
        raise InputError(
            f"{table.where} does not say which are the labels: set 'y' to one of {choices}"
        )
    return table.place_of(found[0])


def _feature_places(spec: Dataset, table: Table, label: int) -> list[int]:
    others = [name for place, name in enumerate(table.names) if place != label]
    names = _listed_features(spec) or others
    if not names:
        raise InputError(f"{table.where} has only its labels: add a column for each feature")
    if "" in names:
        raise InputError(
            f"{table.column_name(table.names.index(''))} of {table.where} has no name: name it, "
            "or list the features as 'x'"
        )
    places = table.places_of(names)
    if label in places:
        raise InputError(f"'x' lists '{table.names[label]}', which holds the labels: remove it")
    if len(set(places)) < len(places):
        raise InputError("'x' lists a column twice: keep it once")
    return places
