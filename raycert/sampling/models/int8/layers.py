"""Which nodes of a float graph are to compute in integers."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

_WEIGHTED = ("Conv", "Gemm", "MatMul")
# Between layers, these stay in integers where their inputs already are.
_FOLLOWING = ("Add", "MaxPool", "GlobalAveragePool")


class Step(NamedTuple):
    """A node in integers. A ReLU after it costs nothing, since its output's range begins at 0."""

    node: NodeProto
    inputs: list[str]  # without its weights
    output: str  # that of the ReLU, if one is taken in
    gives_floats: bool


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def read_by(node: NodeProto) -> Iterator[str]:
    """Its inputs, and those of the graphs inside it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (each.name for each in graph.output)
            yield from (name for inner in graph.node for name in read_by(inner))


def steps_of(graph: GraphProto) -> dict[str, Step]:
    """By the first output of the node.

    The last layer stays in float32. Logits on a grid of 256 values would often tie, and a tie goes
    to the lower class.
    """
    constants = {each.name: each for each in graph.initializer}
    layers = {node.output[0] for node in graph.node if _is_layer(node, constants)}
    before_a_layer: set[str] = set()
    for node in reversed(graph.node):
        if node.output[0] in layers or before_a_layer.intersection(node.output):
            before_a_layer.update(read_by(node))

    readers = Counter(name for node in graph.node for name in read_by(node))
    rectified = {node.input[0]: node for node in graph.node if _is_relu(node, constants)}
    steps, integers = {}, set[str]()
    for node in graph.node:
        output = node.output[0]
        is_layer = output in layers
        follows = node.op_type in _FOLLOWING and integers.issuperset(node.input)
        if output not in before_a_layer or len(node.output) > 1 or not (is_layer or follows):
            continue
        gives_floats = node.op_type in ("Gemm", "MatMul")
        takes_relu = node.op_type in ("Conv", "Add") and readers[output] == 1
        result = rectified[output].output[0] if takes_relu and output in rectified else output
        inputs = node.input[:1] if is_layer else list(node.input)
        steps[output] = Step(node, inputs, result, gives_floats)
        if not gives_floats:
            integers.add(result)
    return steps


def _is_layer(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    if node.domain or node.op_type not in _WEIGHTED or node.input[0] in constants:
        return False
    if not all(name in constants for name in filter(None, node.input[1:])):
        return False
    weights, settings = constants[node.input[1]], attributes_of(node)
    is_plain = settings.get("alpha", 1) == settings.get("beta", 1) == 1
    is_shaped = len(weights.dims) == 2 or node.op_type == "Conv"
    is_float = weights.data_type == TensorProto.FLOAT
    return is_float and is_plain and is_shaped and not settings.get("transA")


def _is_relu(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    """ReLU6 and the like too: the range ends at their top, or below it."""
    if node.op_type == "Clip" and node.input[1:2] and node.input[1] in constants:
        are_constant = all(name in constants for name in filter(None, node.input[1:]))
        return are_constant and bool(numpy_helper.to_array(constants[node.input[1]]) == 0)
    return node.op_type == "Relu"
