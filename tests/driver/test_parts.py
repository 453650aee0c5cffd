from hypothesis import given
from hypothesis import strategies as st

from raycert.analysis.groups import GroupedVotes
from raycert.driver.parts import Parts
from raycert.store import schemas

SIZE = 20
KEY = "c", 0, 1, "d"


def part(start, stop):
    """Draw i votes for class i, so a draw that is counted twice or not at all shows."""
    classes = list(range(start, stop))
    return schemas.StageRow(
        "c", 0, 1, 0, len(classes), classes, [1] * len(classes), "d", 1, "", start
    )


@given(st.lists(st.tuples(st.integers(1, SIZE - 1), st.integers(1, 8))))
def test_whatever_arrives_and_a_restart_each_draw_counts_once(arrivals):
    parts = Parts()
    for start, length in arrivals:
        assert parts.add(part(start, min(SIZE, start + length)), SIZE) is None
    stored = schemas.from_rows(parts.rows, schemas.PARTS)
    parts = Parts.unfinished(stored, GroupedVotes([]))
    *early, whole = [parts.add(part(*gap), SIZE) for gap in parts.gaps(KEY, SIZE)]
    assert not any(early)
    assert whole._replace(seconds=1) == part(0, SIZE)
    assert not parts.rows


def test_parts_of_a_stage_that_is_already_whole_are_dropped():
    stored = schemas.from_rows([part(0, 5), part(0, 5)._replace(stage=2)], schemas.PARTS)
    parts = Parts.unfinished(
        stored, GroupedVotes([schemas.from_rows([part(0, SIZE)], schemas.VOTES)])
    )
    assert [kept.stage for kept in parts.rows] == [2]
