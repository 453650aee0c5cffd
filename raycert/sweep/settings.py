"""What `--set` and `--output` change in a sweep file, as if it had been typed there."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from raycert.errors import InputError
from raycert.sweep.document import MAX_DEPTH, parsed
from raycert.sweep.fields import expanded, suggest
from raycert.sweep.problems import Key, Lines

# Any other value is text, so that a path may hold a space, a colon or a `#` without quotes.
_READ_AS_YAML = re.compile(r"""[\[{"'].*|[-+]?[\w.][-+\w.]*""", re.DOTALL)
_INDEX = re.compile(r"\[([0-9]+)\]")


@dataclass(frozen=True)
class SweepFile:
    """A sweep file's path, with the flags that change its content."""

    path: str
    settings: tuple[str, ...] = ()  # each is KEY=VALUE
    output: str | None = None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "SweepFile":
        return path if isinstance(path, SweepFile) else cls(os.fspath(path))

    def __fspath__(self) -> str:
        return self.path

    def applied_to(self, content: Any, lines: Lines) -> Any:
        """The file's content after the changes. `lines` learns which keys they set."""
        for setting in self.settings:
            name, value = _name_and_value(setting)
            try:
                content = _changed(content, (), _parts_of(name), value, lines)
            except ValueError as error:
                raise InputError(f"--set {name}: {error}") from None
        if self.output is not None:
            content = _changed(content, (), ["output"], self._output_from_file(), lines)
        return content

    @property
    def sets_output(self) -> bool:
        return self.output is not None or bool(self._output_settings)

    @property
    def typed_output(self) -> Any:
        """Whatever mistakes the other settings hold."""
        alone = SweepFile(self.path, self._output_settings, self.output)
        return alone.applied_to({}, Lines()).get("output")

    @property
    def texts(self) -> frozenset[str]:
        """What the settings' values hold that could be a path."""
        values = (_name_and_value(setting)[1] for setting in self.settings)
        return frozenset(text for value in values for text in _texts_in(value))

    @property
    def _output_settings(self) -> tuple[str, ...]:
        return tuple(each for each in self.settings if each.partition("=")[0].strip() == "output")

    def _output_from_file(self) -> str:
        """A flag's relative path starts at the working folder, and a file's at the file."""
        if not self.output:
            raise InputError("--output is empty: give a folder or a URI")
        if self._output_settings:
            raise InputError("--output and --set output both name the run: give one of them")
        if "://" in self.output:
            return self.output
        output = expanded(self.output)
        if output.is_absolute():
            return str(output)
        # It stays relative, because a job must refuse it: the cluster has no such folder.
        return os.path.relpath(output, expanded(self.path).absolute().parent)


def _name_and_value(setting: str) -> tuple[str, Any]:
    name, equals, typed = (part.strip() for part in setting.partition("="))
    if not (name and equals):
        raise InputError("--set takes KEY=VALUE: write it like --set sampling.n=1000")
    if not typed:  # as an unset shell variable leaves it
        raise InputError(f"--set {name} has no value: give one, or null to remove the key")
    if not _READ_AS_YAML.fullmatch(typed):
        return name, typed
    return name, parsed(f"value: {typed}", Lines(f"--set {name}"))["value"]


def _parts_of(name: str) -> list[str]:
    parts = _INDEX.sub(r".\1", name).split(".")
    if "" in parts or len(parts) > MAX_DEPTH:
        raise ValueError("is no key: write one like sampling.n or noise[0].sigma")
    return parts


def _changed(section: Any, key: Key, parts: list[str], value: Any, lines: Lines) -> Any:
    """A copy of `section`, since a YAML alias may share it with another key."""
    if not parts:
        lines.set_by_flag(key)
        return value
    if section is None:
        lines.set_by_flag(key)
        section = {}
    if not isinstance(section, list | dict):
        raise ValueError(f"'{key[-1]}' holds one value, and has no keys: set it as a whole")
    step, rest = _first_step(section, parts)
    changed: Any = section.copy()
    is_there = isinstance(section, list) or step in section
    if value is not None or (rest and is_there):
        inner = section[step] if is_there else None
        changed[step] = _changed(inner, (*key, step), rest, value, lines)
    elif is_there:
        del changed[step]
    else:
        remedy = suggest(step, section) if section else "leave this setting out"
        raise ValueError(f"the file has no '{step}' to remove: {remedy}")
    return changed


def _first_step(section: list[Any] | dict[str, Any], parts: list[str]) -> tuple[Any, list[str]]:
    """The key or index that `parts` begin with, and the parts after it."""
    if isinstance(section, dict):
        # A model's name may hold points, as net_0.25 does.
        for end in range(len(parts), 1, -1):
            if (name := ".".join(parts[:end])) in section:
                return name, parts[end:]
        return parts[0], parts[1:]
    if parts[0].isdecimal() and int(parts[0]) < len(section):
        return int(parts[0]), parts[1:]
    if len(section) == 1 and not parts[0].isdecimal():
        return 0, parts
    raise ValueError(f"this is a list of {len(section)}: name an entry by its index, as in [0]")


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split(":")  # a builder is FILE:FUNCTION
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
