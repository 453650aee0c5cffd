"""Holding what a run has on record to what its sweep and its votes give."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import CellResults
from raycert.analysis.votes import counts_of
from raycert.driver.planning import facts_of
from raycert.errors import RaycertError
from raycert.store import schemas
from raycert.store.store import Store
from raycert.sweep.cells import Cell

# What the bounds and the radii are computed from.
_FACTS = ("measure", "scale", "options", "dim", "scheme", "n0", "n", "seed", "examples")
_MODEL_FACTS = ("precision", "weights_sha256", "feature_names", "feature_units")
_QUESTION = ["certificate", "norm", "alpha", "bound"]
_TOLERANCE = 1e-9  # relative: SciPy's last digits differ between versions


def misrecorded(found: CellResults, cell: Cell, plan: pa.Table) -> Iterator[str]:
    """Facts of the cell and of its rows of votes that are not the sweep's and the dataset's."""
    true = facts_of(cell) | {"examples": len(plan)}
    for name in _FACTS + _MODEL_FACTS:
        if (recorded := getattr(found.cell, name)) != true[name]:
            yield f"its {name} is on record as {recorded}, and is {true[name]}"
    rows = counts_of(found.votes)
    labels = plan["label"].to_numpy()[np.searchsorted(plan["example"].to_numpy(), rows.example)]
    faults = {
        "its label is not the dataset's": rows.label != labels,
        "its votes do not add up to its draws": rows.totals() != rows.n,
    }
    for fault, is_faulty in faults.items():
        for row in np.flatnonzero(is_faulty):
            yield f"example {rows.example[row]}, stage {rows.stage[row]}: {fault}"


def misderived(store: Store, found: CellResults, may_lag: bool) -> Iterator[str]:
    """Entries of the stored `certificates` and `accuracy` that the votes do not give.

    With `may_lag`, an entry may claim less than the votes give, but never more.
    """
    cell_id = found.cell.cell_id
    stored = _stored(store, f"certificates/{cell_id}.raycert.parquet", cell_id)
    derived = pa.concat_tables(found.certificates())
    claims = ["radius", "p_lower"], ["prediction", "label", "correct"]
    for row, name in _differences(stored, derived, "example", *claims, may_lag):
        yield f"example {row['example']}, {row['certificate']} in {row['norm']}: {_told(row, name)}"

    stored = _stored(store, "accuracy/accuracy.parquet", cell_id)
    derived = pa.concat_tables(found.accuracy())
    claims = ["certified", "certified_accuracy", "ci_low"], ["examples"]
    for row, name in _differences(stored, derived, "radius", *claims, may_lag):
        yield f"{row['certificate']} at {row['norm']} radius {row['radius']:g}: {_told(row, name)}"


def _stored(store: Store, name: str, cell_id: str) -> pa.Table:
    try:
        table = store.read_as_stored(name)
    except (OSError, RaycertError) as error:
        raise RaycertError(
            f"{store.location}/{name} is missing or damaged: 'raycert certify' writes it again"
        ) from error
    return table.filter(pc.field("cell_id") == cell_id)


def _differences(
    stored: pa.Table,
    derived: pa.Table,
    key: str,
    amounts: list[str],
    facts: list[str],
    may_lag: bool,
) -> Iterator[tuple[dict[str, Any], str]]:
    """Each differing row, with its derived values beside the stored ones, and the column."""
    keys = [key, *_QUESTION]
    facts = [*facts, *{"levels", "within_bounds"}.intersection(stored.column_names)]
    columns = [*keys, *amounts, *facts]
    # An earlier release's radii may have been smaller.
    may_claim_less = may_lag or stored.schema.metadata[schemas.FORMAT_KEY] == b"1"
    both = (
        stored.select(columns)
        .join(
            derived.select(columns),
            keys,
            join_type="left outer" if may_claim_less else "full outer",
            right_suffix=" derived",
        )
        .sort_by(key)
    )

    def values(name: str) -> Any:
        return both[name].cast(pa.float64()).fill_null(-1).to_numpy()

    seen = np.zeros(len(both), bool)
    for name in (*amounts, *facts):
        claimed, true = values(name), values(f"{name} derived")
        differs = ~np.isclose(claimed, true, rtol=_TOLERANCE, atol=0)
        if may_claim_less and name in amounts:
            differs &= ~(claimed < true)
        for row in both.filter(differs & ~seen).to_pylist():
            yield row, name
        seen |= differs


def _told(row: dict[str, Any], name: str) -> str:
    return f"the stored {name} is {row[name]}, and the votes give {row[f'{name} derived']}"
