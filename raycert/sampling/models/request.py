"""What a library's adapter is asked to build, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import nn

from raycert import model_files, usercode
from raycert.data.files import reading
from raycert.sweep.model import Normalize, Returns


@dataclass(frozen=True)
class Request:
    build: str
    args: Mapping[str, Any]
    shape: tuple[int, ...]  # of what the network is given
    trained: bool  # whether the builder itself must bring the weights
    digest: str | None = None
    seed: int = 0
    logits: int | str | None = None
    feature_names: tuple[str, ...] | None = None  # these three are the dataset's
    class_names: tuple[str, ...] | None = None
    fixed: tuple[int, ...] = ()  # the places of a table's features that get no noise

    def files(self) -> dict[str, bytes]:
        """The parts of a model file, which are those that the cell was planned with."""
        with reading(self.build, "a model"):
            contents, digest = model_files.contents(self.build)
        if self.digest not in (None, digest):
            raise usercode.changed(self.build)
        return contents


class Classes(NamedTuple):
    """What a model knows of its own classes."""

    places: list[int]  # for each of them, its number in the dataset
    are_matched_by_name: bool
    names: tuple[str, ...] = ()  # where a hub gives them
    unmatched: tuple[tuple[str, int], ...] = ()  # names that only their order gave a number


class Built(NamedTuple):
    network: nn.Module
    normalize: Normalize | None = None  # what a hub records beside its weights
    real_module: Callable[[str], str] = str  # see `usercode.module_beside`
    returns: Returns | None = None  # where the model itself says
    picks_output: bool = False  # whether the network has already heeded `logits`
    classes: Classes | None = None
    commit: str | None = None
    doubts: tuple[str, ...] = ()  # likely mistakes, for the preflight to tell
