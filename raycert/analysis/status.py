"""How far a run has come, read from storage alone."""

from collections import Counter
from typing import Any

from raycert.analysis.derive import CellResults
from raycert.analysis.results import Results


def status_of(results: Results) -> dict[str, Any]:
    """What `raycert status --json` prints. Its keys are public."""
    failures = results.failures.to_pylist()
    failed = Counter(row["cell_id"] for row in failures if row["example"] is not None)
    broken = results.failed_cells
    cells = []
    for found in results.sources:
        cell, done = found.cell, len(found.done)
        cells.append(
            cell.model_dump(include={"cell_id", "model", "measure", "scale", "std", "examples"})
            | {
                "examples_done": done,
                "failed": cell.examples - done if cell.cell_id in broken else failed[cell.cell_id],
                "draws": found.draws if isinstance(found, CellResults) else None,
                "seconds": found.seconds if isinstance(found, CellResults) else None,
            }
        )
    attempts = results.store.attempts()
    keys = "started", "updated", "finished", "outcome", "devices"
    return {
        "run": results.store.location,
        "complete": results.complete,
        "examples": sum(cell["examples"] for cell in cells),
        "examples_done": sum(cell["examples_done"] for cell in cells),
        "cells": cells,
        "superseded_cells": len(results.manifest.cells) - len(results.current),
        "failures": failures,
        "pending": [each.model_dump() for each in results.pending],
        "attempts": len(attempts),
        "last_attempt": {key: attempts[-1].get(key) for key in keys} if attempts else None,
    }
