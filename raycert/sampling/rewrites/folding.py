"""Find each chain of layers that can run as one, such as convolution, batch norm, sum and ReLU."""

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, TypeVar

import torch
from torch import fx, nn
from torch.nn import functional

from raycert.sampling.rewrites.layers import Activation, FoldedConv, FoldedLinear
from raycert.sampling.rewrites.tracing import augmented, is_altered, trace

M = TypeVar("M", bound=nn.Module)

_FOLDED = "_folded_"
_SUMS = (operator.add, torch.add, "add")
_RELUS = (functional.relu, torch.relu, torch.relu_, "relu", "relu_")
# What shortcuts are made of. None of it writes to its input.
_READERS = (operator.getitem, operator.floordiv, functional.pad, "size")
_READING_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.AvgPool2d)


class Layers(NamedTuple):
    """What a rewrite puts in place of a model's own layers."""

    conv: type[FoldedConv]
    # With this, layers outside any graph are replaced too. Stored runs of a reduced precision have
    # their arithmetic from rewrites without it, so those must stay without it.
    linear: type[FoldedLinear] | None = None
    attention: Callable[..., torch.Tensor] | None = None

    @property
    def replaced(self) -> tuple[type[nn.Module], ...]:
        return (nn.Conv2d, nn.Linear) if self.linear else (nn.Conv2d,)


def fold(module: nn.Module, layers: Layers, dtype: torch.dtype) -> nn.Module:
    """A copy of an eval-mode module, rewritten wherever it can be traced.

    Tracing can misread a model, so the copy must be checked against the original.
    """
    shared = {id(weight): weight for weight in module.parameters()}  # nothing writes to them
    return _fold_parts(deepcopy(module, shared), layers, dtype)


def _fold_parts(module: nn.Module, layers: Layers, dtype: torch.dtype) -> nn.Module:
    if not any(type(part) in layers.replaced for part in module.modules() if part is not module):
        _replace_forward(module, layers, dtype)
        return module
    traced = trace(module)
    if traced is None:
        for name, child in module.named_children():
            setattr(module, name, _fold_parts(child, layers, dtype))
        return module
    for node in list(traced.graph.nodes):
        if _called(node, nn.Identity) or _called(node, nn.Dropout):
            node.replace_all_uses_with(node.all_input_nodes[0])
            traced.graph.erase_node(node)
    _replace_layers(traced, layers, dtype)
    _reorder_before_views(traced)
    _mark_owned_residuals(traced, layers.conv)
    traced.delete_all_unused_submodules()
    traced.recompile()
    # Each graph has a class of its own, whose call prints a traceback before it raises.
    type(traced).__call__ = nn.Module.__call__  # type: ignore[method-assign]
    return traced.eval()


def _replace_layers(traced: fx.GraphModule, layers: Layers, dtype: torch.dtype) -> None:
    for node in list(traced.graph.nodes):
        if (conv := _called(node, nn.Conv2d)) and _has_plain_padding(conv):
            _fold_convolution(traced, node, conv, layers.conv, dtype)
        elif layers.linear and (linear := _called(node, nn.Linear)):
            _fold_linear(traced, node, linear, layers.linear)
        elif layers.attention and _is(node, (functional.scaled_dot_product_attention,)):
            node.target = layers.attention


def _replace_forward(module: nn.Module, layers: Layers, dtype: torch.dtype) -> None:
    """A layer that untraced code calls keeps its attributes, which that code may read."""
    if layers.linear is None or is_altered(module):
        return
    if type(module) is nn.Linear:
        module.folded = layers.linear(module, None)
    elif type(module) is nn.Conv2d and _has_plain_padding(module):
        module.folded = layers.conv(module, None, False, dtype)
    else:
        return
    module.forward = module.get_submodule("folded").__call__  # type: ignore[method-assign]


def _has_plain_padding(conv: nn.Conv2d) -> bool:
    return conv.padding_mode == "zeros" and not isinstance(conv.padding, str)


