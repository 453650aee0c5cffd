"""A sweep's mistakes, told all at once, each with its line, key and remedy."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from raycert.errors import InputError

Key = tuple[str | int, ...]  # the way to a value, such as ("noise", 0, "sigma")

MAX_SHOWN = 50
_BY_FLAG = 0  # the line of a key that --set or --output gave


class Problem(NamedTuple):
    key: Key
    text: str


@dataclass(frozen=True)
class Lines:
    """Where each key stands in a sweep file. Empty for a sweep that was built in Python."""

    file: str = field(default="", compare=False)
    numbers: dict[Key, int] = field(default_factory=dict, compare=False)

    def set_by_flag(self, key: Key) -> None:
        for replaced in [each for each in self.numbers if each[: len(key)] == key]:
            del self.numbers[replaced]
        self.numbers[key] = _BY_FLAG

    def error(self, problems: Iterable[Problem]) -> InputError:
        found = sorted(dict.fromkeys(problems), key=lambda problem: self._line_of(problem.key))
        told = [self._describe(problem) for problem in found[:MAX_SHOWN]]
        if len(found) > MAX_SHOWN:
            told.append(f"and {len(found) - MAX_SHOWN} more")
        if len(found) > 1:
            told.insert(0, f"{len(found)} mistakes")
        return InputError("\n  ".join(told))

    def _line_of(self, key: Key) -> int:
        """The line of `key` or, when it is absent, of the section that should hold it."""
        while key and key not in self.numbers:
            key = key[:-1]
        return self.numbers.get(key, 1)

    def _describe(self, problem: Problem) -> str:
        line = self._line_of(problem.key)
        place = f"{self.file}, line {line}" if self.file else ""
        if line == _BY_FLAG:
            place = "the command line"
        name = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in problem.key)
        return ": ".join(filter(None, [place, name.removeprefix("."), problem.text]))


NO_LINES = Lines()
