"""Long calls as Ray tasks, each with a whole GPU if it gets one."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raycert.cluster.actor import at_full_priority, gpu_mismatch
from raycert.cluster.capacity import Need, Node, need_of
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources

POLL_SECONDS = 0.5
RETRIES = 3  # of a task whose process or node dies

T = TypeVar("T")
Tell = Callable[[str], None]
Task = Callable[[float, Tell], T]  # it is given its number of GPUs, and a way to tell its progress


def run_tasks(tasks: Mapping[str, Task[T]], resources: Resources, tell: Tell) -> Iterator[T]:
    """Yield each result as it arrives. A failure is raised only when the others have ended."""
    cpus, gpus = need_of(resources, _nodes())
    need = Need(cpus, math.ceil(gpus))
    tell(f"Starting {len(tasks):,} Ray tasks, each with {need}.")
    # On this node, so that losing another one cannot take the queue with it.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    priority = at_full_priority()
    lines = Queue(
        actor_options={"num_cpus": 0, "scheduling_strategy": here, "runtime_env": priority}
    )
    remote: Any = ray.remote(
        num_cpus=need.cpus, num_gpus=need.gpus, max_retries=RETRIES, runtime_env=priority
    )(_call)
    version = metadata.version("raycert")
    calls = {
        remote.remote(task, name, need.gpus, lines, version): name for name, task in tasks.items()
    }
    failures, room_seen_at = [], time.monotonic()
    while calls:
        ended = ray.wait(list(calls), timeout=POLL_SECONDS)[0]
        for line in lines.get_nowait_batch(lines.size()):
            tell(line)
        for call in ended:
            name, result = calls.pop(call), _result(call)
            if isinstance(result, RaycertError):
                tell(f"{name}: failed: {result}")
                failures.append(type(result)(f"{name}: {result}"))
            else:
                yield result
        if need.room(_nodes()):
            room_seen_at = time.monotonic()
        elif calls and time.monotonic() - room_seen_at > resources.wait_timeout:
            raise RaycertError(  # Ray would wait for ever
                f"no node had {need} within 'wait_timeout', {resources.wait_timeout:g} s: add one, "
                "or ask for less under 'resources'"
            )
    if failures:
        raise failures[0]


def _call(task: Task[T], name: str, gpus: float, lines: Queue, version: str) -> T | RaycertError:
    if (own := metadata.version("raycert")) != version:
        return InputError(
            f"its node has raycert {own}, and the driver has {version}: install one version on "
            "every node"
        )
    if reason := gpu_mismatch(gpus):
        lines.put(
            f"{name}: Warning: on its node, {reason}: set 'gpus_per_worker' to 0 to use all CPUs."
        )
    try:
        return task(gpus, lambda line: lines.put(f"{name}: {line.strip()}"))
    except RaycertError as error:
        return error


def _result(call: Any) -> Any:
    try:
        return ray.get(call)
    except RayError as error:
        cause = getattr(error, "cause", None) or error
        return RaycertError(f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}")


def _nodes() -> list[Node]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
