"""Fitting a checkpoint's keys to a network's: wrappers go, and all the rest must match."""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from raycert.errors import InputError
from raycert.sweep.model import Normalize

_WRAPPERS = {"module", "_orig_mod"}  # DataParallel's and torch.compile's
NORMALIZER_KEYS: dict[tuple[str, str], Callable[[Tensor], Tensor]] = {
    ("mu", "log_sig"): torch.exp,  # rs4a
    ("mu", "sigma"): torch.clone,
    ("mean", "std"): torch.clone,
}


def match(saved: Iterable[str], own: Iterable[str]) -> dict[str, str]:
    """The saved key for each of a network's own, under the prefix that fits the most of them."""
    bare = {key: _parts(key) for key in own}
    levels = zip(*(parts[:-1] for parts in bare.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    wanted = {parts[shared:]: key for key, parts in bare.items()}
    fits: dict[tuple[str, ...], dict[str, str]] = {}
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
    is_inner = _are_inner(extra, found, network)
    normalize = None if is_inner else _normalizer({key: saved[key] for key in extra}, location)
    # Batch norm's step counter plays no part in inference, and old checkpoints lack it.
    absent = [key for key in state if key not in found and not key.endswith("num_batches_tracked")]
    misfits = [
        f"{key} is {_shape(saved[name])} in the file and {_shape(state[key])} in the network"
        for key, name in found.items()
        if not nn.parameter.is_lazy(state[key]) and _shape(saved[name]) != _shape(state[key])
    ]
    faults = {
        "only in the network: ": absent,
        "only in the file: ": [] if normalize else extra,
        "": misfits,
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


def _are_inner(extra: list[str], found: Mapping[str, str], network: nn.Module) -> bool:
    """Whether leftover keys belong to a layer, and so cannot be a normaliser of the input."""
    folders = {_parts(key)[:-1] for key in extra}
    layers = {_parts(name)[:-1] for key, name in found.items() if "." in key}
    leaves = [_parts(key)[-1] for key in extra]
    return (
        len(folders) > 1
        or any(folder[: len(layer)] == layer for folder in folders for layer in layers)
        or any(all(hasattr(part, leaf) for leaf in leaves) for part in network.modules())
    )


def _normalizer(extra: dict[str, Any], location: str) -> Normalize | None:
    leaves = {key.rpartition(".")[2]: value for key, value in extra.items()}
    for (mean, spread), as_std in NORMALIZER_KEYS.items():
        if len(extra) == 2 and leaves.keys() == {mean, spread}:
            means, stds = (
                torch.as_tensor(leaves[key]).double().flatten() for key in (mean, spread)
            )
            stds = as_std(stds)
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
