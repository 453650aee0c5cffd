"""Plain Ray actors, one call in flight each. This loop owns deadlines and replacement."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from raycert.cluster.actor import Actor
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import CellError, Job, Lost, Outcome

POLL_SECONDS = 0.2
CENSUS_SECONDS = 2.0
FAILED_STARTS = 8  # in a row, with no worker alive


@dataclass(eq=False)
class _Slot:
    actor: Any
    node: str | None = None  # known once the actor has answered
    held: str | None = None
    job: Job | None = None
    deadline: float = float("inf")


class RayPool:
    """Fills the cluster as it grows and shrinks, or keeps `resources.workers` actors."""

    def __init__(self, resources: Resources, tell: Callable[[str], None], *, local: bool) -> None:
        self._resources, self._tell, self._local = resources, tell, local
        self._remote: Any = ray.remote(Actor)
        self._slots: set[_Slot] = set()
        self._idle: list[_Slot] = []
        self._calls: dict[Any, _Slot] = {}
        self._census_at = 0.0
        self._deserted_since: float | None = None
        self._told_waiting = False
        self._failed_starts = 0
        if local:
            self._check_this_machine()

    @property
    def size(self) -> int:
        return max(1, len(self._slots))

    def step(self, next_job: Callable[[str | None], Job | None]) -> list[Outcome]:
        if time.monotonic() >= self._census_at:
            self._census()
        while self._idle and (job := next_job(self._idle[-1].held)):
            slot = self._idle.pop()
            slot.job, slot.held = job, job.cell.classifier_id
            slot.deadline = time.monotonic() + self._resources.call_timeout
            self._calls[slot.actor.run.remote(job)] = slot
        # Answers are read before deadlines, in case it was the driver that stalled.
        outcomes = [self._finish(call) for call in self._ended()]
        now = time.monotonic()
        hung = [call for call, slot in self._calls.items() if slot.deadline < now]
        reason = f"no answer within 'call_timeout', {self._resources.call_timeout:g} s"
        outcomes += [self._lose(self._calls.pop(call), reason) for call in hung]
        return [outcome for outcome in outcomes if outcome]

    def close(self) -> None:
        for slot in self._slots:
            ray.kill(slot.actor)

    def _ended(self) -> list[Any]:
        calls = list(self._calls)
        if not calls:
            time.sleep(POLL_SECONDS)
        elif ray.wait(calls, timeout=POLL_SECONDS)[0]:
            return list(ray.wait(calls, num_returns=len(calls), timeout=0)[0])
        return []

    def _finish(self, call: Any) -> Outcome | None:
        slot = self._calls.pop(call)
        try:
            result = ray.get(call, timeout=self._resources.call_timeout)
        except RayError as error:
            return self._lose(slot, f"the worker died ({_first_line(error)})")
        if isinstance(result, InputError):
            raise result
        if isinstance(result, Lost):
            # A fresh process, since an error on a GPU can spoil every later call.
            return self._lose(slot, result.reason)
        self._idle.append(slot)
        job, slot.job, slot.deadline = slot.job, None, float("inf")
        if job is None:
            slot.node, self._failed_starts = result, 0
            return None
        if isinstance(result, CellError) and not self._local:
            result = CellError(f"on node {slot.node}: {result}")
        return Outcome(job, result)

    def _lose(self, slot: _Slot, reason: str) -> Outcome | None:
        ray.kill(slot.actor)  # `ray.cancel` does nothing to a call that hangs
        self._slots.remove(slot)
        self._census_at = 0.0
        if slot.job is None:
            self._failed_starts += 1
            if self._failed_starts >= FAILED_STARTS and not self._has_workers():
                raise RaycertError(f"workers do not start: {reason}. Is raycert on every node?")
            return None
        reason = f"{reason}, on node {slot.node}"
        self._tell(f"Warning: {slot.job.cell.title}: {reason}")
        return Outcome(slot.job, Lost(reason))

    def _census(self) -> None:
        self._census_at = time.monotonic() + CENSUS_SECONDS
        nodes = _nodes()
        cpus, gpus = self._needs(nodes)
        room = sum(_room(node, cpus, gpus) for node in nodes)
        asked = self._resources.workers
        # On a cluster, actors that do not fit yet are what makes an autoscaler add nodes.
        wanted = min(asked or room, room) if self._local else asked or max(room, 1)
        for _ in range(wanted - len(self._slots)):
            slot = _Slot(self._remote.options(num_cpus=cpus, num_gpus=gpus).remote())
            self._slots.add(slot)
            use_gpus = gpus and self._resources.gpus_per_worker  # None: if torch can use it
            self._calls[slot.actor.start.remote(use_gpus, self._resources.batch_size, cpus)] = slot
        self._mind_the_wait(cpus, gpus, room)

    def _needs(self, nodes: list[dict[str, float]]) -> tuple[int, float]:
        gpus = self._resources.gpus_per_worker
        if gpus is None:
            gpus = float(any(node.get("GPU") for node in nodes))
        return self._resources.cpus_per_worker or 1, gpus

    def _has_workers(self) -> bool:
        return any(slot.node for slot in self._slots)

    def _mind_the_wait(self, cpus: int, gpus: float, room: int) -> None:
        """Ray would wait for ever, and all but silently, for resources that are not there."""
        if self._has_workers():
            self._deserted_since, self._told_waiting = None, False
            return
        self._deserted_since = self._deserted_since or time.monotonic()
        waited, limit = time.monotonic() - self._deserted_since, self._resources.wait_timeout
        need = f"a node with {cpus} CPU and {gpus:g} GPU free"
        if waited > limit:
            raise RaycertError(
                f"no worker started within 'wait_timeout', {limit:g} s: add {need}, "
                "or ask for less under 'resources'"
            )
        if not self._told_waiting and (not room or waited > 30):
            self._tell(f"Waiting up to {limit:g} s for {need}.")
            self._told_waiting = True

    def _check_this_machine(self) -> None:
        [node] = _nodes()
        cpus, gpus = self._needs([node])
        room, asked = _room(node, cpus, gpus), self._resources.workers or 0
        if not room:
            raise InputError(
                f"a worker asks for {cpus} CPU and {gpus:g} GPU, and this machine has "
                f"{node.get('CPU', 0):g} and {node.get('GPU', 0):g}: lower 'cpus_per_worker' or "
                "'gpus_per_worker', or submit to a cluster with --address"
            )
        if asked > room:
            self._tell(f"Note: this machine has room for {room} of the {asked} workers.")


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _room(node: dict[str, float], cpus: int, gpus: float) -> int:
    by_cpus = int(node.get("CPU", 0) // cpus)
    # A fraction never spans two GPUs.
    return min(by_cpus, int(node.get("GPU", 0)) * int(1 / gpus + 1e-9)) if gpus else by_cpus


def _first_line(error: RayError) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
