"""The Ray actor round a worker."""

import platform

import ray

from raycert.errors import InputError
from raycert.work import Answer, CellError, Job, Lost


class Actor:
    def start(self, gpus: float | None, batch_size: int | None, threads: int) -> str | InputError:
        """Answers with the node's name, or with why this node cannot work as asked."""
        from raycert.sampling.host import Host  # the driver never needs torch

        node = f"{platform.node()} ({ray.util.get_node_ip_address()})"
        try:
            self._host = Host(gpus, batch_size, threads)
        except InputError as error:
            return InputError(f"on node {node}: {error}")
        return node

    def run(self, job: Job) -> Answer | CellError | Lost:
        return self._host.run(job)
