"""Hold a rewrite to the model as it was built."""

import math

import torch
from torch import Tensor, nn

from raycert.sampling.rewrites.catalogue import Forward
from raycert.sampling.rounding import CLOSE, gap
from raycert.sampling.torch_state import computing_in


class Check:
    """Compares rewrites with `module` on noisy inputs. Use it under the cell's own precision."""

    def __init__(self, module: nn.Module, noisy: Tensor) -> None:
        self._module = module
        self._noisy = noisy
        with computing_in("float32", noisy.device):
            self._expected = module(noisy.clone()).float()
            again = module(noisy.clone())
        # Too little to reverse any vote but a close call. On top of that, reduced precision may
        # err about as much as it does without the rewrite.
        self._tolerance = CLOSE / 4 + 3 * gap(module(noisy.clone()), self._expected)
        # Nothing can be held to a random model, to logits that are not finite, to logits that
        # hardly depend on the input, or to a few labels.
        is_steady = gap(again, self._expected) <= CLOSE / 4
        spread = gap(self._expected.roll(1, 0), self._expected)
        varies = 2 * self._tolerance + 25 * CLOSE < spread < math.inf
        are_labels = torch.equal(self._expected, self._expected.round())
        self.can_tell = is_steady and varies and not are_labels

    def agrees(self, forward: Forward, batch_size: int) -> bool:
        """Whether full and short batches give the model's logits."""
        rows = torch.arange(max(batch_size, len(self._noisy)) + 2) % len(self._noisy)
        batches = [forward(self._noisy[batch]).clone() for batch in rows.split(batch_size)]
        return gap(torch.cat(batches), self._expected[rows]) <= self._tolerance

    def passes(self, forward: Forward, batch_size: int) -> bool:
        """Whether a rewrite `agrees`, and NaN still comes through it."""
        if not self.agrees(forward, batch_size):
            return False
        spoilt = self._noisy[: min(2, batch_size)].clone()
        spoilt[0].view(-1)[spoilt[0].numel() // 2] = math.nan
        expected = self._module(spoilt.clone()).isfinite().all(1)
        return torch.equal(forward(spoilt).isfinite().all(1), expected)
