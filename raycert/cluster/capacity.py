"""What a worker asks of Ray, and how many such workers the cluster has room for."""

from typing import NamedTuple

from raycert.sweep.sweep import Resources

Node = dict[str, float]  # its resources, by Ray's names


class Need(NamedTuple):
    cpus: int
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus} CPU and {self.gpus:g} GPU"

    def room(self, nodes: list[Node]) -> int:
        return sum(map(self._room_on, nodes))

    def _room_on(self, node: Node) -> int:
        by_cpus = int(node.get("CPU", 0) // self.cpus)
        if not self.gpus:
            return by_cpus
        per_gpu = int(1 / self.gpus + 1e-9)  # a worker's fraction never spans two GPUs
        return min(by_cpus, int(node.get("GPU", 0)) * per_gpu)


def need_of(resources: Resources, nodes: list[Node], has_used_gpu: bool = False) -> Need:
    """Unless the sweep says, a worker takes a GPU from when the cluster first shows one.

    It never goes back to CPUs: if every GPU is pre-empted, waiting for one is the quicker way.
    """
    gpus = resources.gpus_per_worker
    if gpus is None:
        has_gpus = any(node.get("GPU") for node in nodes)
        gpus = 1.0 if has_used_gpu or has_gpus else 0.0
    return Need(resources.cpus_per_worker or 1, gpus)
