"""Fitting a checkpoint's keys to a network's: wrappers go, and all the rest must match."""

from collections.abc import Callable, Iterable, Mapping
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


def match(saved: Iterable[str], own: Iterable[str]) -> dict[str, str]:
    """The saved key for each of a network's own, under the prefix that fits the most of them."""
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
    return max(fits.values(), key=len, default={})


def load_into(network: nn.Module, saved: Mapping[str, Any], location: str) -> Normalize | None:
    """Load every saved tensor, or refuse. Returns the normaliser, if one was saved beside them."""
    state = network.state_dict()
    found = match(saved, state)
    used = set(found.values())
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
        raise InputError(
            f"{location} does not fit the network ({'; '.join(told)}): check 'build' and 'args'"
        )
    for key, name in found.items():
        if isinstance(saved[name], Tensor) and saved[name].isnan().any():
            raise InputError(
                f"{name} in {location} holds NaN: use a checkpoint from before training diverged"
            )
        state[key] = saved[name]
    network.load_state_dict(state)
    return normalize


def _parts(key: str) -> tuple[str, ...]:
    *path, leaf = key.split(".")
    return (*(part for part in path if part not in _WRAPPERS), leaf)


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
