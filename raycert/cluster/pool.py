"""Plain Ray actors, one call in flight each. This loop owns deadlines and replacement."""

import math
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, RayError

from raycert.cluster.actor import Actor, Unfit, at_full_priority
from raycert.cluster.capacity import Need, Node, need_of
from raycert.cluster.crashes import ClusterCrashes
from raycert.cluster.pauses import NodePauses
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import Answer, CellError, Job, Lost, Outcome

POLL_SECONDS = 0.2
# A wait costs time for every call in flight. So after one answer, it lingers for more, by this much
# a call: 20 ms with a thousand workers, and not at all with a few.
LINGER_SECONDS = 2e-5
RESIZE_SECONDS = 1.0
STARTS_PER_RESIZE = 100  # asking for a thousand actors at once would hold up the rest
# With no worker alive, give up after this many failed starts beyond one for each actor that fits.
SPARE_STARTS = 8
START_SECONDS = 30.0  # an actor that fits and takes longer to start is waiting for other jobs


@dataclass(eq=False)
class _Slot:
    """One actor, and what the pool knows of it."""

    actor: Any
    need: Need
    crashes: ClusterCrashes
    node: str | None = None  # known once the actor has answered
    loaded: str | None = None  # the id of the classifier that it has in memory
    job: Job | None = None
    deadline: float = math.inf


