"""Making an example's noisy copies agree (Jeong and Shin, 2020)."""

import math
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from raycert.sweep.fields import Count, Number, Section
from raycert.training.batch import Batch, log_probabilities

Weight = Annotated[Number, Field(ge=0)]


class Consistency(Section):
    copies: Annotated[Count, Field(ge=2, le=1024)] = 2
    lam: Weight = 10.0
    eta: Weight = 0.5

    def __call__(self, model: nn.Module, batch: Batch) -> Tensor:
        """mean_i CE(p_i, y) + lam mean_i KL(P || p_i) + eta H(P), where P is the mean of p_i."""
        log_each = log_probabilities(model, batch.x, batch.draw_noise(), self.copies)
        log_mean = log_each.logsumexp(2) - math.log(self.copies)
        mean_log = log_each.mean(2)  # the first two terms are linear in log p_i
        divergence = (log_mean.exp() * (log_mean - mean_log)).sum(1).mean()
        entropy = -(log_mean.exp() * log_mean).sum(1).mean()
        return F.nll_loss(mean_log, batch.y) + self.lam * divergence + self.eta * entropy
