"""What differs between two versions of a cell: its weights, its data and its settings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raycert.analysis.definitions import flat
from raycert.analysis.versions import Version
from raycert.sweep.behaviour import has_changed

_OF_RECORD = "weights_sha256", "code_sha256", "precision", "arithmetic", "int8_sha256"
_OF_SAMPLING = "scheme", "n0", "n", "seed"


class Change(NamedTuple):
    what: str
    old: Any = None  # None for a key at its default
    new: Any = None


def changes(old: Version, new: Version) -> list[Change]:
    before, after = _facts(old), _facts(new)
    found = [
        Change(name, before.get(name), after.get(name))
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    is_revised = old.run is new.run and old.cell.revision != new.cell.revision
    if not found and (is_revised or has_changed(old.cell.behaviour, new.cell.behaviour)):
        found.append(Change("the model's answers, through something that no hash covers"))
    elif not found and old.cell.cell_id != new.cell.cell_id:
        found.append(Change("cell_id", old.cell.cell_id, new.cell.cell_id))
    return [*found, *_of_examples(old.found.plan, new.found.plan)]


def _facts(version: Version) -> dict[str, Any]:
    cell, sweep = version.cell, version.sweep
    certify = version.found.certify.model_dump(include={"alpha", "bound", "within_bounds"})
    return {
        **{name: getattr(cell, name) for name in _OF_RECORD},
        **{f"{file.name} sha256": file.sha256 for file in cell.files},
        "noise": cell.noise_name,
        "units": cell.units,
        **dict(flat("model", sweep.get("models", {}).get(cell.model, {}))),
        **dict(flat("dataset", sweep.get("dataset", {}))),
        **{f"sampling.{name}": getattr(cell, name) for name in _OF_SAMPLING},
        **dict(flat("certify", certify)),
        "certify.certificates": ", ".join(sorted(version.found.sampled_for.certificates)),
    }


def _of_examples(old: pa.Table, new: pa.Table) -> Iterator[Change]:
    shared, in_old, in_new = np.intersect1d(old["example"], new["example"], return_indices=True)
    counts = {"examples removed": len(old) - len(shared), "examples added": len(new) - len(shared)}
    for column, what in ("label", "labels changed"), ("input_digest", "inputs changed"):
        before, after = old[column].to_numpy()[in_old], new[column].to_numpy()[in_new]
        counts[what] = int(np.sum(before != after))
    return (Change(what, None, count) for what, count in counts.items() if count)
