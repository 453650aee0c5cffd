"""Finding the winning class, and the runner-up, with few passes over the logits."""

import torch
from torch import Tensor

NON_FINITE = -1  # the vote of a draw with a non-finite logit

_GROUP = 64  # classes
_FEWEST_TO_NARROW = 8 * _GROUP


def votes_of(logits: Tensor) -> Tensor:
    """Each row's class, the lowest among equals, or `NON_FINITE`."""
    return votes_and_contenders(logits)[0]


def votes_and_contenders(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The votes, and some of each row's logits, among which are its two best."""
    # On a CPU, torch finds a maximum or a sum several times faster than an index or a flag.
    is_wide = logits.is_cpu and logits.is_floating_point() and logits.shape[1] >= _FEWEST_TO_NARROW
    if not (is_wide and logits.sum(1).isfinite().all()):
        return logits.argmax(1).where(logits.isfinite().all(1), NON_FINITE), logits
    classes = _contending_classes(logits)
    contenders = logits.gather(1, classes)
    return classes.gather(1, contenders.argmax(1, keepdim=True))[:, 0], contenders


def _contending_classes(logits: Tensor) -> Tensor:
    """In rising order: the two groups with the best logits, and the classes in no whole group."""
    rows, width = logits.shape
    grouped = width - width % _GROUP
    maxima = logits[:, :grouped].unflatten(1, (-1, _GROUP)).amax(2)
    best = maxima.argmax(1, keepdim=True)
    second = maxima.scatter_(1, best, -torch.inf).argmax(1, keepdim=True)
    groups = torch.stack([best.minimum(second), best.maximum(second)], 1)
    classes = (groups * _GROUP + torch.arange(_GROUP)).flatten(1)
    return torch.cat([classes, torch.arange(grouped, width).expand(rows, -1)], 1)
