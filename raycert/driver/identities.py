"""What only building a model can tell: which weights it has, and whether it is still the same."""

from dataclasses import replace

import numpy as np

from raycert.driver.planning import Plan
from raycert.driver.workers import Workers
from raycert.store.manifest import Manifest
from raycert.sweep import expand
from raycert.sweep.problems import Problem
from raycert.work import Identify, Identity

# Far above the rounding that differs between devices and library versions.
_TOLERANCE = 1e-2
_CHANGED = (
    "gives other logits than when its stored votes were drawn, though its builder and weights are "
    "the same: code or files that it reaches have changed. Restore them, or make a new cell by "
    "editing the builder's file (a comment will do) or 'sampling.seed'"
)


def identified(plan: Plan, workers: Workers) -> tuple[Plan, dict[str, str]]:
    """The plan with its models' built state filled in, and why some cells would not build."""
    doubtful = {cell.classifier_id: cell for cell in plan.cells if cell.must_be_built}
    answers = dict(zip(doubtful, workers.gather(map(Identify, doubtful.values())), strict=True))
    cells, errors = [], {}
    for cell in plan.cells:
        answer = answers.get(cell.classifier_id)
        if isinstance(answer, Identity):
            state = answer.state if cell.is_opaque else None
            cell = replace(cell, state=state, behaviour=answer.behaviour)
        elif answer is not None:
            errors[cell.id] = str(answer)
        cells.append(cell)
    expand.refuse_twins(plan.sweep, [(cell.id, cell) for cell in cells])
    return replace(plan, cells=cells), errors


def refuse_changed_behaviour(plan: Plan, earlier: Manifest | None) -> None:
    """Hashes miss code that is reached through `sys.path`, and files that a builder reads."""
    sampled = (record for record in (earlier.cells if earlier else ()) if record.num_classes)
    before = {record.cell_id: record.behaviour for record in sampled}
    if problems := [
        Problem(("models", cell.name), _CHANGED)
        for cell in plan.cells
        if _differ(before.get(cell.id, ()), cell.behaviour)
    ]:
        raise plan.sweep._lines.error(problems)


def _differ(before: tuple[float, ...], now: tuple[float, ...]) -> bool:
    if not (before and now):
        return False
    if len(before) != len(now):
        return True
    typical = np.median(np.abs(before)[np.flatnonzero(before)]) if any(before) else 0
    return not np.allclose(now, before, rtol=_TOLERANCE, atol=_TOLERANCE * typical)
