"""What only building a model can tell: which weights it has, and whether it is still the same."""

from dataclasses import replace

from raycert.driver.planning import Plan
from raycert.driver.workers import Workers
from raycert.store.manifest import Manifest
from raycert.store.store import Store
from raycert.sweep import expand
from raycert.sweep.behaviour import has_changed
from raycert.sweep.problems import Problem
from raycert.sweep.sweep import mistakes
from raycert.work import Identify, Identity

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


def refuse_changed_behaviour(plan: Plan, earlier: Manifest | None, store: Store) -> None:
    """Hashes miss code that is reached through `sys.path`, and files that a builder reads."""
    before = {record.cell_id: record.behaviour for record in (earlier.cells if earlier else ())}
    changed = [cell for cell in plan.cells if has_changed(before.get(cell.id), cell.behaviour)]
    tables = (store.votes(), store.parts()) if changed else ()
    sampled = {cell_id for table in tables for cell_id in table["cell_id"].unique().to_pylist()}
    if problems := [Problem(("models", c.name), _CHANGED) for c in changed if c.id in sampled]:
        raise mistakes(plan.sweep, problems)
