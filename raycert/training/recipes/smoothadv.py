"""Training on l2 attacks against the smoothed classifier (Salman et al., 2019)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from raycert.sweep.fields import Count, Positive, Section
from raycert.training.batch import Batch, Draw, log_probabilities

RISE = 0.25  # the share of training over which the attack's radius rises from 0


class SmoothAdv(Section):
    epsilon: Positive | None = None  # in units; by default twice the noise's deviation
    steps: Count = 2
    copies: Annotated[Count, Field(le=1024)] = 2

    def __call__(self, model: nn.Module, batch: Batch) -> Tensor:
        noisy = batch.draw_noise()
        model.eval()  # the attack's passes must not move batch norm's statistics
        attacked = self._attacked(model, batch, noisy)
        model.train()
        return F.nll_loss(log_probabilities(model, attacked, noisy, self.copies).mean(2), batch.y)

    def _attacked(self, model: nn.Module, batch: Batch, noisy: Draw) -> Tensor:
        """Projected steps up the gradient of -log P(y), with P the copies' mean probabilities."""
        radius = (self.epsilon or 2 * batch.std) * min(1, batch.progress / RISE)
        units, shift = batch.units, torch.zeros_like(batch.x)
        for _ in range(self.steps):
            point = batch.x + units * shift.requires_grad_()
            log_sum = log_probabilities(model, point, noisy, self.copies).logsumexp(2)
            [gradient] = torch.autograd.grad(F.nll_loss(log_sum, batch.y, reduction="sum"), shift)
            shift = shift.detach() + 2 * radius / self.steps * _directions(gradient)
            shift = shift.renorm(p=2, dim=0, maxnorm=radius)
        return batch.x + units * shift


def _directions(gradient: Tensor) -> Tensor:
    """Each row at length 1, or 0. In float64, as a sure example's squares underflow in float32."""
    rows = F.normalize(gradient.flatten(1).double(), eps=1e-100)
    return rows.float().reshape(gradient.shape)
