"""Stochastic gradient descent on a loss, one epoch at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling.models import Classifier
from raycert.sampling.noise import perturbed
from raycert.sampling.torch_state import seeded
from raycert.sweep.train import Train
from raycert.training import generators
from raycert.training.batch import Batch, Loss
from raycert.training.examples import TrainingSet

WARM_UP = 0.05  # of the steps
MOMENTUM, WEIGHT_DECAY = 0.9, 1e-4
LONGEST_GRADIENT = 1.0  # lets one learning rate serve networks with and without batch norm
REPORT_STEPS = 50


class Score(NamedTuple):
    """How the epoch has gone so far."""

    epoch: int
    share_done: float  # of all epochs
    loss: float
    accuracy: float  # under noise, on one batch in `REPORT_STEPS`


class Trainee(nn.Module):
    """The classifier as a loss gets it: `train()` leaves a denoiser in eval mode."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self._classifier, self.network = classifier.eval(), classifier.network

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self._classifier(x)
        return logits

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        self.network.train(mode)
        return self


class Fitting:
    """Trains `classifier.network` in place. The measures take turns, one batch each."""

    def __init__(
        self,
        classifier: Classifier,
        examples: TrainingSet,
        measures: Sequence[Measure],
        settings: Train,
        loss: Loss,
    ) -> None:
        self._examples, self._measures, self._settings = examples, measures, settings
        self._model, self._loss = Trainee(classifier).to(examples.device), loss
        _check_outputs(classifier, examples)
        self._weights = list(classifier.network.parameters())
        self._optimizer = torch.optim.SGD(
            self._weights, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY, nesterov=True
        )
        self._generator = torch.Generator().manual_seed(settings.seed)
        self.epochs_done = 0

    def epoch(self) -> Iterator[Score]:
        examples, settings, done = self._examples, self._settings, self.epochs_done
        batches = math.ceil(len(examples) / settings.batch_size)
        order = torch.randperm(len(examples), generator=self._generator).to(examples.device)
        total, seen, accuracies = torch.zeros((), device=examples.device), 0, []
        self._model.train()
        # Batches of even size: batch norm cannot take a last one of a single example.
        for step, rows in enumerate(order.tensor_split(batches), 1):
            x, y = examples.batch(rows)
            x = _shifted_and_mirrored(x, examples.bounds[0]) if settings.augment else x
            measure = self._measures[(done * batches + step - 1) % len(self._measures)]
            share = (done + (step - 0.5) / batches) / settings.epochs
            total += self._step(Batch(x, y, share, measure, self._generator)) * len(y)
            seen += len(y)
            if step % REPORT_STEPS == 0 or step == batches:
                _check_finite([total, *self._weights])
                accuracies.append(self._accuracy(perturbed(x, measure, step), y))
                yield Score(done + 1, share, float(total) / seen, sum(accuracies) / len(accuracies))
        self.epochs_done += 1

    def state(self) -> dict[str, Any]:
        """Between two epochs: all that the later ones depend on."""
        return {
            "epochs_done": self.epochs_done,
            "network": self._model.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "generator": self._generator.get_state(),
            "generators": generators.states(self._examples.device),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epochs_done = state["epochs_done"]
        self._model.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._generator.set_state(state["generator"])
        generators.restore(state["generators"], self._examples.device)

    def _step(self, batch: Batch) -> Tensor:
        loss = self._loss(self._model, batch)
        self._optimizer.param_groups[0]["lr"] = self._settings.learning_rate * _pace(batch.progress)
        self._optimizer.zero_grad()  # only now, since a loss's own attack may leave gradients
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights, LONGEST_GRADIENT)
        self._optimizer.step()
        return loss.detach()

    def _accuracy(self, noisy: Tensor, y: Tensor) -> float:
        """Leaves no trace in the weights, or in torch's generators."""
        with torch.no_grad(), seeded(0, noisy.device):
            logits = self._model.eval()(noisy)
        self._model.train()
        return float((logits.argmax(1) == y).float().mean())


def _pace(share: float) -> float:
    """A linear warm-up, then half a cosine down to zero."""
    return min(1, share / WARM_UP) * (1 + math.cos(math.pi * share)) / 2


def _shifted_and_mirrored(x: Tensor, background: float) -> Tensor:
    """Each image moved by up to an eighth of its height, and half of them mirrored."""
    count, _, height, width = x.shape
    most = height // 8
    down, right = torch.randint(2 * most + 1, (2, count, 1), device=x.device)
    rows = down + torch.arange(height, device=x.device)
    columns = right + torch.arange(width, device=x.device)
    columns = columns.where(torch.rand(count, 1, device=x.device) < 0.5, columns.flip(1))
    image = torch.arange(count, device=x.device)[:, None, None]
    padded = F.pad(x, (most,) * 4, value=background)
    return padded[image, :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2).contiguous()


def _check_outputs(classifier: Classifier, examples: TrainingSet) -> None:
    with torch.no_grad():
        shape = classifier(examples.batch(torch.zeros(2, dtype=torch.int64))[0]).shape
    if len(shape) != 2 or shape[1] < examples.num_classes:
        raise InputError(
            f"it turns 2 inputs into shape {tuple(shape)}, but the labels run to "
            f"{examples.num_classes - 1}: make it return one logit for each class"
        )


def _check_finite(tensors: Sequence[Tensor]) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise InputError(
            "the loss or the weights are no longer finite: lower 'train.learning_rate'"
        )
