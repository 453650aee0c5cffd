"""The stored tables. Columns are public: add to them, and never rename or remove one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

FORMAT = 2
FORMAT_KEY = b"raycert.format"

_TEXT, _INT, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, metadata={FORMAT_KEY: str(FORMAT)})


CELLS = _schema(
    cell_id=_TEXT,
    current=_FLAG,
    dataset=_TEXT,
    model=_TEXT,
    weights_sha256=_TEXT,
    measure=_TEXT,
    scale=_REAL,
    std=_REAL,
    dim=_INT,
    num_classes=_INT,
    scheme=_TEXT,
    n0=_INT,
    n=_INT,
    seed=_INT,
    precision=_TEXT,
    examples=_INT,
    clean_accuracy=_REAL,
    noisy_accuracy=_REAL,
    disagreement=_REAL,
    warnings=pa.list_(_TEXT),
    arithmetic=_TEXT,
    levels=_INT,
    units=_TEXT,
    feature_names=pa.list_(_TEXT),
    feature_units=pa.list_(_REAL),
    model_seed=_INT,
)

_VOTE = {
    "cell_id": _TEXT,
    "example": _INT,
    "stage": _INT,
    "label": _INT,
    "n": _INT,
    "classes": pa.list_(pa.int32()),
    "counts": pa.list_(_INT),
    "input_digest": _TEXT,
    "seconds": _REAL,
    "device": _TEXT,
}
VOTES = _schema(**_VOTE)
PARTS = _schema(**_VOTE, start=_INT)

_CELL = {"cell_id": _TEXT, "model": _TEXT, "measure": _TEXT, "scale": _REAL, "std": _REAL}
_QUESTION = {"scheme": _TEXT, "certificate": _TEXT, "norm": _TEXT, "alpha": _REAL, "bound": _TEXT}
_THREAT = {"levels": _INT, "within_bounds": _FLAG}

CERTIFICATES = _schema(
    **_CELL,
    example=_INT,
    label=_INT,
    prediction=_INT,
    correct=_FLAG,
    outcome=_TEXT,
    **_QUESTION,
    n=_INT,
    p_lower=_REAL,
    p_upper=_REAL,
    radius=_REAL,
    tight=_FLAG,
    **_THREAT,
    model_seed=_INT,
)

ACCURACY = _schema(
    **_CELL,
    **_QUESTION,
    radius=_REAL,
    examples=_INT,
    examples_done=_INT,
    certified=_INT,
    certified_accuracy=_REAL,
    ci_low=_REAL,
    ci_high=_REAL,
    lower_bound=_FLAG,
    algorithm1_estimate=_REAL,
    **_THREAT,
    units=_TEXT,
    model_seed=_INT,
)

FAILURES = _schema(cell_id=_TEXT, model=_TEXT, example=_INT, reason=_TEXT)
PLAN = _schema(example=_INT, label=_INT, input_digest=_TEXT)
LOG = _schema(example=_INT, label=_INT, prediction=_INT, radius=_REAL, seconds=_REAL)


class StageRow(NamedTuple):
    """A row of `votes`, or of the parts of a stage that is not finished."""

    cell_id: str
    example: int
    stage: int
    label: int
    n: int
    classes: list[int]
    counts: list[int]
    input_digest: str
    seconds: float
    device: str
    start: int = 0

    @property
    def by_class(self) -> Counter[int]:
        return Counter(dict(zip(self.classes, self.counts, strict=True)))


def summed(votes: Sequence[StageRow]) -> StageRow:
    """Several rows of one example as one, under the first one's key."""
    total = sum((vote.by_class for vote in votes), Counter[int]())
    classes = sorted(total)
    return votes[0]._replace(
        n=total.total(),
        classes=classes,
        counts=[total[name] for name in classes],
        seconds=sum(vote.seconds for vote in votes),
        device=" + ".join(sorted({vote.device for vote in votes})),
        start=0,
    )


class Failure(NamedTuple):
    cell_id: str
    model: str
    example: int | None  # None when the whole cell failed
    reason: str


def from_rows(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    """A table from tuples that begin with the schema's columns, in order."""
    if not rows:
        return schema.empty_table()
    return pa.table(dict(zip(schema.names, zip(*rows, strict=True), strict=False)), schema=schema)


def from_columns(schema: pa.Schema, rows: int, **columns: Any) -> pa.Table:
    """A table from arrays, and from single values that stand for a whole column."""

    def column(field: pa.Field) -> Any:
        value = columns[field.name]
        if value is None or isinstance(value, str | int | float):
            return pa.repeat(pa.scalar(value, field.type), rows)
        return value

    return pa.table([column(field) for field in schema], schema=schema)


def to_stage_rows(table: pa.Table) -> list[StageRow]:
    return [StageRow(*row) for row in zip(*table.to_pydict().values(), strict=True)]
