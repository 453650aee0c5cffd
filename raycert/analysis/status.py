"""How far a run has come, read from storage alone."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from raycert import locations
from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results
from raycert.store.hold import is_held
from raycert.store.store import Store

RUNNING, KILLED, ENDED = "running", "killed", "ended"
# An object store has no locks. A submit writes every few seconds, unless a slow call holds it up.
LONGEST_SILENCE = timedelta(minutes=5)
_CELL_KEYS = {"cell_id", "model", "model_seed", "measure", "scale", "std", "examples"}


def state_of(store: Store) -> str | None:
    """Of the latest submit. None for a run that has had none, such as an imported one."""
    is_local = not locations.is_uri(store.location)

    def has_writer() -> bool:
        return is_local and is_held(Path(store.location))

    # Asked before and after, since a submit may end or begin while its record is read.
    had_writer, attempts = has_writer(), store.attempts()
    if had_writer or has_writer():
        return RUNNING
    if not attempts:
        return None
    last = attempts[-1]
    if last["finished"]:
        return ENDED
    silence = datetime.now(UTC) - datetime.fromisoformat(last.get("updated") or last["started"])
    return KILLED if is_local or silence > LONGEST_SILENCE else RUNNING


def status_of(results: Results) -> dict[str, Any]:
    """What `raycert status --json` prints. Its keys are public."""
    failures = results.failures.to_pylist()
    failed = Counter(row["cell_id"] for row in failures if row["example"] is not None)
    broken = results.failed_cells
    cells = []
    for found in results.sources:
        cell, done = found.cell, len(found.done)
        cells.append(
            cell.model_dump(include=_CELL_KEYS)
            | {
                "examples_done": done,
                "failed": cell.examples - done if cell.cell_id in broken else failed[cell.cell_id],
                "draws": found.draws if isinstance(found, CellResults) else None,
                "seconds": found.seconds if isinstance(found, CellResults) else None,
            }
        )
    state, attempts = state_of(results.store), results.store.attempts()
    keys = "started", "updated", "finished", "outcome", "devices"
    return {
        "run": results.store.location,
        "complete": results.complete,
        "state": state,
        "examples": sum(cell["examples"] for cell in cells),
        "examples_done": sum(cell["examples_done"] for cell in cells),
        "cells": cells,
        "superseded_cells": len(results.manifest.cells) - len(results.current),
        "failures": failures,
        "pending": [each.model_dump() for each in results.pending],
        "attempts": len(attempts),
        "last_attempt": {key: attempts[-1].get(key) for key in keys} if attempts else None,
    }
