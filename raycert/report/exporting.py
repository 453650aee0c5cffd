"""A cell's certificates as the rows of a log."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.store import schemas
from raycert.store.manifest import CellRecord, LogRecord
from raycert.store.store import Store


def log_rows(store: Store, found: CellResults | LogResults) -> pa.Table:
    """A row for each planned example, under the cell's one certificate and norm.

    Scripts divide by the number of rows, so an example with no result is there as an abstention.
    """
    if isinstance(found, LogResults):
        return found.rows
    plan = store.plan(found.cell.plan).sort_by("example")
    (certificates,) = found.certificates()
    place = pc.index_in(plan["example"], certificates["example"].combine_chunks())
    owner = np.searchsorted(plan["example"].to_numpy(), found.votes["example"].to_numpy())
    return schemas.from_columns(
        schemas.LOG,
        len(plan),
        example=plan["example"],
        label=plan["label"],
        prediction=certificates["prediction"].take(place),
        radius=certificates["radius"].take(place).fill_null(0.0),
        seconds=np.bincount(owner, found.votes["seconds"].to_numpy(), len(plan)).astype(float),
    )


def file_names(cells: list[CellRecord | LogRecord], norm: str) -> list[str]:
    """A safe name for each cell, from which `import` reads the model and sigma back."""
    # A log does not record its norm, and readers assume l2.
    stems = [_stem(cell) if norm == "l2" else f"{norm}_{_stem(cell)}" for cell in cells]
    folded = [stem.lower() for stem in stems]
    return [
        f"{cell.cell_id}_{stem}.tsv" if folded.count(stem.lower()) > 1 else f"{stem}.tsv"
        for cell, stem in zip(cells, stems, strict=True)
    ]


def _stem(cell: CellRecord | LogRecord) -> str:
    model = re.sub(r"[^A-Za-z0-9.-]+", "_", cell.model)[:100].strip("_.-") or "model"
    if cell.scale is None:
        return model
    return f"{model}_{'sigma' if cell.measure == 'gaussian' else cell.measure}_{cell.scale:g}"
