"""Calibration: what a float graph's tensors hold on noisy inputs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, helper

from raycert.sampling.models.foreign import Array
from raycert.sampling.models.int8.running import INPUT, session_of


class Range(NamedTuple):
    """From the least value seen to the largest. Cutting its tails off did worse."""

    low: float  # at most 0, as `high` is at least 0: padding must be exact
    high: float
    means: Array  # along axis 1: of each channel or feature
    has_rows: bool  # whether its first axis is the batch


def ranges_of(
    model: ModelProto, names: Sequence[str], batches: Iterable[Array]
) -> dict[str, Range]:
    """Of those of the named tensors that hold float32."""
    watched = ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:]
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = session_of(watched.SerializeToString())
    found: dict[str, list[Range]] = {}
    with np.errstate(invalid="ignore"):
        for batch in batches:
            for name, values in zip(names, session.run(names, {INPUT: batch}), strict=True):
                if values.dtype == np.float32:
                    found.setdefault(name, []).append(_range(values, len(batch)))
        return {name: _joined(each) for name, each in found.items()}


def _range(values: Array, rows: int) -> Range:
    means = values.mean(tuple(axis for axis in range(values.ndim) if axis != 1))
    return Range(values.min(initial=0), values.max(initial=0), means, values.shape[:1] == (rows,))


def _joined(ranges: list[Range]) -> Range:
    lows, highs, means, have_rows = zip(*ranges, strict=True)
    has_rows = all(have_rows)
    mean = np.mean(means, axis=0) if has_rows else np.zeros(1)
    return Range(float(np.min(lows)), float(np.max(highs)), mean, has_rows)
