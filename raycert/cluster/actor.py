"""The Ray actor that holds a worker."""

import os
import platform
from dataclasses import replace
from importlib import metadata
from typing import Any, NamedTuple

import ray

from raycert import locations
from raycert.errors import InputError
from raycert.sampling.crashes import Crashes
from raycert.sweep.sweep import Resources
from raycert.work import Answer, CellError, Job, Lost

NICENESS = "RAY_worker_niceness"


class Unfit(NamedTuple):
    """Why a node cannot work as asked."""

    node_id: str
    reason: str
    could_use_cpus: bool = False  # the sweep did not ask for the GPU that it lacks


class Actor:
    def start(
        self, version: str, gpus: float, threads: int, resources: Resources, crashes: Crashes
    ) -> str | Unfit:
        """Answers with the node's name, unless it is unfit."""
        node_id = ray.get_runtime_context().get_node_id()
        self._node = f"{platform.node()} ({ray.util.get_node_ip_address()}, id {node_id[:8]})"
        if (own := metadata.version("raycert")) != version:
            return Unfit(
                node_id,
                f"node {self._node} has raycert {own}, and the driver has {version}: install one "
                "version on every node",
            )
        if resources.gpus_per_worker is None and (reason := gpu_mismatch(gpus)):
            return Unfit(node_id, f"on node {self._node}, {reason}", could_use_cpus=True)
        from raycert.sampling.host import Host  # the driver never needs torch

        locations.use_long_retries()
        try:
            self._host = Host(gpus, threads, resources, crashes)
        except InputError as error:
            return Unfit(node_id, f"on node {self._node}: {error}")
        return self._node

    def ping(self) -> str:
        return self._node

    def run(self, job: Job, int8_model: bytes | None = None) -> Answer | CellError | Lost:
        if int8_model is not None:
            job = replace(job, cell=replace(job.cell, int8_model=int8_model))
        return self._host.run(job)


def gpu_mismatch(gpus: float) -> str | None:
    """Ray also counts Apple's GPUs, and those for which the driver or torch's build is wrong."""
    import torch

    if not gpus or torch.cuda.is_available():
        return None
    return f"Ray counts a GPU, but torch {torch.__version__} finds no CUDA device"


def at_full_priority() -> dict[str, Any]:
    """A runtime environment. At Ray's nice 15, any other work all but stops a worker."""
    return {"env_vars": {NICENESS: os.getenv(NICENESS, "0")}}