class RayPool:
    """Fills the cluster as it grows and shrinks, or keeps `resources.workers` actors."""

    def __init__(self, resources: Resources, tell: Callable[[str], None], *, local: bool) -> None:
        self._resources, self._tell, self._local = resources, tell, local
        self._remote: Any = ray.remote(runtime_env=at_full_priority())(Actor)
        self._id = uuid.uuid4().hex
        self._version = metadata.version("raycert")
        self._need, self._room = need_of(resources, list(_nodes().values())), 0
        self._slots: set[_Slot] = set()
        # Each slot is in one of the four below. Paused and unusable actors are kept alive, or Ray
        # would put their replacements on the same node.
        self._calls: dict[Any, _Slot] = {}
        self._idle: list[_Slot] = []
        self._paused: list[_Slot] = []
        self._unusable: dict[_Slot, Unfit] = {}
        self._without_cuda: dict[str, str] = {}  # by node id: why its GPUs do not count
        self._other_gpus_awaited_until = 0.0
        self._has_used_gpu = self._has_had_worker = False
        self._pauses = NodePauses()
        self._resize_at = 0.0
        self._no_workers_since: float | None = None
        self._told: set[str] = set()
        self._failed_starts = 0
        self._int8_models: dict[str | None, Any] = {}  # by hash, in Ray's object store
        if local:
            self._check_this_machine()

    @property
    def size(self) -> int:
        return max(1, min(len(self._slots), self._room))

    def step(self, next_job: Callable[[str | None], Job | None]) -> list[Outcome]:
        resize_is_due = time.monotonic() >= self._resize_at
        if resize_is_due:
            self._resize()
        while self._idle and (job := next_job(self._idle[-1].loaded)):
            slot = self._idle.pop()
            slot.job, slot.loaded = job, job.cell.classifier_id
            self._watch(slot.actor.run.remote(*self._as_sent(job)), slot)
        # Answers are read first: if the driver stalled, an overdue call may well have ended.
        outcomes = [self._finish(call) for call in self._ended()]
        if resize_is_due:
            outcomes += self._give_up_on_hung()
        return [outcome for outcome in outcomes if outcome]

    def close(self) -> None:
        for slot in self._slots:
            ray.kill(slot.actor)

    def _as_sent(self, job: Job) -> tuple[Any, ...]:
        """An int8 model travels apart, so that a node fetches it once and not with every unit."""
        cell = job.cell
        if cell.int8_model is None:
            return (job,)
        if cell.int8_sha256 not in self._int8_models:
            self._int8_models[cell.int8_sha256] = ray.put(cell.int8_model)
        without_model = replace(job, cell=replace(cell, int8_model=None))
        return without_model, self._int8_models[cell.int8_sha256]

    def _watch(self, call: Any, slot: _Slot) -> None:
        slot.deadline = time.monotonic() + self._resources.call_timeout
        self._calls[call] = slot

    def _ended(self) -> list[Any]:
        calls = list(self._calls)
        if not calls:
            time.sleep(POLL_SECONDS)
        elif ray.wait(calls, timeout=POLL_SECONDS)[0]:
            linger = LINGER_SECONDS * len(calls)
            return list(ray.wait(calls, num_returns=len(calls), timeout=linger)[0])
        return []

    def _give_up_on_hung(self) -> list[Outcome | None]:
        now = time.monotonic()
        hung = [call for call, slot in self._calls.items() if slot.deadline < now]
        reason = f"no answer within 'call_timeout', {self._resources.call_timeout:g} s"
        return [self._discard(self._calls.pop(call), reason) for call in hung]

    def _finish(self, call: Any) -> Outcome | None:
        slot = self._calls.pop(call)
        try:
            result = ray.get(call, timeout=self._resources.call_timeout)
        except RayError as error:
            if slot.job:
                self._ping_idle_actors()
            return self._discard(slot, f"the worker died ({_cause(error)})")
        if isinstance(result, Lost):
            # A fresh process, since an error on a GPU can spoil every later call.
            return self._discard(slot, result.reason)
        job = slot.job
        slot.job, slot.deadline = None, math.inf
        if job:
            return self._answered(slot, job, result)
        if isinstance(result, Unfit):
            self._unusable[slot] = result
            if result.could_use_cpus:
                self._other_gpus_awaited_until = time.monotonic() + START_SECONDS
        else:
            slot.node, self._failed_starts = result, 0
            self._has_had_worker = True
            self._has_used_gpu |= slot.need.gpus > 0
            self._release(slot)
        return None

    def _answered(self, slot: _Slot, job: Job, result: Answer | CellError) -> Outcome:
        outcome = Outcome(job, result)
        if isinstance(result, CellError) and not self._local:
            reason = f"on node {slot.node}: {result}"
            slot.loaded = None
            outcome = Outcome(job, CellError(reason))
            if self._pauses.pause_after_failure(str(slot.node), job, self._working_nodes()):
                self._tell_once(f"Warning: {job.cell.title}: {reason}. Trying another node.")
                outcome = Outcome(job, Lost(reason))
            self._reassign()
        self._release(slot)
        return outcome

    def _release(self, slot: _Slot) -> None:
        if slot.need != self._need:
            self._remove(slot)  # it was started before the cluster had a GPU
        elif self._pauses.is_paused(slot.node):
            self._paused.append(slot)
        else:
            self._idle.append(slot)

    def _ping_idle_actors(self) -> None:
        """Find a lost node's other actors now, or each would use up one of the job's retries."""
        while self._idle:
            slot = self._idle.pop()
            self._watch(slot.actor.ping.remote(), slot)

    def _discard(self, slot: _Slot, reason: str) -> Outcome | None:
        self._remove(slot)
        if slot.job:
            self._resize_at = 0.0
            reason = f"{reason}, on node {slot.node}"
            if rewrite := slot.crashes.blame():
                reason += f", while it tried the speed-up '{rewrite}', which is now left out"
            self._tell(f"Warning: {slot.job.cell.title}: {reason}")
            return Outcome(slot.job, Lost(reason))
        if slot.node is None:
            self._failed_starts += 1
            if self._failed_starts >= self._room + SPARE_STARTS and not self._working_nodes():
                raise RaycertError(f"workers do not start: {reason}. Is raycert on every node?")
            self._tell_once(f"Warning: a worker did not start: {reason}")
        return None

    def _remove(self, slot: _Slot) -> None:
        ray.kill(slot.actor)  # `ray.cancel` does nothing to a call that hangs
        self._slots.remove(slot)

    def _resize(self) -> None:
        nodes = _nodes()
        self._note_nodes_without_cuda(nodes)
        self._choose_need(nodes)
        self._room = self._need.room(list(nodes.values()))
        self._remove_outdated(nodes)
        self._reassign()
        asked = self._resources.workers
        wanted = min(asked + len(self._unusable), self._room) if asked else self._room
        if not self._local:
            # Actors that do not fit yet are what makes an autoscaler add nodes.
            wanted = max(wanted, asked or 1)
            if self._has_had_worker:  # so a pre-empted node is waited for, even beside unfit ones
                wanted = max(wanted, len(self._unusable) + 1)
        for _ in range(min(wanted - len(self._slots), STARTS_PER_RESIZE)):
            self._start_one()
        self._check_for_workers()
        self._resize_at = time.monotonic() + RESIZE_SECONDS

    def _note_nodes_without_cuda(self, nodes: dict[str, Node]) -> None:
        """One broken GPU says nothing of its node's others, whose actors take longer to answer."""
        is_overdue = time.monotonic() > self._other_gpus_awaited_until
        for unfit, actors in Counter(self._unusable.values()).items():
            room = self._need.room([nodes.get(unfit.node_id, {})])
            if unfit.could_use_cpus and (actors >= room or is_overdue):
                self._without_cuda[unfit.node_id] = unfit.reason

    def _choose_need(self, nodes: dict[str, Node]) -> None:
        with_cuda = [node for node_id, node in nodes.items() if node_id not in self._without_cuda]
        self._need = need_of(self._resources, with_cuda, self._has_used_gpu)
        if self._without_cuda and not self._need.gpus:
            self._tell_once(
                f"Warning: {next(iter(self._without_cuda.values()))}, so the CPUs do the work. "
                "Check the NVIDIA driver and the torch build, or set 'gpus_per_worker' to 0."
            )

    def _remove_outdated(self, nodes: dict[str, Node]) -> None:
        """Actors that will never work, and would take the place of ones that can."""
        for slot, unfit in list(self._unusable.items()):
            if slot.need != self._need or unfit.node_id not in nodes:
                del self._unusable[slot]
                self._remove(slot)
        for call, slot in list(self._calls.items()):
            if slot.node is None and slot.need != self._need:
                self._remove(self._calls.pop(call))

    def _reassign(self) -> None:
        """Put each actor that has no call where it now belongs."""
        idle, paused = self._idle, self._paused
        self._idle, self._paused = [], []
        for slot in idle:
            self._release(slot)
        for slot in paused:
            if self._pauses.is_paused(slot.node):
                self._paused.append(slot)
            else:
                self._watch(slot.actor.ping.remote(), slot)  # its node may have gone since

    def _start_one(self) -> None:
        cpus, gpus = self._need
        actor = self._remote.options(num_cpus=cpus, num_gpus=gpus).remote()
        slot = _Slot(actor, self._need, ClusterCrashes(self._id))
        self._slots.add(slot)
        start = actor.start.remote(self._version, gpus, cpus, self._resources, slot.crashes)
        self._calls[start] = slot  # with no deadline: it may be waiting for a node

    def _working_nodes(self) -> set[str]:
        nodes = {slot.node for slot in self._slots}
        return {node for node in nodes if node and not self._pauses.is_paused(node)}

    def _check_for_workers(self) -> None:
        """Ray would wait for ever, and all but silently, for resources that are not there."""
        errors = [InputError(unfit.reason) for unfit in self._unusable.values()]
        limit = self._resources.wait_timeout
        waiting = f"Waiting up to {limit:g} s for a node with {self._need} free."
        if errors and len(errors) == len(self._slots):
            raise errors[0]
        if self._working_nodes():
            for error in errors:
                self._tell_once(f"Warning: {error}. Other workers carry on.")
            self._no_workers_since = None
            self._told.discard(waiting)
            return
        self._no_workers_since = self._no_workers_since or time.monotonic()
        waited = time.monotonic() - self._no_workers_since
        if waited > limit and errors:
            raise errors[0]
        if waited > limit:
            raise RaycertError(
                f"no worker started within 'wait_timeout', {limit:g} s: add a node with "
                f"{self._need} free, or ask for less under 'resources'"
            )
        if not self._room or waited > START_SECONDS:
            self._tell_once(waiting)

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._tell(text)

    def _check_this_machine(self) -> None:
        [node] = _nodes().values()
        room, asked = self._need.room([node]), self._resources.workers or 0
        if not room:
            raise InputError(
                f"a worker asks for {self._need}, and this machine has {node.get('CPU', 0):g} and "
                f"{node.get('GPU', 0):g}: lower 'cpus_per_worker' or 'gpus_per_worker', or submit "
                "to a cluster with --address"
            )
        if asked > room:
            self._tell(f"Note: this machine has room for {room} of the {asked} workers.")


def _nodes() -> dict[str, Node]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def _cause(error: RayError) -> str:
    if isinstance(error, ActorUnavailableError):
        return "it or its node stopped answering"
    if "its node has died" in str(error):
        return "its node is gone, or out of reach"
    cause = getattr(error, "cause", None) or error
    lines = str(cause).strip().splitlines() or [""]
    # Ray puts what a constructor raised, such as a missing module, last.
    line = lines[-1] if getattr(error, "actor_init_failed", False) else lines[0]
    return f"{type(cause).__name__}: {line}"
