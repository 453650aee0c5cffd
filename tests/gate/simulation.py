"""The driver and the early-stopping rule, on votes that are drawn from known shares."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pyarrow as pa

from raycert.driver import submit as driver
from raycert.gate import Check, UntilVerdict, Verdict, sign_off
from raycert.gate.looks import Scores, first_verdict, looks, random_order
from raycert.report.questions import QuestionFlags
from raycert.report.report import Selection
from raycert.sweep.reader import read_sweep
from raycert.work import (
    Identify,
    Identity,
    Outcome,
    Preflight,
    Probe,
    Replay,
    Replayed,
    Sampled,
    Tally,
)
from tests.projects import Project


class SimulatedPool:
    """Workers that run no model, and answer out of turn. Each example's label is 0.

    `passes` counts every draw that is handed out, whether or not its answer is waited for.
    """

    def __init__(self, project, size, limit=None):
        self.size, self.passes = size, 0
        self._project, self._limit = project, limit
        self._running, self._turns = [], np.random.default_rng(size)
        self._digests = None

    def step(self, next_job):
        while len(self._running) < self.size and (job := next_job(None)):
            self._running.append(job)
            self.passes += sum(piece.draws for piece in getattr(job, "pieces", ()))
        if self._limit is not None and self.passes > self._limit:
            raise KeyboardInterrupt
        job = self._running.pop(self._turns.integers(len(self._running)))
        return [Outcome(job, self._answer(job))]

    def _answer(self, job):
        if isinstance(job, Identify):
            return Identity(repr(job.cell.model.args), None)
        if isinstance(job, Replay):
            return Replayed(0, None, None)
        if isinstance(job, Probe):
            return Preflight(2, 1, 1.0, 1.0, None, (), 1e4, 1024, "simulated", "cpu")
        failures = {p.example: "unreadable" for p in job.pieces if self._share(p) is None}
        tallies = [self._tally(job.cell, p) for p in job.pieces if p.example not in failures]
        return Sampled(tallies, failures, "cpu")

    def _share(self, piece):
        return self._project.shares[piece.example]

    def _tally(self, cell, piece):
        """As with real noise, a block's votes do not depend on how its stage is cut."""
        rng = np.random.default_rng([cell.sampling.seed, piece.example, piece.stage])
        blocks = np.diff([*range(0, piece.stop, 1024), piece.stop])
        top = int(rng.binomial(blocks, self._share(piece))[piece.start // 1024 :].sum())
        counts = {name: count for name, count in enumerate([top, piece.draws - top]) if count}
        digest = self._project.digests[piece.example]
        return Tally(piece, 0, digest, list(counts), list(counts.values()), piece.draws / 1e4)


class SimulatedProject(Project):
    """Its examples' labels get these shares of the votes. None makes an example fail."""

    def __init__(self, folder, shares, radii=(0.5,), **sampling):
        super().__init__(folder, len(shares))
        self.shares = shares
        self.save_data(self.x, np.zeros(len(shares), int))
        self.change(
            sampling={"scheme": "adaptive"} | sampling,
            certify={"certificates": ["neyman_pearson"], "radii": {"l2": list(radii)}},
        )

    def sample(self, goal=None, workers=1, limit=None):
        """Submit, until the driver ends or has handed out `limit` passes."""
        self.pool = SimulatedPool(self, workers, limit)
        sweep = read_sweep(self.file)
        return driver.submit(sweep, lambda *_: nullcontext(self.pool), self._plan, goal)

    def check(self, min_accuracy, radius=0.5, baseline=None, selection=None, **pool):
        flags = QuestionFlags(norm=("l2",), radii=(repr(radius),))
        check = Check(flags, selection or Selection(), radius, 0.95, min_accuracy, baseline)
        return sign_off(self.sample(UntilVerdict(check), **pool), check)

    @property
    def order(self):
        return random_order(self._plan(read_sweep(self.file)).examples, seed=0)

    def _plan(self, sweep):
        plan = driver.make_plan(sweep, download=False)
        self.digests = dict(zip(*plan.examples.drop(["label"]).to_pydict().values(), strict=True))
        return plan


class Remembered:
    """A claim whose bounds are computed once for each count, since trials repeat the counts."""

    def __init__(self, claim):
        self.goal = claim.goal
        self.low, self.high = _remembered(claim.low), _remembered(claim.high)


def _remembered(bound):
    @cache
    def of_counts(counts, risk):
        return bound(np.repeat([-1, 0, 1], counts), risk)

    return lambda scores, risk: of_counts(tuple(np.bincount(scores + 1, minlength=3)), risk)


def verdict_of(claim, least, order, most=None):
    """The early-stopping rule's verdict on these scores of a dataset's examples."""
    most, everywhere = least if most is None else most, np.ones(len(least), bool)

    def score(rows):
        return Scores(least[rows], most[rows], everywhere[rows], ~everywhere[rows])

    return first_verdict(claim, looks(order), score, risk=0.05, checks=1).verdict


def dataset_scores(rng, size, robust_share, alpha, sorted_by):
    """Whether each example of a fresh test set is certified: all robust ones, and alpha of others.

    Classes differ in difficulty, and the easy examples come first: the worst order for a pass.
    """
    classes = rng.integers(10, size=size)
    difficulty = (classes + rng.random(size)) / 10  # uniform
    is_certified = (difficulty < robust_share) | (rng.random(size) < alpha)
    key = {"class": classes, "difficulty": difficulty, "nothing": np.arange(size)}[sorted_by]
    return is_certified[np.argsort(key, kind="stable")].astype(np.int64)


def pass_rate(claim, datasets):
    """Each test set has inputs of its own, and the default seed, as for users who set none."""
    remembered, passes = Remembered(claim), []
    for number, scores in enumerate(datasets):
        order = random_order(plan_of(len(scores), f"set {number}"), seed=0)
        passes.append(verdict_of(remembered, scores, order) is Verdict.PASS)
    return np.mean(passes)


def plan_of(size, digest):
    return pa.table({"example": np.arange(size), "input_digest": pa.repeat(digest, size)})
