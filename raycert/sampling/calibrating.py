"""Making a classifier's int8 model, from noisy copies of a few inputs."""

import numpy as np
import torch
from torch import Tensor

from raycert import extras, usercode
from raycert.data import Example
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling.models import Classifier
from raycert.sampling.models.foreign import Array
from raycert.sampling.models.int8.running import logits_of
from raycert.sampling.models.libraries.onnx import imported_runtime
from raycert.sampling.noise import perturbed
from raycert.sampling.preflight import refuse_unsound
from raycert.sampling.rounding import CLOSE, gap
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import computing_in, is_out_of_memory, one_thread
from raycert.work import CellError

_DRAWS = 128  # more gain nothing on a ResNet-20
_TRACED_ROWS = 3
_ROWS = 7  # of a batch: another number than was traced, and unlike a model's other axes
_NEEDED_BY = "'precision: int8'"


def int8_model(sampler: Sampler, inputs: Array, measure: Measure) -> bytes:
    """An ONNX file of the classifier that a CPU's float32 sampler holds. Raises `CellError`."""
    try:
        imported_runtime(_NEEDED_BY)
        extras.imported("onnx", _NEEDED_BY)
    except InputError as error:
        raise CellError(str(error)) from error
    # On one thread, so that the file is the same on any worker.
    with one_thread(), computing_in("float32", sampler.device):
        noisy = _noisy(sampler, inputs, measure)
        try:
            return _quantized(sampler, noisy)
        except Exception as error:  # exporters refuse a model in any number of ways
            if is_out_of_memory(error):
                raise
            cause = str(error) if isinstance(error, InputError) else usercode.cause_of(error)
            raise CellError(
                f"the model cannot be made int8 ({cause.partition(chr(10))[0][:300]}): choose "
                "another 'precision'"
            ) from error


def _noisy(sampler: Sampler, inputs: Array, measure: Measure) -> Tensor:
    """Without the draws on which the model fails."""
    generator = torch.Generator().manual_seed(0)
    usable = refuse_unsound(
        sampler, lambda at: Example(inputs[at], 0, ""), measure, generator, range(len(inputs))
    )
    clean = torch.stack([usable[at % len(usable)].x for at in range(_DRAWS)])
    noisy = perturbed(clean.view(-1, *sampler.shape), measure, generator)
    logits = torch.cat([sampler.reference(rows) for rows in noisy.split(_ROWS)])
    return noisy[logits.isfinite().all(1)]


def _quantized(sampler: Sampler, noisy: Tensor) -> bytes:
    from raycert.sampling.models.int8 import exporting, quantizing

    assert isinstance(sampler.module, Classifier)
    batches = noisy[: len(noisy) // _ROWS * _ROWS].split(_ROWS)
    # First, while the model is surely the one that was found sound.
    references = [sampler.reference(rows) for rows in batches]
    graph = exporting.exported(sampler.module, noisy[:_TRACED_ROWS])
    # A trace keeps one branch of an 'if', and may keep a batch's size.
    in_float32 = logits_of(graph.SerializeToString())
    for rows, expected in zip(batches, references, strict=True):
        logits = torch.from_numpy(in_float32(rows.numpy()).astype(np.float32))
        if not gap(logits, expected) <= 10 * CLOSE:
            raise InputError("exported to ONNX, it gives other logits")
    model = quantizing.quantized(graph, [rows.numpy() for rows in batches])
    if not np.isfinite(logits_of(model)(noisy[:_TRACED_ROWS].numpy())).all():
        raise InputError("in integers, it gives non-finite logits")
    return model
