"""Why a model raised on its first inputs, and what to do about it."""

import re

from torch import Tensor

from raycert import usercode
from raycert.sampling.sampler import Sampler

_ABOUT_SHAPES = re.compile(r"shape|size|dimension|channels|features|rank|\b\dD\b", re.IGNORECASE)
_ABOUT_DEVICES = re.compile(r"cuda|nvidia|same device", re.IGNORECASE)


def of_failure(error: Exception, sampler: Sampler, rows: Tensor) -> str:
    failed = f"{usercode.place_of(error)} ({usercode.cause_of(error)})"
    if _ABOUT_DEVICES.search(str(error)):
        return (
            f"the model failed{failed}: it runs on {sampler.device.type} here, so make each new "
            "tensor on its input's device, and do not call .cuda()"
        )
    if _takes_other_axes(sampler, rows):
        remedy = "it takes them with their axes as stored, so add 'layout: as_is' to the dataset"
    elif not _ABOUT_SHAPES.search(str(error)):
        return f"the model failed{failed}: correct its code"
    elif len(sampler.shape) == 3:
        remedy = (
            "check that it suits the dataset. For images of another size add 'resize' to the "
            "model, and for inputs that are no images add 'layout: as_is' to the dataset"
        )
    else:
        remedy = "check that it suits the dataset"
    return f"the model failed on inputs of shape {sampler.shape}{failed}: {remedy}"


def _takes_other_axes(sampler: Sampler, rows: Tensor) -> bool:
    """Reading inputs as images gives a sequence a channel, and moves a last axis to the front."""
    if rows.ndim != 4:
        return False
    for stored in (rows.squeeze(1), rows.permute(0, 2, 3, 1).contiguous()):
        try:
            sampler.reference(stored)
        except Exception:  # it is the user's code
            continue
        return True
    return False
