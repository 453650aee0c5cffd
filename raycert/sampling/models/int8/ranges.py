"""Calibration: what a float graph's tensors hold on noisy inputs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper

from raycert.errors import InputError
from raycert.sampling.models.foreign import Array
from raycert.sampling.models.int8.running import INPUT, session_of


class Range(NamedTuple):
    low: float  # at most 0, as `high` is at least 0: padding must be exact
    high: float
    means: Array  # along axis 1: of each channel or feature
    has_rows: bool  # whether its first axis is the batch


def ranges_of(
    model: ModelProto, names: Sequence[str], batches: Iterable[Array]
) -> dict[str, Range]:
    """A row on which the model gives non-finite logits must not be among the batches."""
    watched = ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:]
    watched.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
    )
    session = session_of(watched.SerializeToString())
    found: dict[str, list[Range]] = {name: [] for name in names}
    for batch in batches:
        for name, values in zip(names, session.run(names, {INPUT: batch}), strict=True):
            if not np.isfinite(values).all():
                raise InputError(f"its tensor '{name}' is not finite, which int8 cannot hold")
            others = tuple(axis for axis in range(values.ndim) if axis != 1)
            has_rows = values.shape[:1] == batch.shape[:1]
            found[name].append(Range(values.min(), values.max(), values.mean(others), has_rows))
    return {name: _joined(each) for name, each in found.items()}


def _joined(ranges: list[Range]) -> Range:
    lows, highs, means, have_rows = zip(*ranges, strict=True)
    has_rows = all(have_rows)
    mean = np.mean(means, axis=0) if has_rows else np.zeros(1)
    return Range(float(min(0, *lows)), float(max(0, *highs)), mean, has_rows)
