"""Which array or column holds the inputs, and which the labels."""

from collections.abc import Sequence

from raycert.errors import InputError
from raycert.sweep.features import matching as matching

INPUTS = ("x", "image", "images", "img", "features", "inputs", "input", "data")
LABELS = ("y", "label", "labels", "target", "targets", "class_index", "class_id", "class")


def choose(
    names: Sequence[str],
    key: str,
    given: str | tuple[str, ...] | None,
    usual: Sequence[str],
    where: str,
) -> str:
    """The name that the sweep's `key` gives or, without it, the only usual one."""
    if isinstance(given, tuple):
        raise InputError(f"'{key}' lists columns, but {where} is no table: give it one name")
    if names.count(given or key) == 1:
        return given or key
    found = matching(names, [given] if given else usual)
    if len(found) == 1:
        return found[0]
    role = "labels" if key == "y" else "inputs"
    cause = f"has no single '{given}'" if given else f"does not say which are the {role}"
    raise InputError(f"{where} {cause}: set '{key}' to one of {', '.join(names[:20])}")
