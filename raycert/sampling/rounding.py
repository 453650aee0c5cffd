"""Which differences between logits are no more than float32's rounding."""

import math

import torch
from torch import Tensor

CLOSE = 1e-4  # as a share of the leading logits; rounding is usually a hundred times less
# For each precision, a relative change of an input after which the model rounds afresh.
ROUNDING_STEPS = {"float32": 1e-5, "tf32": 2**-11, "float16": 2**-11, "bfloat16": 2**-8}
_TINY = torch.finfo(torch.float32).tiny


def gap(logits: Tensor, expected: Tensor) -> float:
    """The largest difference, as a share of the leading logits. NaN if either holds one."""
    if logits.shape != expected.shape:
        return math.inf
    if _are_probabilities(expected):
        # A confident softmax gives 0 and 1, to within rounding, whatever goes on before it.
        logits, expected = (each.float().clamp(min=_TINY).log() for each in (logits, expected))
    sizes = expected.abs().clamp(min=_size(expected.topk(2).values))
    return float(((logits - expected).abs() / sizes).max())


def close_calls(logits: Tensor) -> list[int]:
    """The finite rows whose two best classes are within rounding of each other."""
    leaders = logits.float().topk(2).values
    rows = (leaders[:, 0] - leaders[:, 1] <= CLOSE * _size(leaders)).nonzero().view(-1)
    # So many ties are the model's nature, not rounding, and would be slow to decide one by one.
    if len(rows) > max(4, len(logits) // 16):
        return []
    return rows[logits[rows].isfinite().all(1)].tolist()


def _are_probabilities(rows: Tensor) -> bool:
    return bool((rows >= 0).all() and ((rows.sum(1) - 1).abs() < 0.01).all())


def _size(leaders: Tensor) -> float:
    # Only the leaders count, since a model may mask classes with a logit like -1e9.
    return max(float(leaders.abs().nan_to_num(0, 0).max()), _TINY)
