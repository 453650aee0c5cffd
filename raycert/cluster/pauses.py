"""Pausing a node that fails work, since the fault may be its own, such as a missing mount.

A broken node fails at once and is free again, so left alone it would fail every cell in turn.
"""

import time

from raycert.work import Job, Unit

PAUSE_SECONDS = 60.0


class NodePauses:
    def __init__(self) -> None:
        self._paused_until: dict[str | None, float] = {}
        self._first_node_to_fail: dict[str, str] = {}  # by the cell's id

    def is_paused(self, node: str | None) -> bool:
        return time.monotonic() < self._paused_until.get(node, 0)

    def pause_after_failure(self, node: str, job: Job, working: set[str]) -> bool:
        """Pause `node` so that another can try `job`. False if the cell itself counts as failed."""
        # Before its first unit, a cell has worked nowhere: if two nodes fail it, it is at fault.
        if not isinstance(job, Unit):
            first = self._first_node_to_fail.setdefault(job.cell.id, node)
            if first != node:
                self._paused_until.pop(first, None)
                return False
        if not working - {node}:
            return False
        self._paused_until[node] = time.monotonic() + PAUSE_SECONDS
        return True
