"""Reading a sweep file."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from raycert.errors import InputError
from raycert.sweep.document import read_document
from raycert.sweep.fields import Origin, expanded
from raycert.sweep.problems import Lines
from raycert.sweep.settings import SweepFile
from raycert.sweep.sweep import Sweep
from raycert.sweep.validation import validated

# What `raycert.submit` takes.
AnySweep = Sweep | Mapping[str, Any] | str | os.PathLike[str]


def as_sweep(sweep: AnySweep) -> Sweep:
    if isinstance(sweep, str | os.PathLike):
        return read_sweep(sweep)
    if not isinstance(sweep, Sweep | Mapping):
        raise InputError(f"the sweep is a {type(sweep).__name__}: give a path, a dict or a Sweep")
    return sweep if isinstance(sweep, Sweep) else validated(Sweep, dict(sweep))


def read_sweep(
    path: str | os.PathLike[str], may_be_absent: Callable[[str, str], bool] = lambda *_: False
) -> Sweep:
    """The sweep in a YAML file, or an InputError that lists all its mistakes.

    `may_be_absent(key, path as typed)` excuses files that need not exist here and now.
    """
    content, lines = read_content(path)
    folder, flagged = expanded(path).absolute().parent, SweepFile.at(path).texts
    return sweep_from(content, lines, Origin(folder, may_be_absent, flagged, is_typed=True))


def read_content(path: str | os.PathLike[str]) -> tuple[Any, Lines]:
    """The file as plain data, with the changes of a `SweepFile`."""
    content, lines = read_document(expanded(path))
    return SweepFile.at(path).applied_to(content, lines), lines


def sweep_from(content: object, lines: Lines, origin: Origin) -> Sweep:
    """The sweep in a file's content. It keeps the lines, to locate mistakes that show later."""
    sweep = validated(Sweep, content, lines, origin)
    sweep._lines = lines
    return sweep
