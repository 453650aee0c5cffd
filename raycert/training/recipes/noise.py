"""Cross-entropy on one noisy copy of each example (Cohen, Rosenfeld and Kolter, 2019)."""

from torch import Tensor, nn
from torch.nn import functional as F

from raycert.sweep.fields import Section
from raycert.training.batch import Batch


class Noise(Section):
    def __call__(self, model: nn.Module, batch: Batch) -> Tensor:
        noisy = batch.draw_noise()
        return F.cross_entropy(model(noisy(batch.x)), batch.y)
