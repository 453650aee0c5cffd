"""A cell's certificates as a log."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import CellResults
from raycert.analysis.imported import LogResults
from raycert.analysis.results import Results
from raycert.analysis.source import Source
from raycert.logs.facts import Facts
from raycert.logs.tsv import log_lines
from raycert.store import schemas


def log_of(results: Results, found: Source) -> str:
    """The text of one of the run's cells. The run must ask for one certificate in one norm."""
    done = set(found.done.tolist())
    return "".join(log_lines(_rows(found), _facts(results, found), done))


def _rows(found: Source) -> pa.Table:
    """A row for each planned example, under the cell's one certificate and norm.

    Scripts divide by the number of rows, so an example with no result is there as an abstention.
    """
    if isinstance(found, LogResults):
        return found.rows
    assert isinstance(found, CellResults)
    plan = found.plan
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


def _facts(results: Results, found: Source) -> Facts:
    if isinstance(found, LogResults):
        return found.cell.model_dump() | found.cell.options | {"exact": found.cell.alpha == 0}
    assert isinstance(found, CellResults)
    (norm,) = found.certify.radii
    cell = found.cell.model_dump()
    return {
        **found.certify.model_dump(),
        **cell,
        **found.cell.options,
        "alpha": None if found.scheme.is_certain else found.certify.alpha,
        "exact": found.scheme.is_certain,
        "copies": bool(found.cell.copies),
        "norm": norm,
        "units": found.cell.units,
        "open_ball": True,
        "lower_bounds": found.scheme.stops_early,
        "skewed": bool(found.cell.skew),
        "outdated": found.cell.cell_id in results.failed_cells
        or bool(results.pending)
        or results.has_unchecked_votes,
    }
