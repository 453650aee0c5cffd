"""Each example gets the stages that its scheme wants, however its pieces are cut and answered."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from raycert.analysis.groups import GroupedVotes
from raycert.driver.backlog import Backlog
from raycert.driver.parts import Parts
from raycert.store import schemas
from raycert.work import Piece, Sampled, Tallies, Tally
from tests.runs import Chosen, make_run, spread


def keys_and_counts(rows):
    return sorted((row.example, row.stage, row.n, dict(row.by_class)) for row in rows)


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_a_resume_completes_the_stages_of_one_example_at_a_time(tmp_path, monkeypatch, scheme):
    monkeypatch.setattr("raycert.driver.backlog.MOST_BEGUN_AT_ONCE", 4)
    rng = np.random.default_rng(0)
    cell = Chosen(spread(30), scheme=scheme, first=7, dim=2**15)  # a block is 64 draws
    [found] = make_run(tmp_path, cell, radii={"l2": [0, 0.25, 0.5]}).current
    wanted = {(row.example, row.stage): row for row in schemas.to_stage_rows(found.votes)}

    def tally(piece):
        """The label has the first votes of its stage."""
        row = wanted[piece.example, piece.stage]
        top = int(np.clip(row.by_class[0], piece.start, piece.stop)) - piece.start
        counts = {name: count for name, count in enumerate([top, piece.draws - top]) if count}
        return Tally(piece, 0, row.input_digest, list(counts), list(counts.values()), 0.0)

    stored = [row for row in wanted.values() if rng.random() < 0.3]
    long = [row for row in wanted.values() if row.n > 128 and row not in stored]
    parts = [tally(Piece(r.example, r.stage, 64, 128)).as_row(r.cell_id, "") for r in long[::2]]
    backlog = Backlog(
        replace(found, groups=[schemas.from_rows(stored, schemas.VOTES)]),
        found.plan,
        Parts.unfinished(schemas.from_rows(parts, schemas.PARTS), GroupedVotes([])),
    )
    draws, in_flight = sum(row.n for row in stored + parts), []
    while backlog.left:
        while backlog.has_pieces() and len(in_flight) < 8:
            pieces = backlog.take(int(rng.integers(1, 900)))
            draws += pieces.draws
            in_flight.append(Sampled(list(map(tally, pieces)), {}, "cpu"))
        rng.shuffle(in_flight)
        answers, in_flight = in_flight[:3], in_flight[3:]
        stored += schemas.to_stage_rows(backlog.record([*answers, answers[0]]))
        backlog.advance()
    assert keys_and_counts(stored) == keys_and_counts(wanted.values())
    assert (draws, backlog.done) == (sum(row.n for row in wanted.values()), 30)


def test_tallies_travel_unchanged():
    tallies = [
        Tally(Piece(3, 1, 64, 128), 2, "a", [0, 2], [4, 60], 0.5),
        Tally(Piece(4, 0, 0, 64, first=5), 1, "b", [7], [5], 0.25),
    ]
    sent = [Sampled(tallies, {5: "unreadable"}, "cpu"), Sampled([], {}, "none")]
    arrived = pickle.loads(pickle.dumps(sent))
    assert [replace(each, tallies=list(each.tallies)) for each in arrived] == sent
    rows = schemas.to_stage_rows(Tallies.as_parts(arrived[::-1], "cell"))
    assert rows == [tally.as_row("cell", "cpu") for tally in tallies]
