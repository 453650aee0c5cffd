"""Which stored votes count: one row per key, drawn for the example as it is planned today."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.schemes import Counts

KEY = ["cell_id", "example", "stage", "input_digest"]


def once_each(votes: pa.Table) -> pa.Table:
    """The oldest row of each key, sorted by key. Adding a repeat would overstate confidence."""
    # The sort is stable. Where all rows are of one cell, comparing their ids would be most of it.
    key = KEY if len(votes["cell_id"].unique()) > 1 else KEY[1:]
    order = pc.sort_indices(votes, [(column, "ascending") for column in key])
    first = np.arange(len(order)) == 0
    for name in key:
        column = votes[name].take(order)
        first[1:] |= pc.not_equal(column[1:], column[:-1]).to_numpy()
    return votes.take(order.filter(first))


def planned(votes: pa.Table, plan: pa.Table) -> pa.Table:
    """One cell's rows, without those of other examples or of data that has since changed."""
    if not len(votes):
        return votes
    bounds = pc.min_max(votes["example"]).as_py()
    first, end = plan["example"].to_numpy().searchsorted([bounds["min"], bounds["max"] + 1])
    nearby = plan[first:end]
    place = pc.index_in(votes["example"], nearby["example"].combine_chunks())
    keep = pc.equal(votes["input_digest"], nearby["input_digest"].take(place)).fill_null(False)
    return votes if pc.all(keep).as_py() else votes.filter(keep)  # a filter copies


def counts_of(votes: pa.Table) -> Counts:
    example, stage, label, n = (votes[c].to_numpy() for c in ("example", "stage", "label", "n"))
    lengths = pc.list_value_length(votes["counts"]).to_numpy()
    classes, counts = (pc.list_flatten(votes[c]).to_numpy() for c in ("classes", "counts"))
    return Counts(example, stage, label, n, np.arange(len(votes)).repeat(lengths), classes, counts)
