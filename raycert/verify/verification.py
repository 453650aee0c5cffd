"""Verifying each cell of a run in turn."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.driver import calibration, rebuilding
from raycert.driver.planning import Plan, make_plan
from raycert.driver.replays import torch_versions
from raycert.errors import InputError, RaycertError
from raycert.progress import Ticker
from raycert.sampling.replay import Replayer
from raycert.sampling.torch_state import chosen_device
from raycert.sampling.worker import Worker
from raycert.store.int8 import Calibration
from raycert.sweep.cells import Cell
from raycert.sweep.sweep import Sweep
from raycert.verify import tables
from raycert.verify.stages import Covered, replay_stages
from raycert.work import Fingerprinted


@dataclass
class Verification:
    """What came of one cell."""

    results: CellResults
    covered: Covered | None = None
    disagreements: list[str] = field(default_factory=list)
    obstacle: str | None = None  # why it cannot be told whether the rest agrees

    @property
    def stored_draws(self) -> int:
        """`results.draws` would refuse votes that do not add up, which here are a finding."""
        return int(self.results.votes["n"].to_numpy().sum())


def verify(
    results: Results, sweep: Sweep, stages: int | None, seed: int | None
) -> list[Verification]:
    """Replay `stages` of each current cell, or all, and derive its tables again."""
    with rebuilding.suggesting_sweep():
        plan = make_plan(sweep, download=True, recorded=results.manifest.current[0].features)
    device = chosen_device(sweep.resources.gpus_per_worker)
    plan = calibration.as_stored(plan, results.store)
    worker = Worker(device.type, None, sweep.resources.tuning)
    verifier = _Verifier(results, plan, worker, stages, np.random.default_rng(seed))
    verifications = [Verification(found) for found in results.current]
    for verification in verifications:
        try:
            verifier.fill_in(verification)
        except RaycertError as error:
            verification.obstacle = str(error).removeprefix(f"{verification.results.cell.title}: ")
    return verifications


@dataclass(frozen=True)
class _Verifier:
    results: Results
    plan: Plan
    worker: Worker
    stages: int | None
    generator: np.random.Generator

    def fill_in(self, verification: Verification) -> None:
        found, store = verification.results, self.results.store
        cell = rebuilding.with_stored_int8(rebuilding.rebuilt(found.cell, self.plan.cells), store)
        calibrations = rebuilding.calibrations_of(cell, store)
        _refuse_other_examples(store.plan(found.cell.plan), self.plan.examples)
        verification.disagreements += tables.misrecorded(found, cell, self.plan.examples)
        if verification.disagreements:
            return  # nothing can be derived from such a record
        if not len(found.votes):
            raise InputError("it has no votes yet")

        replayer = Replayer(
            self.worker.sampler(cell),
            self.worker.examples(cell).read,
            cell.measure,
            cell.sampling.seed,
            torch_versions(store),
            fresh_seed=int(self.generator.integers(2**62)),
        )
        ticker = Ticker()
        ticker.tell(f"Replaying {cell.title} ({replayer.sampler.device_name})")
        with ticker.running():
            verification.covered = replay_stages(
                replayer,
                found.votes,
                self.stages,
                self.generator,
                len(self.results.current),
                lambda share: ticker.update(share, f"{share:.0%} of the chosen stages"),
            )
        verification.disagreements += verification.covered.disagreements

        # A submit that is under way, or was killed, has votes that its tables do not show yet.
        attempts = store.attempts()
        may_lag = not attempts or attempts[-1]["outcome"] in ("unfinished", "failed")
        verification.disagreements += tables.misderived(store, found, may_lag)
        rebuilding.refuse_replaced_files(found.cell, cell)
        if calibrations and cell.must_be_built:
            self._refuse_other_float32(cell, calibrations)

    def _refuse_other_float32(self, cell: Cell, calibrations: list[Calibration]) -> None:
        """The replay has run only the int8 model."""
        for each in calibrations:
            answer = self.worker.run(calibration.fingerprint_job(cell, each))
            assert isinstance(answer, Fingerprinted)
            if calibration.is_made_from(each, answer.fingerprint):
                return
        raise InputError(
            "its float32 model gives other logits than when int8 was made from it: "
            f"{rebuilding.ELSEWHERE}"
        )


def _refuse_other_examples(stored: pa.Table, now: pa.Table) -> None:
    if not stored["example"].equals(now["example"]):
        raise InputError(
            f"the sweep chooses other examples than the run has: {rebuilding.ELSEWHERE}"
        )
    changed = stored["input_digest"].to_numpy() != now["input_digest"].to_numpy()
    if changed.any():
        example = stored["example"][int(changed.argmax())]
        raise InputError(f"example {example} is not what the run certified: {rebuilding.ELSEWHERE}")
