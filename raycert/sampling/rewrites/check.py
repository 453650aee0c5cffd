"""Hold a rewrite to the model as it was built."""

import math

import torch
from torch import Tensor, nn

from raycert.sampling.rewrites.catalogue import Forward
from raycert.sampling.torch_state import arithmetic
from raycert.sampling.voting import CLOSE


class Check:
    """Compares rewrites with `module` on noisy inputs. Use it under the cell's own arithmetic."""

    def __init__(self, module: nn.Module, noisy: Tensor) -> None:
        self._module = module
        self._noisy = noisy
        with arithmetic("float32", noisy.device):
            self._expected = module(noisy.clone()).float()
            again = module(noisy.clone())
        # Too little to reverse any vote but a close call.
        rounding = CLOSE / 4 * float(self._expected.abs().max())
        # Reduced precision may err about as much as it does without the rewrite.
        self._tolerance = rounding + 3 * _gap(module(noisy.clone()), self._expected)
        # Nothing can be held to a random model, or to logits that are not finite.
        self.can_tell = math.isfinite(self._tolerance) and _gap(again, self._expected) <= rounding

    def passes(self, forward: Forward, batch_size: int) -> bool:
        """Whether full and short batches give the model's logits, and NaN still comes through."""
        rows = torch.arange(max(batch_size, len(self._noisy)) + 2) % len(self._noisy)
        for batch in rows.split(batch_size):
            if not _gap(forward(self._noisy[batch]), self._expected[batch]) <= self._tolerance:
                return False
        spoilt = self._noisy[: min(2, batch_size)].clone()
        spoilt[0].view(-1)[spoilt[0].numel() // 2] = math.nan
        expected = self._module(spoilt.clone()).isfinite().all(1)
        return torch.equal(forward(spoilt).isfinite().all(1), expected)


def _gap(logits: Tensor, expected: Tensor) -> float:
    return float((logits - expected).abs().max()) if logits.shape == expected.shape else math.inf
