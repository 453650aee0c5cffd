"""Entries of `models` that run without an error, and probably not as the user means them to."""

from collections.abc import Iterator

from raycert import usercode
from raycert.sampling.models.libraries import transformers
from raycert.sampling.models.request import Built
from raycert.sweep.dataset import Dataset
from raycert.sweep.model import Model


def of_model(model: Model, built: Built, dataset: Dataset) -> Iterator[str]:
    """`built` has its weights, and the normaliser that goes in front of it."""
    if built.normalize is None and transformers.is_among(built.network):
        yield (
            "a transformers model leaves normalising to its processor, which is not run here: use "
            "'build: transformers:NAME', or add 'normalize' ('none' if the builder sees to it)"
        )
    if model.normalize is None and built.normalize and dataset.bounds != (0, 1):
        yield (
            "the hub's normaliser is for images from 0 to 1, and the dataset's 'bounds' are "
            "others: add 'normalize'"
        )
    if dataset.class_map and built.classes and built.classes.unmatched:
        numbers = ", ".join(f"'{name}' as {place}" for name, place in built.classes.unmatched[:8])
        yield (
            f"the model's classes are not all matched by name, so it counts {numbers}: give the "
            "'class_map' the same numbers. A map cannot merge two of the model's classes"
        )
    if model.weights and _may_lack_transform_input(model, built):
        yield (
            "torchvision turns 'transform_input' on with its own weights, and no checkpoint "
            "records it: add 'args: {transform_input: true}' if the model was fine-tuned from "
            "those, or else false. In a builder of your own, set it there"
        )


def _may_lack_transform_input(model: Model, built: Built) -> bool:
    """Inception v3 and GoogLeNet have this option."""
    is_off = any(
        getattr(part, "transform_input", None) is False for part in built.network.modules()
    )
    if not is_off or "transform_input" in model.args:
        return False
    files = usercode.source_files(model.build) if usercode.kind(model.build) == "file" else []
    return not any(b"transform_input" in file.read_bytes() for file in files)
