"""Sampling a cell in rounds, for a goal that may be reached before every example is done."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Protocol

import pyarrow as pa

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.analysis.votes import once_each
from raycert.driver.backlog import Backlog
from raycert.driver.parts import Parts
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord, Manifest
from raycert.sweep.certify import Certify
from raycert.work import Sampled


class Goal(Protocol):
    def adopt(self, results: Results) -> Manifest:
        """Refuse the run, or return its manifest with this goal on record."""

    def is_about(self, cell: CellRecord) -> bool: ...

    def next_round(self, found: CellResults, failed: Collection[int]) -> tuple[Ints, Certify]:
        """The examples that need votes now, if any do, and the settings to sample them for."""


class Rounds(Backlog):
    """A round begins when the last has ended, so that no pass is spent on what is not needed."""

    def __init__(self, stored: CellResults, planned: pa.Table, parts: Parts, goal: Goal) -> None:
        self._goal = goal
        self._arrived: list[pa.Table] = []
        self._is_over = False
        super().__init__(stored, planned, parts)

    def _start(self, stored: CellResults) -> None:
        self._so_far, self.done = replace(stored, groups=list(stored.groups)), 0
        self._next_round()

    def record(self, answers: Sequence[Sampled]) -> pa.Table:
        votes = super().record(answers)
        self._arrived.append(votes)
        return votes

    def advance(self) -> None:
        super().advance()
        if self.left or self._is_over:
            return
        arrived, self._arrived = self._arrived, []
        votes = once_each(pa.concat_tables([self._so_far.votes, *arrived]))
        self._so_far = replace(self._so_far, groups=[votes])
        self._next_round()

    def _next_round(self) -> None:
        examples, sampled_for = self._goal.next_round(self._so_far, self.failures)
        self._wait_for(examples, self._so_far.groups, sampled_for)
        self._is_over = not len(examples)
