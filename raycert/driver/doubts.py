"""What a submit must not clear unseen, where a cell can pass a check on part of its examples."""

from collections.abc import Iterator

from raycert.analysis.derive import CellResults
from raycert.driver.rounds import Goal
from raycert.store.manifest import Manifest
from raycert.store.schemas import Failure
from raycert.store.store import Store


def standing_failures(store: Store, manifest: Manifest, goal: Goal | None) -> Iterator[Failure]:
    """Those of earlier submits that stand until their cell has passed a preflight."""
    cells = {cell.cell_id: cell for cell in manifest.current if goal or cell.early_checks}
    if not cells:
        return
    planned = set(store.plan(manifest.current[0].plan)["example"].to_pylist())
    for failure in (Failure(**row) for row in store.failures().to_pylist()):
        if cell := cells.get(failure.cell_id):
            is_left_alone = goal is not None and not goal.is_about(cell)
            if failure.example is None or (is_left_alone and failure.example in planned):
                yield failure


def needs_preflight(found: CellResults, has_failed: bool, goal: Goal | None) -> bool:
    """Even if it needs no vote: the examples that a goal leaves out may not suit the model."""
    if goal is None:
        return has_failed
    return goal.is_about(found.cell) and (has_failed or len(found.done) < found.cell.examples)
