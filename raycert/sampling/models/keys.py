"""Fitting a checkpoint's keys to a network's: wrappers go, and all the rest must match."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from raycert.errors import InputError
from raycert.sweep.model import Normalize

_WRAPPERS = {"module", "_orig_mod"}  # DataParallel's and torch.compile's
# The keys of a saved normaliser's mean and spread, and what turns that spread into a deviation.
NORMALIZER_KEYS: dict[tuple[str, str], Callable[[Tensor], Tensor]] = {
    ("mu", "log_sig"): torch.exp,  # rs4a
    ("mu", "sigma"): torch.clone,
    ("mean", "std"): torch.clone,
}


def without(saved: Mapping[str, Any], patterns: Collection[str]) -> dict[str, Any]:
    ignored = {key for key in saved for pattern in patterns if fnmatchcase(key, pattern)}
    return {key: value for key, value in saved.items() if key not in ignored}


def match(saved: Iterable[str], own: Iterable[str]) -> dict[str, str]:
    """The saved key for each of a network's own, under the prefix that fits the most of them."""
    return max(_fits(saved, own), key=len, default={})


def are_equal(first: Any, second: Any) -> bool:
    """Whether two tensors, or two sets of weights, hold the same."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(are_equal(first[k], second[k]) for k in first)
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.dtype == second.dtype and torch.equal(first, second)
    return False


def _fits(saved: Iterable[str], own: Iterable[str]) -> list[dict[str, str]]:
    own_parts = {key: _parts(key) for key in own}
    # The network may itself be wrapped, so the prefix that all its keys share is left out.
    levels = zip(*(parts[:-1] for parts in own_parts.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    wanted = {parts[shared:]: key for key, parts in own_parts.items()}
    fits: dict[tuple[str, ...], dict[str, str]] = {}  # the matches under each saved prefix
    for key in saved:
        parts = _parts(key)
        for cut in range(len(parts)):
            if parts[cut:] in wanted:
                fits.setdefault(parts[:cut], {})[wanted[parts[cut:]]] = key
    return list(fits.values())


def load_into(network: nn.Module, saved: Mapping[str, Any], location: str) -> Normalize | None:
    """Load every saved tensor, or refuse. Returns the normaliser, if one was saved beside them."""
    state = network.state_dict()
    found = match(saved, state)
    used = set(found.values()) | _copies(saved, found, state)
    extra = [key for key in saved if key not in used]
    normalize = None
    if not _belong_to_layers(extra, found, network):
        normalize = _normalizer({key: saved[key] for key in extra}, location)
    # Batch norm's step counter plays no part in inference, and old checkpoints lack it.
    absent = [key for key in state if key not in found and not key.endswith("num_batches_tracked")]
    wrong_shapes = [
        f"{key} is {_shape(saved[name])} in the file and {_shape(state[key])} in the network"
        for key, name in found.items()
        if not nn.parameter.is_lazy(state[key]) and _shape(saved[name]) != _shape(state[key])
    ]
    faults = {
        "only in the network: ": absent,
        "only in the file: ": [] if normalize else extra,
        "": wrong_shapes,
    }
    if told := [title + _some(keys) for title, keys in faults.items() if keys]:
        remedy = "check 'build' and 'args'"
        if any(map(is_quantised, saved.values())) and not any(map(is_quantised, state.values())):
            remedy = "it is quantised, so quantise the builder's network in the same way"
        elif {*map(_unnumbered, extra)} & {*map(_unnumbered, found.values())}:
            remedy = f"the file's network has more layers, so {remedy}"
        elif not absent and not wrong_shapes:
            remedy += (
                ". If inference never uses those tensors, add "
                f"'ignore_keys: {json.dumps(_patterns(extra, used))}'"
            )
        raise InputError(f"{location} does not fit the network ({'; '.join(told)}): {remedy}")
    for key, name in found.items():
        if _holds_nan(saved[name]):
            raise InputError(
                f"{name} in {location} holds NaN: use a checkpoint from before training diverged"
            )
        state[key] = saved[name]
    network.load_state_dict(state)
    return normalize


def _copies(saved: Mapping[str, Any], found: Mapping[str, str], own: Iterable[str]) -> set[str]:
    """The keys of the same network saved again, as by a wrapper that holds it twice."""
    whole = (fit for fit in _fits(saved, own) if fit.keys() == found.keys())
    equal = (fit for fit in whole if all(are_equal(saved[fit[k]], saved[found[k]]) for k in fit))
    return {name for fit in equal for name in fit.values()}


def _patterns(extra: list[str], used: Collection[str]) -> list[str]:
    """For each leftover key, the widest pattern that takes no key which the network uses."""
    patterns: list[str] = []
    for key in extra:
        if any(fnmatchcase(key, pattern) for pattern in patterns):
            continue
        parts = key.split(".")
        wide = [".".join([*parts[:end], "*"]) for end in range(1, len(parts))] + [f"*{parts[-1]}"]
        safe = (each for each in wide if not any(fnmatchcase(name, each) for name in used))
        patterns.append(next(safe, key))
    return patterns


def is_quantised(value: Any) -> bool:
    items = value if isinstance(value, tuple) else (value,)  # a packed weight and bias
    return any(isinstance(item, Tensor) and item.is_quantized for item in items)


def _holds_nan(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and bool(value.isnan().any())


def _parts(key: str) -> tuple[str, ...]:
    *path, leaf = key.split(".")
    return (*(part for part in path if part not in _WRAPPERS), leaf)


def _unnumbered(key: str) -> tuple[str, ...]:
    return tuple("#" if part.isdecimal() else part for part in key.split("."))


def _belong_to_layers(extra: list[str], found: Mapping[str, str], network: nn.Module) -> bool:
    """Whether leftover keys belong to a layer, and so cannot be a normaliser of the input."""
    owners = {_parts(key)[:-1] for key in extra}
    layers = {_parts(name)[:-1] for key, name in found.items() if "." in key}
    leaves = [_parts(key)[-1] for key in extra]
    inside_a_layer = any(owner[: len(layer)] == layer for owner in owners for layer in layers)
    are_attributes = any(all(hasattr(part, leaf) for leaf in leaves) for part in network.modules())
    return len(owners) > 1 or inside_a_layer or are_attributes


def _normalizer(extra: dict[str, Any], location: str) -> Normalize | None:
    leaves = {key.rpartition(".")[2]: value for key, value in extra.items()}
    for (mean, spread), as_std in NORMALIZER_KEYS.items():
        if len(extra) == 2 and leaves.keys() == {mean, spread}:
            means = torch.as_tensor(leaves[mean]).double().flatten()
            stds = as_std(torch.as_tensor(leaves[spread]).double().flatten())
            if not (means.isfinite().all() and stds.isfinite().all() and (stds > 0).all()):
                raise InputError(
                    f"the normaliser saved in {location} is unusable: check its training"
                )
            return Normalize(mean=tuple(means.tolist()), std=tuple(stds.tolist()))
    return None


def _shape(value: Any) -> tuple[int, ...] | None:
    return tuple(value.shape) if isinstance(value, Tensor) else None


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:4]) + (f" and {len(keys) - 4} more" if len(keys) > 4 else "")
