"""A cell's certificates as a log."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.analysis.results import Results
from raycert.logs.facts import Facts
from raycert.logs.tsv import log_lines
from raycert.store import schemas
from raycert.store.store import Store


def log_of(results: Results, found: CellResults | LogResults) -> str:
    """The text of one of the run's cells. The run must ask for one certificate in one norm."""
    done = set(found.done.tolist())
    return "".join(log_lines(_rows(results.store, found), _facts(results, found), done))


def _rows(store: Store, found: CellResults | LogResults) -> pa.Table:
    """A row for each planned example, under the cell's one certificate and norm.

    Scripts divide by the number of rows, so an example with no result is there as an abstention.
    """
    if isinstance(found, LogResults):
        return found.rows
    plan = store.plan(found.cell.plan).sort_by("example")
    (certificates,) = found.certificates()
    certificate_row = pc.index_in(plan["example"], certificates["example"].combine_chunks())
    plan_row = np.searchsorted(plan["example"].to_numpy(), found.votes["example"].to_numpy())
    seconds = np.bincount(plan_row, found.votes["seconds"].to_numpy(), len(plan))
    return schemas.from_columns(
        schemas.LOG,
        len(plan),
        example=plan["example"],
        label=plan["label"],
        prediction=certificates["prediction"].take(certificate_row),
        radius=certificates["radius"].take(certificate_row).fill_null(0.0),
        seconds=seconds.astype(float),
    )


def _facts(results: Results, found: CellResults | LogResults) -> Facts:
    if isinstance(found, LogResults):
        return found.cell.model_dump()
    (norm,) = found.certify.radii
    cell = found.cell.model_dump()
    return {
        **found.certify.model_dump(),
        **cell,
        "norm": norm,
        "open_ball": True,
        "lower_bounds": found.scheme.adaptive,
        "skewed": bool(found.cell.skew),
        "outdated": found.cell.cell_id in results.failed_cells or bool(results.pending),
    }
