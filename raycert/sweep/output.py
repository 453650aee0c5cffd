"""Where a sweep's votes would go, even if the rest of the sweep cannot be used."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent, NodeEvent, ScalarEvent

from raycert.errors import InputError
from raycert.sweep.document import MAX_BYTES, MAX_DEPTH
from raycert.sweep.fields import Location, Origin, Section, expanded
from raycert.sweep.problems import NO_LINES
from raycert.sweep.reader import validated
from raycert.sweep.sweep import Sweep


class _Output(Section):
    output: Location


def output_of(sweep: Sweep | str | os.PathLike[str]) -> str | None:
    """None if the file does not say, or cannot be read as far as its `output`."""
    if isinstance(sweep, Sweep):
        return sweep.output
    file = expanded(sweep)
    origin = Origin(file.absolute().parent, may_be_absent=lambda *_: True)
    with suppress(OSError, YAMLError, InputError):
        entries = _top_level(file)
        for key, value in zip(entries, entries, strict=False):
            if key == "output":
                return validated(_Output, {key: value}, NO_LINES, origin).output
    return None


def _top_level(file: Path) -> Iterator[str | None]:
    """Keys and values in turns, with None for one that is no plain value.

    The file is read as a stream, so a syntax error further down does not matter.
    """
    with file.open("rb") as stream:
        content = io.BytesIO(stream.read(MAX_BYTES))
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(content):
        if depth == 1 and isinstance(event, NodeEvent):
            yield event.value if isinstance(event, ScalarEvent) else None
        if isinstance(event, CollectionStartEvent):
            depth += 1
        elif isinstance(event, CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            return
