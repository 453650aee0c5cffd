"""The Ray actor that holds a worker."""

import platform
from importlib import metadata

import ray

from raycert import locations
from raycert.errors import InputError
from raycert.sweep.sweep import Resources
from raycert.work import Answer, CellError, Job, Lost


class Actor:
    def start(
        self, version: str, gpus: float | None, threads: int, resources: Resources
    ) -> str | InputError:
        """Answers with the node's name, or with why this node cannot work as asked."""
        node_id = ray.get_runtime_context().get_node_id()
        self._node = f"{platform.node()} ({ray.util.get_node_ip_address()}, id {node_id[:8]})"
        if (own := metadata.version("raycert")) != version:
            return InputError(
                f"node {self._node} has raycert {own}, and the driver has {version}: install one "
                "version on every node"
            )
        from raycert.sampling.host import Host  # the driver never needs torch

        locations.use_long_retries()
        try:
            self._host = Host(gpus, threads, resources)
        except InputError as error:
            return InputError(f"on node {self._node}: {error}")
        return self._node

    def ping(self) -> str:
        return self._node

    def run(self, job: Job) -> Answer | CellError | Lost:
        return self._host.run(job)
