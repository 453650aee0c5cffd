"""Telling a built classifier from another that has the same files."""

from raycert.maths.measures import UniformLinf
from raycert.sampling.noise import draw
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import is_out_of_memory
from raycert.sweep.behaviour import Behaviour, has_changed

# Stored runs hold what these give, so none of it may change.
_ROWS = 4
_GROUPS = 16  # of classes, of which the largest logit is kept
_ROUND_GREY = UniformLinf(0.5)


def behaviour_of(sampler: Sampler) -> Behaviour:
    inputs = draw(_ROUND_GREY, _ROWS, sampler.shape, 0).add(0.5).to(sampler.device)

    def under(seed: int) -> Behaviour:
        logits = sampler.reference(inputs, seed).nan_to_num()
        groups = logits.tensor_split(min(_GROUPS, logits.shape[1]), dim=1)
        return tuple(zip(*(group.amax(1).tolist() for group in groups), strict=True))

    try:
        first, second = under(0), under(1)
    except Exception as error:  # these inputs may mean nothing to it; the preflight has real ones
        if is_out_of_memory(error):
            raise
        return ()
    return () if has_changed(first, second) else first
