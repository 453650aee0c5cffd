"""All that a check asks, and the trials that this comes to for each cell."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.analysis.versions import Version, versions_in
from raycert.errors import InputError
from raycert.gate import looks
from raycert.gate.baseline import Baseline
from raycert.gate.looks import Look, MinAccuracy, MinChange, Scores, Stop
from raycert.gate.scores import Scorer
from raycert.maths import certificates
from raycert.maths.norms import norm_name
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report, Selection
from raycert.report.wording import radius_name, rounded_down
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import BEST, Certify


@dataclass(frozen=True)
class Check:
    """It has a minimum accuracy, a baseline, or both."""

    flags: QuestionFlags  # with the norm and the radius
    selection: Selection
    radius: float
    confidence: float
    min_accuracy: float | None
    baseline: Baseline | None = None

    def put_to(self, run: Results) -> "Inquiry":
        return Inquiry(self, Report(self.flags.put_to([run]), self.selection), run)


@dataclass(frozen=True)
class Inquiry:
    """A check, put to one run."""

    check: Check
    report: Report
    _as_stored: Results

    @property
    def run(self) -> Results:
        return self.report.runs[0]

    @cached_property
    def cells(self) -> list[CellResults]:
        return [found for _, found in self.report.sources if isinstance(found, CellResults)]

    @cached_property
    def partners(self) -> dict[str, Version]:
        """The baseline's cell for each chosen cell's id."""
        if (baseline := self.check.baseline) is None:
            return {}
        if self.run.manifest.logs:
            versions_in(self.run, None)  # which refuses them
        return baseline.partners_of(self._as_stored, self.cells, self.check.flags.within_bounds)

    @cached_property
    def checks(self) -> int:
        """How many verdicts must all be passes."""
        curves = sum(len(list(single_questions(found))) for found in self.cells)
        conditions = (self.check.min_accuracy is not None) + (self.check.baseline is not None)
        return conditions * (curves or len(self.report.curves))

    def stops_early(self, cell: CellRecord, norm: str) -> bool:
        rules = {
            e.rule for e in cell.early_checks if (e.norm, e.radius) == (norm, self.check.radius)
        }
        if rules - {looks.RULE}:
            raise InputError("a newer raycert has checked this run, by a new rule: upgrade raycert")
        return bool(rules)

    def accuracy(self, scorer: Scorer) -> Stop:
        """Only for a question that `stops_early`."""
        assert self.check.min_accuracy is not None
        alpha = 0.0 if scorer.found.scheme.is_certain else scorer.asked.alpha
        claim, risk = MinAccuracy(self.check.min_accuracy, alpha), 1 - self.check.confidence
        return looks.first_verdict(claim, scorer.looks, scorer.certified, risk, self.checks)

    def change(self, scorer: Scorer) -> Stop:
        assert self.check.baseline is not None
        cell, old, (norm,) = scorer.found.cell, self.baseline_scorer(scorer), scorer.asked.radii
        stops_early = self.stops_early(cell, norm)

        def score(rows: Ints) -> Scores:
            scores = scorer.changed_from(old, rows)
            # One look at all examples need not wait: what is missing counts against each verdict.
            return scores._replace(is_awaited=scores.is_awaited & stops_early)

        at_all = [Look(np.arange(cell.examples), 1.0)]
        when = scorer.looks if stops_early else at_all
        claim, risk = MinChange(-self.check.baseline.max_drop), 1 - self.check.confidence

        def may_pass_on(rows: Ints) -> bool:  # any model would, on rows that hold no certificate
            return bool(old.certified(rows).least.any())

        return looks.first_verdict(claim, when, score, risk, self.checks, may_pass_on)

    def baseline_scorer(self, scorer: Scorer) -> Scorer:
        """The baseline's votes under the same question, whatever its own sweep asked."""
        version = self.partners[scorer.found.cell.cell_id]
        found = version.found.judged_like(scorer.found)
        return Scorer(found, scorer.asked, failed_examples(version.run, version.cell))

    def lacks_baseline(self, scorer: Scorer, stop: Stop) -> bool:
        """Whether the next look waits for the baseline's votes, which no check samples."""
        return bool(self.baseline_scorer(scorer).certified(stop.awaited).is_awaited.any())


def refuse_empty_baseline(old: Scorer) -> None:
    """One that certifies nothing has nothing to lose, so any model would pass."""
    scheme, (certificate,), (norm,) = old.found.scheme, old.asked.certificates, old.asked.radii
    theorems, (radius,) = scheme.questions(old.sampled_for), old.asked.radii[norm]
    if all(certificates.why_vacuous(each.certificate, scheme.measure) for each in theorems):
        raise InputError(
            f"{' or '.join(old.sampled_for.certificates)} certifies nothing under the baseline's "
            "noise, so any model would pass: choose another --certificate"
            + f", such as {BEST}"
            * (certificate != BEST)
        )
    reach = max(scheme.reach(each, old.asked) for each in theorems)
    if radius >= reach:
        lack = f"certifies no {norm} radius past {rounded_down(reach)}"
    elif not old.of_all.most.any():
        lack = f"certifies no example at {norm} radius {radius_name(radius)}"
    else:
        return
    raise InputError(
        f"the baseline's {old.found.cell.title} {lack} by {certificate}, so any model would "
        "pass: choose another --radius, --certificate or cell, or ask for --min-accuracy alone"
    )


def single_questions(found: CellResults) -> Iterator[Certify]:
    """The cell's settings, narrowed to each certificate and norm in turn, as its curves are."""
    for asked in found.scheme.questions(found.certify):
        radii = {norm_name(asked.q): asked.radii}
        # Noise with one certificate takes any name for it, and a baseline's noise may not.
        names = (BEST,) if found.scheme.is_certain else (asked.certificate,)
        yield found.certify.model_copy(update={"certificates": names, "radii": radii})


def failed_examples(run: Results, cell: CellRecord) -> Collection[int]:
    rows = run.failures.select(["cell_id", "example"]).drop_null().to_pylist()
    return [row["example"] for row in rows if row["cell_id"] == cell.cell_id]
