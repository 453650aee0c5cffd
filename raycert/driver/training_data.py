"""Where a sweep's training data lies, and how it is read."""

from typing import Any

from raycert.data.files import suffix
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset


def training_split(certified: Dataset) -> Dataset:
    if certified.name is None:
        raise InputError(
            "only a named set brings its own training split: say what to train on, as in "
            "'train: {dataset: {path: train.npz}}'"
        )
    source = certified.model_dump(include={"name", "root", "resize", "crop", "bounds"})
    return Dataset(**source, split="train")


def read_alike(spec: Dataset, certified: Dataset, names: tuple[str, ...] | None) -> Dataset:
    """Raw values are read as the certified ones are, unless `train.dataset` says otherwise."""
    for key in ("units", "fixed"):
        if getattr(spec, key) and getattr(spec, key) != getattr(certified, key):
            raise InputError(
                f"training takes its '{key}' from the certified dataset: remove it here"
            )
    shared: dict[str, Any] = {}
    if names or certified.units is not None:
        shared["bounds"] = certified.as_read(is_table=bool(names)).bounds
    if names and spec.path and suffix(spec.path) != ".npz":
        shared |= {"x": names, "y": certified.y, "class_map": certified.class_map}
    unstated = {key: value for key, value in shared.items() if key not in spec.model_fields_set}
    return spec.model_copy(update=unstated)
