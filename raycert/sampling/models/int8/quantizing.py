"""A float graph, written again with integer operators.

The file spells its arithmetic out, and leaves none of it to a runtime's choice of fusions.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from raycert.errors import InputError
from raycert.sampling.models.foreign import Array
from raycert.sampling.models.int8.layers import Step, attributes_of, read_by, steps_of
from raycert.sampling.models.int8.ranges import CHANNELS, FEATURES, Along, Range, ranges_of
from raycert.sampling.models.int8.running import OUTPUT

# Without VNNI, a processor adds two products in 16 bits. 2 x 255 x 64 fits, so none saturates.
LARGEST_WEIGHT = 64
_LARGEST_BIAS = 2**30
_LEAST_STEP = 1e-12
_CHANNELS_AT_ONCE = 4  # the fast kernel takes a multiple of these, and an image has three
_SUMS = ("ReduceSum", "ReduceMean")
_RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators


class _Integers(NamedTuple):
    """The names of a tensor's uint8 form, whose value v stands for (v - zero) x step."""

    values: str
    step: str
    zero: str


def quantized(model: ModelProto, batches: Sequence[Array]) -> bytes:
    """The model in integers, with the ranges that its tensors take on `batches`."""
    steps = steps_of(model.graph)
    if not steps:
        raise InputError("it has no float32 convolution or linear layer before its last one")
    wanted = {(name, CHANNELS) for node in model.graph.node for name in _may_lose_nan(node)}
    wanted |= {(node.input[0], CHANNELS) for node in model.graph.node if node.op_type in _SUMS}
    for step in steps.values():
        if step.gives_floats:
            wanted.add((step.inputs[0], FEATURES))
        else:
            wanted.update((name, CHANNELS) for name in (*step.inputs, step.output))
    writer = _Writer(model, ranges_of(model, wanted, batches))
    for node in model.graph.node:
        if node.output[0] in steps:
            writer.add_step(steps[node.output[0]])
        else:
            writer.add_float(node)
    return bytes(writer.finished().SerializeToString(deterministic=True))


def _may_lose_nan(node: NodeProto) -> list[str]:
    """The input of a node that passes a NaN on in torch, but not always in ONNX Runtime."""
    is_extreme = node.op_type in ("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin")
    return node.input[:1] if is_extreme else []


