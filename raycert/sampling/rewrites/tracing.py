"""Trace a module so that its graph overwrites exactly the tensors that the module does."""

import logging
import operator
from functools import partialmethod
from typing import Any

from torch import fx, nn

_AUGMENTED = "iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor ilshift irshift"


def augmented(operation: str, target: Any, value: Any) -> Any:
    """`target += value` and its kin, which torch.fx would record as `target + value`."""
    return getattr(operator, operation)(target, value)


class _Proxy(fx.Proxy):
    def _augment(self, operation: str, value: Any) -> fx.Proxy:
        return self.tracer.create_proxy("call_function", augmented, (operation, self, value), {})


for _operation in _AUGMENTED.split():
    setattr(_Proxy, f"__{_operation}__", partialmethod(_Proxy._augment, _operation))


class _Tracer(fx.Tracer):
    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)


def trace(module: nn.Module) -> fx.GraphModule | None:
    """The module as a graph, or None where a graph would not do what it does."""
    if is_altered(module):
        return None
    logged_from = logging.root.manager.disable
    logging.disable(logging.WARNING)  # libraries take a stand-in for a user's mistake, and say so
    try:
        graph = _Tracer().trace(module)
    except Exception:  # code that branches on its input fails in any number of ways
        return None
    finally:
        logging.disable(logged_from)
    # A tensor that each call makes afresh would become one tensor, shared by all calls.
    if any("_tensor_constant" in str(node.target) for node in graph.find_nodes(op="get_attr")):
        return None
    return fx.GraphModule(module, graph)


def is_altered(module: nn.Module) -> bool:
    """Whether calling the module does anything other than its class's `forward`."""
    replaced = any(callable(getattr(type(module), name, None)) for name in vars(module))
    return replaced or bool(module._forward_hooks or module._forward_pre_hooks)
