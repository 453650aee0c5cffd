"""Telling a node's fault, such as a missing mount, from a cell's.

A broken node fails at once and is free again, so left alone it would fail every cell in turn.
"""

import time

from raycert.work import Job, Unit

REST_SECONDS = 60.0


class Suspects:
    def __init__(self) -> None:
        self._rest_until: dict[str | None, float] = {}
        self._first_to_fail: dict[str, str] = {}  # cell: node

    def rests(self, node: str | None) -> bool:
        return time.monotonic() < self._rest_until.get(node, 0)

    def takes_the_blame(self, node: str, job: Job, working: set[str]) -> bool:
        """Whether `node`, which could not do `job`, is to rest while another node tries."""
        if not isinstance(job, Unit):  # the cell has yet to work anywhere, so two nodes settle it
            first = self._first_to_fail.setdefault(job.cell.id, node)
            if first != node:
                self._rest_until.pop(first, None)
                return False
        if not working - {node}:
            return False
        self._rest_until[node] = time.monotonic() + REST_SECONDS
        return True
