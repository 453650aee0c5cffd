"""Which stored rows count, against plain dictionaries."""

from unittest.mock import patch

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from raycert.analysis import groups
from raycert.store import schemas

EXAMPLES, DIGESTS = st.integers(0, 3), st.sampled_from(["old", "new"])
KEYS = st.tuples(st.sampled_from("ab"), EXAMPLES, st.integers(0, 1), DIGESTS)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(KEYS, max_size=6), max_size=3),
    st.dictionaries(EXAMPLES, DIGESTS),
    st.integers(1, 9),
)
def test_only_the_oldest_row_of_each_planned_key_counts(files, digests, rows_at_once):
    oldest, tables, age = {}, [schemas.VOTES.empty_table()], 0
    for keys in files:
        rows = []
        for cell, example, stage, digest in keys:
            age += 1
            rows.append((cell, example, stage, 0, age, [0], [age], digest, 0.0, "cpu"))
            oldest.setdefault((cell, example, stage, digest), rows[-1])
        tables.append(schemas.from_rows(rows, schemas.VOTES))
    plan = schemas.from_rows([(e, 0, digests[e]) for e in sorted(digests)], schemas.PLAN)

    with patch.multiple(groups, EXAMPLES_PER_RANGE=2, ROWS_AT_ONCE=rows_at_once):
        votes = groups.GroupedVotes(tables)
        for cell in "ab":
            wanted = [k for k in sorted(oldest) if k[0] == cell and digests.get(k[1]) == k[3]]
            found = pa.concat_tables(votes.of_cell(cell, plan)).to_pylist()
            assert [tuple(row.values()) for row in found] == [oldest[key] for key in wanted]
