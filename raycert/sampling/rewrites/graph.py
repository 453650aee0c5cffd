"""Record a forward pass as a CUDA graph, so that a batch costs the host one launch."""

from collections.abc import Callable

import torch
from torch import Tensor


class Graph:
    """Replays `forward` on up to `len(batch)` rows. Each result lasts until the next call."""

    def __init__(self, forward: Callable[[Tensor], Tensor], batch: Tensor) -> None:
        self._forward = forward  # the graph reads its weights
        self._inputs = batch.clone()
        forward(batch.clone())  # whatever compiles or measures does so now
        _refuse_waiting(forward, batch.clone())
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._logits = forward(self._inputs)

    def __call__(self, batch: Tensor) -> Tensor:
        self._inputs[: len(batch)] = batch
        self._graph.replay()
        return self._logits[: len(batch)]


def _refuse_waiting(forward: Callable[[Tensor], Tensor], batch: Tensor) -> None:
    """A model that waits for the GPU cannot be recorded, and trying can break torch's generator."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        forward(batch)
    finally:
        torch.cuda.set_sync_debug_mode(before)
