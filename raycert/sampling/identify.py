"""Telling a built classifier from another that has the same files."""

import torch

from raycert.maths.measures import UniformLinf
from raycert.sampling.models import Classifier, state_digest
from raycert.sampling.noise import draw
from raycert.sampling.sampler import Sampler
from raycert.work import Identity

# Stored runs hold the logits for these inputs, so none of this may change.
_ROWS, _CLASSES = 4, 8
_ROUND_GREY = UniformLinf(0.5)


def identify(classifier: Classifier, shape: tuple[int, ...], device: str) -> Identity:
    state = state_digest(classifier)
    sampler = Sampler(classifier, shape, device=device, copy=False)
    try:
        logits = sampler.reference(draw(_ROUND_GREY, _ROWS, shape, 0).add(0.5).to(sampler.device))
    except Exception:  # these inputs may mean nothing to it; the preflight tries real ones
        logits = torch.empty(0, 0)
    return Identity(state, tuple(logits[:, :_CLASSES].nan_to_num().flatten().tolist()))
