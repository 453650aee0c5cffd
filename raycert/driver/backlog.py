"""What is left to sample in one cell."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from raycert.analysis.derive import CellResults
from raycert.analysis.votes import counts_of
from raycert.driver.parts import Parts
from raycert.schemes import Ints
from raycert.store import schemas
from raycert.store.schemas import StageRow
from raycert.sweep.certify import Certify
from raycert.work import Piece, Sampled, block_rows

MAX_PIECES = 1024  # each may cost a worker the loading of an input


@dataclass
class _Underway:
    input_digest: str
    stages: dict[int, StageRow]
    awaited: set[int] = field(default_factory=set)  # stages that are queued or being sampled

    def completes_round(self, vote: StageRow) -> bool:
        """Take in a stage, and tell whether it was the last one awaited."""
        if vote.stage not in self.awaited:
            return False
        self.awaited.remove(vote.stage)
        self.stages[vote.stage] = vote
        return not self.awaited


class Backlog:
    """Hands out pieces, and turns their tallies into whole stages. Holds only open examples."""

    def __init__(self, stored: CellResults, planned: pa.Table, parts: Parts) -> None:
        self.scheme = stored.scheme
        self.failures: dict[int, str] = {}
        self.missed = 0  # examples that were found wanting votes, whether or not they still do
        self._cell_id = stored.cell.cell_id
        self._block = block_rows(stored.cell.input_size)
        self._planned, self._parts = planned, parts
        self._examples = planned["example"].to_numpy()
        self._underway: dict[int, _Underway] = {}
        self._queue: deque[Piece] = deque()
        self._start(stored)

    def _start(self, stored: CellResults) -> None:
        self.done = len(stored.done)
        waiting = np.setdiff1d(self._examples, stored.done, assume_unique=True)
        self._wait_for(waiting, stored.votes, stored.sampled_for)

    def _wait_for(self, examples: Ints, votes: pa.Table, sampled_for: Certify) -> None:
        """`examples` are not done by their `votes`, which are sorted."""
        self._waiting, self._sampled_for = examples, sampled_for
        self._begun = votes.filter(np.isin(votes["example"].to_numpy(), examples))
        self._begun_examples = self._begun["example"].to_numpy()
        self.missed += len(examples)

    def refill(self) -> None:
        """Take on more examples, if there are any. Here, all were taken on at the start."""

    @property
    def left(self) -> int:
        """Examples that are neither done nor set aside."""
        return len(self._waiting) + len(self._underway)

    @property
    def underway(self) -> int:
        return len(self._underway)

    def draws_at_hand(self) -> int:
        """Roughly the draws that could be handed out without waiting for an answer."""
        opening = sum(self.scheme.stages[stage] for stage in self.scheme.next_stages(()))
        return opening * len(self._waiting) + sum(p.stop - p.start for p in self._queue)

    def has_pieces(self) -> bool:
        return bool(self._queue) or len(self._waiting) > 0

    def take(self, draws: int) -> tuple[Piece, ...]:
        """Pieces of about `draws` in all: many short stages, or a part of a long one."""
        pieces: list[Piece] = []
        while draws > 0 and len(pieces) < MAX_PIECES and self.has_pieces():
            if not self._queue:
                self._begin_next()
            piece = self._queue.popleft()
            cut = piece.start + -(-draws // self._block) * self._block
            if cut < piece.stop:
                self._queue.appendleft(piece._replace(start=cut))
                piece = piece._replace(stop=cut)
            pieces.append(piece)
            draws -= piece.stop - piece.start
        return tuple(sorted(pieces))

    def record(self, sampled: Sampled) -> list[StageRow]:
        """The stages that are now whole. Queues what the scheme wants next for their examples."""
        votes, answered = [], []
        for tally in sampled.tallies:
            part = tally.as_row(self._cell_id, sampled.device)
            state = self._underway.get(part.example)
            if part.input_digest != (state.input_digest if state else self._digest(part.example)):
                self.set_aside(part.example, "the worker's copy of the data is not the driver's")
            elif vote := self._parts.add(part, self.scheme.stages[part.stage]):
                votes.append(vote)
                if state and state.completes_round(vote):
                    answered.append(vote.example)
        for example, reason in sampled.failures.items():
            self.set_aside(example, reason)
        self._advance(sorted(example for example in answered if example in self._underway))
        return votes

    def set_aside(self, example: int, reason: str) -> None:
        if self._underway.pop(example, None):
            self.failures[example] = reason
            self._queue = deque(piece for piece in self._queue if piece.example != example)

    def _begin_next(self) -> None:
        example, self._waiting = int(self._waiting[0]), self._waiting[1:]
        first, end = self._begun_examples.searchsorted([example, example + 1])
        stored = schemas.to_stage_rows(self._begun.slice(first, end - first)) if end > first else []
        self._underway[example] = _Underway(self._digest(example), {v.stage: v for v in stored})
        self._enqueue(example)

    def _digest(self, example: int) -> str:
        return str(self._planned["input_digest"][self._examples.searchsorted(example)].as_py())

    def _advance(self, examples: list[int]) -> None:
        if not examples:
            return
        rows = [vote for e in examples for _, vote in sorted(self._underway[e].stages.items())]
        votes = counts_of(schemas.from_rows(rows, schemas.VOTES))
        done = set(self.scheme.done(votes, self._sampled_for).tolist())
        self.done += len(done)
        for example in examples:
            if example in done:
                del self._underway[example]
            else:
                self._enqueue(example)

    def _enqueue(self, example: int) -> None:
        state = self._underway[example]
        for stage in self.scheme.next_stages(state.stages):
            key = self._cell_id, example, stage, state.input_digest
            gaps = self._parts.gaps(key, self.scheme.stages[stage])
            self._queue.extend(Piece(example, stage, *gap) for gap in gaps)
            state.awaited.add(stage)