def _fold_convolution(
    traced: fx.GraphModule,
    node: fx.Node,
    conv: nn.Conv2d,
    layer: type[FoldedConv],
    dtype: torch.dtype,
) -> None:
    chain = [node]
    after = _sole_user(node)
    norm = after and _called(after, nn.BatchNorm2d)
    if after and norm and norm.running_mean is not None:
        chain.append(after)
    else:
        norm = None
    inputs = node.all_input_nodes + _join_sum(chain)
    after = _sole_user(chain[-1])
    relu = after is not None and _is_relu(after)
    if after and relu:
        chain.append(after)
    _replace(traced, chain, layer(conv, norm, relu, dtype), inputs)


def _fold_linear(
    traced: fx.GraphModule, node: fx.Node, linear: nn.Linear, layer: type[FoldedLinear]
) -> None:
    chain = [node]
    inputs = node.all_input_nodes + _join_sum(chain)
    after = _sole_user(chain[-1])
    activation = _activation(after) if after else None
    if after and activation:
        chain.append(after)
    _replace(traced, chain, layer(linear, activation), inputs)


def _join_sum(chain: list[fx.Node]) -> list[fx.Node]:
    """If a sum comes next, add it to the chain, and return its other term."""
    end = chain[-1]
    after = _sole_user(end)
    if after is None or not _is_sum(after, end):
        return []
    chain.append(after)
    return [term for term in after.all_input_nodes if term is not end]


def _replace(
    traced: fx.GraphModule, chain: list[fx.Node], layer: nn.Module, inputs: list[fx.Node]
) -> None:
    name = _FOLDED + chain[0].name
    traced.add_submodule(name, layer)
    with traced.graph.inserting_after(chain[-1]):
        chain[-1].replace_all_uses_with(traced.graph.call_module(name, tuple(inputs)))
    for replaced in reversed(chain):
        traced.graph.erase_node(replaced)


def _reorder_before_views(traced: fx.GraphModule) -> None:
    """Folded layers put the channels last in memory, and `view` cannot flatten that."""
    for node in traced.graph.find_nodes(op="call_method", target="view"):
        with traced.graph.inserting_before(node):
            node.update_arg(0, traced.graph.call_method("contiguous", node.args[:1]))


def _mark_owned_residuals(traced: fx.GraphModule, layer: type[FoldedConv]) -> None:
    # Folded layers return no views, so a tensor that only they touch has no other name.
    done: set[fx.Node] = set()
    for node in traced.graph.nodes:
        if folded := _called(node, layer):
            done.add(node)
            if len(node.all_input_nodes) == 2:
                residual = node.all_input_nodes[1]
                folded.owns_residual = done >= {residual, *residual.users}


def _sole_user(node: fx.Node) -> fx.Node | None:
    """The one user of the node, if the node's work can be put off until then."""
    if len(node.users) != 1:
        return None
    [user], between = node.users, node.next
    while between is not user:
        if not _only_reads(between):
            return None  # it might overwrite an input
        between = between.next
    return user


def _only_reads(node: fx.Node) -> bool:
    is_folded = node.op == "call_module" and str(node.target).startswith(_FOLDED)
    return is_folded or _is(node, _READERS) or any(_called(node, kind) for kind in _READING_LAYERS)


def _is_sum(node: fx.Node, term: fx.Node) -> bool:
    """Whether the node adds another tensor to `term`, and overwrites nothing but `term`."""
    is_sum = _is(node, _SUMS) or (_is(node, (augmented,)) and node.args[:2] == ("iadd", term))
    return is_sum and len(node.all_input_nodes) == 2 and not node.kwargs


def _is_relu(node: fx.Node) -> bool:
    return bool(_is(node, _RELUS) or _called(node, nn.ReLU))


def _activation(node: fx.Node) -> Activation | None:
    if gelu := _called(node, nn.GELU):
        return "gelu" if gelu.approximate == "none" else None
    if _is(node, (functional.gelu,)):
        return "gelu" if node.kwargs.get("approximate", "none") == "none" else None
    return "relu" if _is_relu(node) else None


def _is(node: fx.Node, operations: tuple[object, ...]) -> bool:
    return node.op in ("call_function", "call_method") and node.target in operations


def _called(node: fx.Node, kind: type[M]) -> M | None:
    """The module that the node calls, if it is of exactly this kind and does nothing besides."""
    if node.op != "call_module" or node.graph.owning_module is None:
        return None
    module = node.graph.owning_module.get_submodule(str(node.target))
    return module if type(module) is kind and not is_altered(module) else None
