"""The jobs of one cell: its preflight, units of a few seconds each, and retries."""

import math
from collections import Counter, deque
from dataclasses import replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from raycert.driver import advice
from raycert.driver.backlog import Backlog
from raycert.driver.planning import Plan
from raycert.report.wording import some
from raycert.store.schemas import Failure
from raycert.sweep.cells import Cell
from raycert.work import (
    CellError,
    Job,
    Lost,
    Outcome,
    Piece,
    Pieces,
    Preflight,
    Probe,
    Sampled,
    Tallies,
    Unit,
)

UNIT_SECONDS = 4.0  # what a lost worker costs at most
SHORTEST_UNIT_SECONDS = 0.1  # below this, the call itself shows in the cost
TRIES = 4
PARTS_OF_A_LOST_UNIT = 8
MOST_LOST_EXAMPLES = 20  # if so many lose every try, and none has a vote, the cell fails


class CellJobs:
    def __init__(self, cell: Cell, backlog: Backlog, plan: Plan) -> None:
        self.cell, self.backlog = cell, backlog
        self.preflight: Preflight | None = None
        self.error: str | None = None
        self.standing: dict[int | None, str] = {}  # this and the next: see `doubts`
        self.needs_preflight = False
        self.in_flight = 0
        self.draws = 0
        self._plan = plan
        self._retries: deque[tuple[Piece, ...]] = deque()
        self._losses: Counter[tuple[Piece, ...]] = Counter()
        self._lost_preflights = self._given_up = 0
        self._answers: list[Sampled] = []
        self._draws_in_flight = 0
        self._rate = 1.0
        self._seconds = SHORTEST_UNIT_SECONDS  # grows, so that the first votes come at once

    @property
    def finished(self) -> bool:
        return not self.in_flight and not self._has_work

    @property
    def _has_work(self) -> bool:
        awaits_preflight = self.needs_preflight and self.preflight is None
        return self.error is None and (self.backlog.left > 0 or awaits_preflight)

    @property
    def has_votes(self) -> bool:
        return bool(self.draws or self.backlog.done)

    @property
    def draws_left(self) -> float:
        """A rough figure, if the scheme stops early."""
        backlog, each = self.backlog, self.backlog.scheme.typical_draws
        if self.error is not None or not backlog.left:
            return 0
        if backlog.scheme.stops_early:
            return backlog.draws_expected()
        return min(backlog.left * each, max(backlog.missed * each - self.draws, 0))

    @property
    def failures(self) -> list[Failure]:
        reasons = {} if self.preflight else dict(self.standing)
        reasons |= {None: self.error} if self.error else {}
        reasons.update(sorted(self.backlog.failures.items()))
        return [Failure(self.cell.id, self.cell.name, *failed) for failed in reasons.items()]

    @property
    def seconds_in_sight(self) -> float:
        """Of sampling by one worker: what is at hand, and what answers will soon bring."""
        if self.preflight is None or self.error is not None:
            return 0
        # Each look leads to about as many draws again.
        coming = self._draws_in_flight if self.backlog.scheme.stops_early else 0
        return (self.backlog.draws_at_hand() + coming) / self._rate

    @property
    def has_more_than_in_sight(self) -> bool:
        backlog = self.backlog
        return self._has_work and backlog.scheme.stops_early and backlog.left > backlog.underway

    def has_job(self) -> bool:
        if not self._has_work:
            return False
        if self.preflight is None:
            return not self.in_flight
        return bool(self._retries) or self.backlog.has_pieces()

    def next_job(self, fair_seconds: float, draws_ahead: int) -> Job:
        """Call only when `has_job`."""
        self.in_flight += 1
        if self.preflight is None:
            # Each retry takes another share of them, so that one bad input cannot fail the cell.
            lost, examples = self._lost_preflights, self._plan.preflight_examples
            share = examples[lost - 1 :: TRIES - 1] if lost else ()
            return Probe(self.cell, share or examples, draws_ahead)
        if self._retries:
            return Unit(self.cell, self._retries.popleft(), draws_ahead)
        seconds = min(self._seconds, max(fair_seconds, SHORTEST_UNIT_SECONDS))
        pieces = self.backlog.take(int(max(self._rate * seconds, self.preflight.batch_size)))
        self._draws_in_flight += pieces.draws
        return Unit(self.cell, pieces, draws_ahead)

    def record(self) -> pa.Table | None:
        """The stages that were made whole by the answers since the last call, if any came."""
        answers, self._answers = self._answers, []
        return self.backlog.record(answers) if answers else None

    def settle(self, outcome: Outcome) -> None:
        """Take in how a job ended."""
        job, result = outcome
        self.in_flight -= 1
        if isinstance(job, Unit) and isinstance(job.pieces, Pieces):  # those of a retry are not
            self._draws_in_flight -= job.pieces.draws
        if isinstance(result, Sampled):
            tallies = Tallies.of(result.tallies)
            self._answers.append(replace(result, tallies=tallies))
            self._pace(tallies)
        elif isinstance(result, Preflight):
            self.preflight = advice.reviewed(result, self._plan)
            self._rate = result.draws_per_second
            # From here on, every worker is held to what this one found.
            self.cell = replace(
                self.cell, arithmetic=result.arithmetic, fingerprint=result.fingerprint
            )
            self.error = label_mismatch(self._plan, result)
        elif isinstance(result, CellError):
            self.error = str(result)
        elif isinstance(result, Lost) and isinstance(job, Unit):
            self._retry(tuple(job.pieces), result.reason)
        elif isinstance(result, Lost):
            self._lost_preflights += 1
            if self._lost_preflights >= TRIES:
                self.error = f"the preflight failed {TRIES} times: {result.reason}"

    def _pace(self, tallies: Tallies) -> None:
        draws, seconds = tallies.draws, tallies.seconds
        self.draws += draws
        if seconds > 0:
            self._rate = draws / seconds
        self._seconds = min(4 * self._seconds, UNIT_SECONDS)

    def _retry(self, pieces: tuple[Piece, ...], reason: str) -> None:
        """Split a lost unit until an input stands alone, so that its neighbours take no blame."""
        examples = [tuple(own) for _, own in groupby(pieces, lambda piece: piece.example)]
        if len(examples) > 1:
            size = math.ceil(len(examples) / PARTS_OF_A_LOST_UNIT)
            groups = (examples[first : first + size] for first in range(0, len(examples), size))
            self._retries.extendleft(sum(group, ()) for group in groups)
            return
        self._losses[pieces] += 1
        if self._losses[pieces] < TRIES:
            self._retries.appendleft(pieces)
        else:
            self.backlog.set_aside(pieces[0].example, f"failed {TRIES} times: {reason}")
            self._given_up += 1
            if self._given_up >= MOST_LOST_EXAMPLES and not self.has_votes:
                self.error = f"every example so far has failed: {reason}"


def label_mismatch(plan: Plan, preflight: Preflight) -> str | None:
    first = plan.cells[0]
    names = first.feature_names and first.class_names
    if names and len(names) != preflight.num_classes and not plan.sweep.dataset.class_map:
        return (
            f"the model has {preflight.num_classes} classes, but the table's labels name "
            f"{len(names)} ({some(list(names))}), so their sorted order may not be the model's: "
            "correct the labels, or add 'class_map'"
        )
    largest = pc.max(plan.examples["label"]).as_py()
    if preflight.num_classes is None or largest < preflight.num_classes:
        return None
    return (
        f"the dataset has label {largest}, but the model has {preflight.num_classes} classes, "
        f"0 to {preflight.num_classes - 1}: number the labels from 0, in the model's order"
    )
