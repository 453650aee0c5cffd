"""What `check SWEEP` has the driver sample: the examples that each cell's next look waits for."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.gate import looks
from raycert.gate.question import Check, Inquiry, refuse_empty_baseline, single_questions
from raycert.gate.scores import Scorer
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord, EarlyCheck, Manifest
from raycert.sweep.certify import Certify


class UntilVerdict:
    """A `driver.rounds.Goal`."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._inquiry: Inquiry

    def adopt(self, results: Results) -> Manifest:
        """The question goes on record before its first vote, so no other rule can answer it.

        A cell that has settled it already keeps the one look that `check RUN` may have taken.
        """
        inquiry, radius = self._check.put_to(results), self._check.radius
        unsettled = {c.cell.cell_id for c in inquiry.report.curves if not c.is_settled_at(radius)}
        norms = inquiry.run.manifest.certify.radii

        def with_question(cell: CellRecord) -> CellRecord:
            new = [norm for norm in norms if not inquiry.stops_early(cell, norm)]
            added = [EarlyCheck(norm=n, radius=radius, rule=looks.RULE) for n in new]
            return cell.model_copy(update={"early_checks": (*cell.early_checks, *added)})

        cells = tuple(
            with_question(c) if c.cell_id in unsettled else c for c in results.manifest.cells
        )
        self._inquiry = inquiry
        if self._check.baseline:  # one that cannot be used is refused before anything is sampled
            for found in inquiry.cells:
                for asked in single_questions(found):
                    refuse_empty_baseline(inquiry.baseline_scorer(Scorer(found, asked, ())))
        return results.manifest.model_copy(update={"cells": cells})

    def is_about(self, cell: CellRecord) -> bool:
        return self._check.selection.keeps(cell)

    def next_round(self, found: CellResults, failed: Collection[int]) -> tuple[Ints, Certify]:
        found = replace(found, certify=self._inquiry.run.manifest.certify)
        can_get_verdict = self.is_about(found.cell) and not found.cell.skew
        questions = single_questions(found) if can_get_verdict else ()
        examples = np.empty(0, np.int64)
        theorems: list[str] = []
        for scorer in (Scorer(found, asked, failed) for asked in questions):
            if len(rows := self._awaited(scorer)):
                examples = np.union1d(examples, found.plan["example"].to_numpy()[rows])
                theorems += scorer.sampled_for.certificates
        return examples, found.certify.model_copy(update={"certificates": tuple(theorems)})

    def _awaited(self, scorer: Scorer) -> Ints:
        rows = np.empty(0, np.int64)
        if self._check.min_accuracy is not None:
            rows = self._inquiry.accuracy(scorer).awaited
        if self._check.baseline:
            stop = self._inquiry.change(scorer)
            if not self._inquiry.lacks_baseline(scorer, stop):
                rows = np.union1d(rows, stop.awaited)
        return rows
