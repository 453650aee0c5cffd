"""Stochastic gradient descent on noisy examples."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling.models import Classifier
from raycert.sampling.noise import perturbed
from raycert.sweep.train import Train
from raycert.training.examples import TrainingSet

WARM_UP = 0.05  # of the steps
MOMENTUM, WEIGHT_DECAY = 0.9, 1e-4
LONGEST_GRADIENT = 1.0  # lets one learning rate serve networks with and without batch norm
REPORT_STEPS = 50


class Score(NamedTuple):
    """How the epoch has gone so far, on noisy training examples."""

    epoch: int
    share_done: float  # of all epochs
    loss: float
    accuracy: float


def fit(
    classifier: Classifier, examples: TrainingSet, measures: Sequence[Measure], recipe: Train
) -> Iterator[Score]:
    """Train `classifier.network` in place. The measures take turns, one batch each."""
    classifier.to(examples.device).eval()
    _check_outputs(classifier, examples)
    weights = list(classifier.network.train().parameters())
    optimizer = torch.optim.SGD(
        weights, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY, nesterov=True
    )
    generator, turns = torch.Generator().manual_seed(recipe.seed), cycle(measures)
    batches = math.ceil(len(examples) / recipe.batch_size)
    for epoch in range(recipe.epochs):
        order = torch.randperm(len(examples), generator=generator).to(examples.device)
        totals, seen = torch.zeros(2, device=examples.device), 0
        # Batches of even size: batch norm cannot take a last one of a single example.
        for step, rows in enumerate(order.tensor_split(batches), 1):
            x, y = examples.batch(rows)
            x = _shifted_and_mirrored(x, examples.bounds[0]) if recipe.augment else x
            logits = classifier(perturbed(x, next(turns), generator))
            loss = F.cross_entropy(logits, y)
            share = (epoch + (step - 0.5) / batches) / recipe.epochs
            optimizer.param_groups[0]["lr"] = recipe.learning_rate * _pace(share)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, LONGEST_GRADIENT)
            optimizer.step()
            totals += torch.stack([loss.detach() * len(y), (logits.argmax(1) == y).sum()])
            seen += len(y)
            if step % REPORT_STEPS == 0 or step == batches:
                _check_finite([totals, *weights])
                yield Score(epoch + 1, share, *(totals / seen).tolist())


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
