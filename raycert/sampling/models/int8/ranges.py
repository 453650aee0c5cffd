"""Calibration: what a float graph's tensors hold on noisy inputs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, helper

from raycert.sampling.models.foreign import Array
from raycert.sampling.models.int8.running import INPUT, session_of

CHANNELS, FEATURES = 1, -1  # the axes that a convolution and a linear layer sum over

Along = tuple[str, int]  # a tensor, and one of those axes


class Range(NamedTuple):
    """For each channel or feature, from the least value seen to the largest.

    Cutting the tails off did worse.
    """

    lows: Array  # at most 0, as `highs` are at least 0: padding must be exact
    highs: Array
    means: Array
    has_rows: bool  # whether the tensor's first axis is the batch


def ranges_of(
    model: ModelProto, wanted: Collection[Along], batches: Sequence[Array]
) -> dict[Along, Range]:
    """Of those tensors that hold float32. The batches are of one size."""
    names = sorted({name for name, _ in wanted})
    watched = ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:]
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = session_of(watched.SerializeToString())
    found: dict[Along, list[Range]] = {}
    with np.errstate(invalid="ignore"):
        for batch in batches:
            tensors = dict(zip(names, session.run(names, {INPUT: batch}), strict=True))
            for name, axis in wanted:
                if tensors[name].dtype == np.float32:
                    one = _range(np.atleast_2d(tensors[name]), axis, len(batch))
                    found.setdefault((name, axis), []).append(one)
        ranges = {along: _joined(each) for along, each in found.items()}
    # Another axis may be as long as the batch by chance, but not in two sizes of it.
    fewer = batches[0][1:]
    tensors = dict(zip(names, session.run(names, {INPUT: fewer}), strict=True))
    for (name, axis), each in ranges.items():
        if len(np.atleast_2d(tensors[name])) != len(fewer):
            ranges[name, axis] = each._replace(has_rows=False)
    return ranges


def _range(values: Array, axis: int, rows: int) -> Range:
    others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
    ends = values.min(others, initial=0), values.max(others, initial=0)
    return Range(*ends, values.mean(others), len(values) == rows)


def _joined(ranges: list[Range]) -> Range:
    lows, highs, means, have_rows = (np.array(each, float) for each in zip(*ranges, strict=True))
    return Range(lows.min(0), highs.max(0), means.mean(0), bool(have_rows.all()))
