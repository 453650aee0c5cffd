"""The user's choices for a figure. Importing this does not load matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from raycert.errors import InputError

ONE_PANEL = "none"
PANELS = ("model", "noise", "measure", "seed", "certificate", "dataset", "run", ONE_PANEL)
LEAST_INCHES, MOST_INCHES = 1, 30


@dataclass(frozen=True)
class Layout:
    panels: Sequence[str] = ()  # what gets a panel of its own; by default, what colours run out for
    size: tuple[float, float] | None = None  # of the whole figure, in inches
    radius_range: tuple[float, float] | None = None
    intervals: bool = True

    def __post_init__(self) -> None:
        for name in self.panels:
            if name not in PANELS:
                raise InputError(
                    f"there are no panels by '{name}': choose from {', '.join(PANELS)}"
                )
        if ONE_PANEL in self.panels and len(set(self.panels)) > 1:
            raise InputError(f"panels by '{ONE_PANEL}' overlay everything: give it alone")
        if self.size is not None and not _is_size(self.size):
            raise InputError(
                f"a figure's size is its width and height in inches, each from {LEAST_INCHES} to "
                f"{MOST_INCHES}: a paper's column is about 3.3 wide"
            )
        if self.radius_range is not None and not _is_range(self.radius_range):
            raise InputError("a range of radii is two numbers that rise from 0 or more")


def _is_size(size: Sequence[float]) -> bool:
    return len(size) == 2 and all(LEAST_INCHES <= side <= MOST_INCHES for side in size)


def _is_range(ends: Sequence[float]) -> bool:
    return len(ends) == 2 and 0 <= ends[0] < ends[1] < math.inf
