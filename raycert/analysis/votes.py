"""Which stored votes count: one row per key, drawn for the example as it is planned today."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.schemes import Counts

KEY = ["cell_id", "example", "stage", "input_digest"]


def once_each(votes: pa.Table) -> pa.Table:
    """The oldest row of each key, sorted by key. Adding a repeat would overstate confidence."""
    order = pc.sort_indices(votes, [(column, "ascending") for column in KEY])  # a stable sort
    first = np.arange(len(order)) == 0
    for name in KEY:
        column = votes[name].take(order)
        first[1:] |= pc.not_equal(column[1:], column[:-1]).to_numpy()
    # A column at a time, each let go once it is copied: the whole table would be held three times.
    kept, schema, columns, taken = order.filter(first), votes.schema, votes.columns, []
    del votes, column
    while columns:
        pa.default_memory_pool().release_unused()
        taken.append(columns.pop(0).take(kept))
    return pa.Table.from_arrays(taken, schema=schema)


def by_cell(votes: pa.Table) -> Callable[[str], pa.Table]:
    """A look-up of each cell's rows in the result of `once_each`."""
    slices, start = {}, 0
    for cell in pc.value_counts(votes["cell_id"]).to_pylist():
        slices[cell["values"]] = votes.slice(start, cell["counts"])
        start += cell["counts"]
    return lambda cell_id: slices.get(cell_id, votes.slice(0, 0))


def planned(votes: pa.Table, plan: pa.Table) -> pa.Table:
    """One cell's rows, without those of other examples or of data that has since changed."""
    place = pc.index_in(votes["example"], plan["example"].combine_chunks())
    keep = pc.equal(votes["input_digest"], plan["input_digest"].take(place)).fill_null(False)
    return votes if pc.all(keep).as_py() else votes.filter(keep)  # a filter copies


def counts_of(votes: pa.Table) -> Counts:
    example, stage, label, n = (votes[c].to_numpy() for c in ("example", "stage", "label", "n"))
    lengths = pc.list_value_length(votes["counts"]).to_numpy()
    classes, counts = (pc.list_flatten(votes[c]).to_numpy() for c in ("classes", "counts"))
    return Counts(example, stage, label, n, np.arange(len(votes)).repeat(lengths), classes, counts)
