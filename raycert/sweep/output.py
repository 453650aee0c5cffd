"""Where a sweep's votes would go, even if the rest of the sweep cannot be used."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent, NodeEvent, ScalarEvent

from raycert.errors import InputError
from raycert.sweep.document import MAX_BYTES, MAX_DEPTH, sweep_text
from raycert.sweep.fields import Location, Origin, Section, expanded
from raycert.sweep.problems import NO_LINES
from raycert.sweep.reader import AnySweep
from raycert.sweep.settings import SweepFile
from raycert.sweep.sweep import Sweep
from raycert.sweep.validation import validated

# An `output` key in the first column, with any lines that continue its value.
_OUTPUT_ENTRY = re.compile(r"""^["']?output["']?[ \t]*:.*(?:\n[ \t]+[^:\n]*$)*""", re.MULTILINE)


class _Output(Section):
    output: Location


def output_of(sweep: AnySweep) -> str | None:
    """None if the file does not say, or leaves a doubt."""
    if isinstance(sweep, Sweep):
        return sweep.output
    if isinstance(sweep, Mapping):
        with suppress(InputError):
            return validated(_Output, {"output": sweep.get("output")}).output
    if not isinstance(sweep, str | os.PathLike):
        return None
    origin = Origin(expanded(sweep).absolute().parent, may_be_absent=lambda *_: True)
    with suppress(OSError, YAMLError, InputError):
        typed = _typed_output(SweepFile.at(sweep))
        return validated(_Output, {"output": typed}, NO_LINES, origin).output
    return None


def _typed_output(file: SweepFile) -> object:
    if file.sets_output:
        return file.typed_output
    with expanded(file).open("rb") as stream:
        return _written_output(sweep_text(stream.read(MAX_BYTES), errors="replace"))


def _written_output(text: str) -> str | None:
    """Where a syntax error hides the value from the parser, its entry is read alone."""
    with suppress(YAMLError):
        value = _output_event(text)
        # A stray space before the next key makes that key the value's second line.
        if value is None or value.start_mark.line == value.end_mark.line:
            return value.value if value else None
    entries = _OUTPUT_ENTRY.findall(text)
    value = _output_event(entries[0]) if len(entries) == 1 else None
    return value.value if value else None


def _output_event(text: str) -> ScalarEvent | None:
    entries = _top_level(text)
    for key, value in zip(entries, entries, strict=False):
        if key and key.value == "output":
            return value
    return None


def _top_level(text: str) -> Iterator[ScalarEvent | None]:
    """Keys and values in turns, with None for one that is no plain value.

    The text is read as a stream, so a syntax error further down does not matter.
    """
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        if depth == 1 and isinstance(event, NodeEvent):
            yield event if isinstance(event, ScalarEvent) else None
        if isinstance(event, CollectionStartEvent):
            depth += 1
        elif isinstance(event, CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            return
