"""What a stored sweep says of a model or a dataset, wherever its files lie."""

import json
from collections.abc import Iterator
from typing import Any

from raycert import usercode
from raycert.store.manifest import CellRecord

# What a path holds is told by hashes, and the other keys by the cell's record.
_TOLD_OTHERWISE = {"weights", "files", "path", "root", "class_map"}
_TOLD_OTHERWISE |= {"noise", "seeds", "train", "precision"}


def flat(prefix: str, section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key under its dotted name."""
    for key, value in section.items():
        name = f"{prefix}.{key}"
        if key == "args":
            yield from ((f"{name}.{argument}", given) for argument, given in value.items())
        elif key in ("denoiser", "dataset"):
            yield from flat(name, value or {})
        elif key in ("build", "loss") and value:
            yield name, usercode.portable_name(value)
        elif key not in _TOLD_OTHERWISE:
            yield name, value


def definition_of(cell: CellRecord, sweep: dict[str, Any]) -> str:
    """Equal for the seeds of one model, whichever runs hold them."""
    entry = sweep.get("models", {}).get(cell.model, {})
    train = sweep.get("train", {}) | (entry.get("train") or {}) if entry.get("weights") else {}
    keys = dict([*flat("model", entry), *flat("train", train), ("code", cell.code_sha256)])
    keys.pop("train.seed", None)  # each of `seeds` takes its place
    return json.dumps(keys, sort_keys=True)
