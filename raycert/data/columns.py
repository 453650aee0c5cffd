"""Which array or column holds the inputs, and which the labels."""

import re
from collections.abc import Iterable, Sequence

from raycert.errors import InputError

INPUTS = ("x", "image", "images", "img", "features", "inputs", "input", "data")
LABELS = ("y", "label", "labels", "target", "targets", "class_index", "class_id", "class")


def matching(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Those of `names` that are wanted, whatever their letter case and spacing."""
    simplified = {_simplified(name) for name in wanted}
    return [name for name in names if _simplified(name) in simplified]


def choose(
    names: Sequence[str], key: str, given: str | None, usual: Sequence[str], where: str
) -> str:
    """The name that the sweep's `key` gives or, without it, the only usual one."""
    if names.count(given or key) == 1:
        return given or key
    found = matching(names, [given] if given else usual)
    if len(found) == 1:
        return found[0]
    role = "labels" if key == "y" else "inputs"
    cause = f"has no single '{given}'" if given else f"does not say which are the {role}"
    raise InputError(f"{where} {cause}: set '{key}' to one of {', '.join(names[:20])}")


def _simplified(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()