class _Writer:
    def __init__(self, model: ModelProto, ranges: dict[Along, Range]) -> None:
        self._model, self._ranges = model, ranges
        self._constants = {each.name: each for each in model.graph.initializer}
        self._nodes: list[NodeProto] = []
        self._integers: dict[str, _Integers] = {}
        self._only_integers: set[str] = set()
        self._alarms: list[str] = []  # each is 0 for a row, or NaN

    def add_float(self, node: NodeProto) -> None:
        if node.output[0] in self._integers:  # a ReLU that its layer has taken in
            return
        self._restore_floats(read_by(node))
        for name in _may_lose_nan(node):
            if found := self._ranges.get((name, CHANNELS)):
                ends = self._constant(-1, np.float32), self._constant(1, np.float32)
                self._add_alarm(self._add("Clip", name, *ends), found)  # an infinity is in order
        if node.op_type in _SUMS and (node.input[0], CHANNELS) in self._ranges:
            self._add_wide_sum(node)
        else:
            self._nodes.append(node)

    def add_step(self, step: Step) -> None:
        if step.gives_floats:
            self._add_linear(step)
            return
        node, inputs = step.node, [self._in_integers(name) for name in step.inputs]
        settings = attributes_of(node)
        grid: tuple[str, ...] = self._grid(self._ranges[step.output, CHANNELS])
        if node.op_type == "MaxPool":
            grid = inputs[0][1:]
            values = self._add("MaxPool", inputs[0].values, **settings)
        elif node.op_type == "Conv":
            values = self._add_conv(step, inputs[0], grid)
        else:
            arguments = *(name for each in inputs for name in each), *grid
            values = self._add(f"QLinear{node.op_type}", *arguments, domain=_RUNTIME)
        self._integers[step.output] = _Integers(values, *grid)
        self._only_integers.add(step.output)

    def finished(self) -> ModelProto:
        logits = "int8/unguarded"
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [logits if name == OUTPUT else name for name in names]
        self._nodes.append(helper.make_node("Sum", [logits, *self._alarms], [OUTPUT]))

        old = self._model.graph
        used = {name for node in self._nodes for name in read_by(node)}
        constants = [each for name, each in sorted(self._constants.items()) if name in used]
        graph = helper.make_graph(self._nodes, "int8", old.input[:1], old.output, constants)
        domains = {"", *(node.domain for node in self._nodes)}
        opsets = {_RUNTIME: 1} | {each.domain: each.version for each in self._model.opset_import}
        return helper.make_model(
            graph,
            producer_name="raycert",
            ir_version=self._model.ir_version,
            opset_imports=[helper.make_opsetid(name, opsets[name]) for name in sorted(domains)],
        )

    def _restore_floats(self, names: Iterable[str]) -> None:
        for name in sorted(self._only_integers.intersection(names)):
            self._nodes.append(helper.make_node("DequantizeLinear", self._integers[name], [name]))
            self._only_integers.remove(name)

    def _add_wide_sum(self, node: NodeProto) -> None:
        """In float32 it rounds by a row's place in the batch, which a quantiser then magnifies."""
        wide = self._add("Cast", node.input[0], to=TensorProto.DOUBLE)
        total = self._add(node.op_type, wide, *node.input[1:], **attributes_of(node))
        self._nodes.append(helper.make_node("Cast", [total], node.output, to=TensorProto.FLOAT))

    def _in_integers(self, name: str) -> _Integers:
        if name not in self._integers:
            self._integers[name] = self._add_quantizer(name, self._ranges[name, CHANNELS])
        return self._integers[name]

    def _add_quantizer(self, name: str, found: Range) -> _Integers:
        grid = self._grid(found)
        self._add_alarm(name, found)
        return _Integers(self._add("QuantizeLinear", name, *grid), *grid)

    def _add_alarm(self, name: str, found: Range) -> None:
        """Carry a NaN or an infinity past the integers, which cannot hold one, to the logits."""
        # Where rows cannot be told apart, one spoils its whole batch.
        shape = [0 if found.has_rows else 1, -1]
        rows = self._add("Reshape", name, self._constant(shape, np.int64))
        total = self._add("ReduceSum", rows, self._constant([1], np.int64))
        self._alarms.append(self._add("Sub", total, total))

    def _grid(self, found: Range) -> tuple[str, str]:
        low, high = found.lows.min(), found.highs.max()
        if not np.isfinite(high - low):
            raise InputError("a layer's input is not finite, which integers cannot hold")
        step = max((high - low) / 255, _LEAST_STEP)
        return self._constant(step, np.float32), self._constant(round(-low / step), np.uint8)

    def _add_conv(self, step: Step, x: _Integers, grid: tuple[str, ...]) -> str:
        weights, bias = self._weights_and_bias(step.node)
        bias = np.zeros(len(weights)) + bias
        input_step = self._array(x.step)
        # A channel of tiny weights takes a wider step, so that its bias fits in 32 bits.
        whole, steps = _rounded(weights, np.abs(bias) / (input_step * _LARGEST_BIAS / 2))
        settings = attributes_of(step.node)
        groups = settings.get("group", 1)
        means = self._ranges[step.inputs[0], CHANNELS].means.reshape(groups, -1)
        means = means.repeat(len(weights) // groups, axis=0)
        bias += _lost(weights, whole, steps, means)
        whole_bias = (bias / (input_step * steps)).round().clip(-_LARGEST_BIAS, _LARGEST_BIAS)
        if groups == 1 and (lacking := -whole.shape[1] % _CHANNELS_AT_ONCE):
            after = [lacking if axis == 1 else 0 for axis in range(whole.ndim)]
            whole = np.pad(whole, [(0, count) for count in after])
            pads = self._constant([0] * whole.ndim + after, np.int64)
            x = x._replace(values=self._add("Pad", x.values, pads))
        return self._add(
            "QLinearConv",
            *x,
            self._constant(whole, np.int8),
            self._constant(steps, np.float32),
            self._constant(np.zeros(len(whole)), np.int8),
            *grid,
            self._constant(whole_bias, np.int32),
            **settings,
        )

    def _add_linear(self, step: Step) -> None:
        weights, bias = self._weights_and_bias(step.node)
        weights = weights if attributes_of(step.node).get("transB") else weights.T
        found = self._ranges[step.inputs[0], FEATURES]
        gains = _evening_gains(found, weights)
        found = Range(found.lows * gains, found.highs * gains, found.means * gains, found.has_rows)
        self._restore_floats(step.inputs)
        evened = self._add("Mul", step.inputs[0], self._constant(gains, np.float32))
        x = self._add_quantizer(evened, found)

        whole, steps = _rounded(weights / gains, 0)
        bias = bias + _lost(weights / gains, whole, steps, found.means)
        sums = self._add("MatMulInteger", x.values, self._constant(whole.T, np.int8), x.zero)
        floats = self._add("Cast", sums, to=TensorProto.FLOAT)
        scaled = self._add("Mul", floats, self._constant(steps * self._array(x.step), np.float32))
        addends = [scaled, self._constant(bias, np.float32)]
        self._nodes.append(helper.make_node("Add", addends, [step.output]))

    def _weights_and_bias(self, node: NodeProto) -> tuple[Array, Array]:
        weights, *bias = (self._array(name) for name in node.input[1:] if name)
        return weights, bias[0] if bias else np.zeros(1)

    def _array(self, name: str) -> Array:
        return numpy_helper.to_array(self._constants[name]).astype(np.float64)

    def _constant(self, values: Any, dtype: type) -> str:
        name = f"int8/constant{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(np.asarray(values).astype(dtype), name)
        return name

    def _add(self, operator: str, *inputs: str, **settings: Any) -> str:
        output = f"int8/{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **settings))
        return output


def _evening_gains(found: Range, weights: Array) -> Array:
    """For each feature, a factor that makes it as large as its weights divided by that factor.

    One large feature would otherwise take the whole range from the rest (SmoothQuant, Xiao et al.).
    """
    sizes = np.maximum(-found.lows, found.highs)
    # A feature that calibration never saw move may yet grow as large as any.
    sizes = np.where(sizes > 0, sizes, max(sizes.max(), _LEAST_STEP))
    gains: Array = np.sqrt(np.maximum(np.abs(weights).max(0), _LEAST_STEP) / sizes)
    return gains


def _rounded(weights: Array, least_steps: Array | float) -> tuple[Array, Array]:
    """Whole weights, and the step of each output, which is the first axis."""
    rows = weights.reshape(len(weights), -1)
    steps = np.maximum(np.abs(rows).max(1) / LARGEST_WEIGHT, np.maximum(least_steps, _LEAST_STEP))
    return (rows / steps[:, None]).round().reshape(weights.shape), steps


def _lost(weights: Array, whole: Array, steps: Array, means: Array) -> Array:
    """What rounding the weights takes from each output's mean, given each input's mean."""
    by_input = (len(weights), weights.shape[1], -1)
    errors = weights.reshape(by_input).sum(2) - whole.reshape(by_input).sum(2) * steps[:, None]
    lost: Array = (errors * means).sum(1)
    return lost
