"""Telling a built classifier from another that has the same files."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from raycert.maths.measures import Measure, UniformLinf
from raycert.sampling.inputs import Input, Read, read_ahead
from raycert.sampling.models.classifier import outputs_of
from raycert.sampling.noise import perturbed
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import is_out_of_memory
from raycert.sweep.behaviour import Behaviour, Fingerprint, has_changed

# Stored runs hold what these give, so none of it may change.
_ROWS = 4
_GROUPS = 16  # of classes, of which the largest logit is kept
_ROUND_GREY = UniformLinf(0.5)

_FINGERPRINT_EXAMPLES = 16  # each under `_ROWS` draws


def behaviour_of(sampler: Sampler) -> Behaviour:
    inputs = perturbed(torch.full((_ROWS, *sampler.shape), 0.5), _ROUND_GREY, 0).to(sampler.device)
    try:
        first, second = (_leading_logits(sampler, inputs, seed) for seed in (0, 1))
    except Exception as error:  # these inputs may mean nothing to it; the preflight has real ones
        if is_out_of_memory(error):
            raise
        return ()
    return () if has_changed(first, second) else first


def fingerprint_of(
    sampler: Sampler, read: Read, measure: Measure, examples: Iterable[int]
) -> Fingerprint:
    """Of the first few `examples`, without those that cannot be read."""
    chosen: Sequence[int] = list(dict.fromkeys(examples))[:_FINGERPRINT_EXAMPLES]
    fingerprint = {}
    for example, found in read_ahead(read, chosen, sampler.shape, sampler.device):
        if isinstance(found, Input):
            # Drawn on the CPU, so that every kind of device sees the same noise.
            copies = found.x.cpu().view(sampler.shape).expand(_ROWS, *sampler.shape)
            noisy = perturbed(copies, measure, example).to(sampler.device)
            fingerprint[example, found.digest] = _leading_logits(sampler, noisy)
    return fingerprint


def matches(fingerprint: Fingerprint, sampler: Sampler, read: Read, measure: Measure) -> bool:
    own = fingerprint_of(sampler, read, measure, (example for example, _ in fingerprint))
    shared = [key for key in fingerprint if key in own]
    expected, found = (sum((each[key] for key in shared), ()) for each in (fingerprint, own))
    return not has_changed(expected, found)


def _leading_logits(sampler: Sampler, inputs: Tensor, seed: int = 0) -> Behaviour:
    logits, outputs = sampler.reference(inputs, seed), outputs_of(sampler.module)
    if outputs and outputs.columns is not None:
        # The others hold a huge negative number, beside which any change would look small.
        logits = logits[:, outputs.columns]
    groups = logits.nan_to_num().tensor_split(min(_GROUPS, logits.shape[1]), dim=1)
    return tuple(zip(*(group.amax(1).tolist() for group in groups), strict=True))
