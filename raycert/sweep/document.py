"""A YAML file as plain data, with the line of each key, within limits that no real sweep meets."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from raycert.errors import InputError
from raycert.sweep.problems import Key, Lines
from raycert.sweep.spellings import without_fence

MAX_BYTES = 512 * 1024
MAX_DEPTH = 32
MAX_VALUES = 200_000

_AS_TEXT = "tag:yaml.org,2002:str"
_MERGE = "tag:yaml.org,2002:merge"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
# The spaces that are YAML's own: a line's indentation, and those after a key or a list's dash.
_LAYOUT = re.compile(rf"(?<![^\r\n])[- {_NO_BREAK_SPACE}]+|:[ {_NO_BREAK_SPACE}]+")


def read_document(path: Path) -> tuple[Any, Lines]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): give a sweep file") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path} passes the limit of {MAX_BYTES >> 10} KiB for a sweep: split it, or write "
            "long lists of radii as ranges"
        )
    try:
        text = sweep_text(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: unknown encoding: save it as UTF-8") from None
    lines = Lines(str(path))
    return parsed(text, lines), lines


def parsed(text: str, lines: Lines) -> Any:
    """The mapping that `text` spells. `lines` learns the line of each key."""
    path = lines.file
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text)
        if not isinstance(root, MappingNode):
            raise InputError(f"{path} is no sweep: it needs the keys output, dataset and models")
        # Walked before it is built, so that aliases cannot blow up into gigabytes.
        _walk(root, lines)
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        # YAML blames a later line for a no-break space.
        if (at := text.find(_NO_BREAK_SPACE)) >= 0:
            line = text.count("\n", 0, at) + 1
            raise InputError(f"{path}, line {line}: a no-break space: type a plain one") from None
        mark = error.problem_mark or error.context_mark
        raise InputError(f"{path}, line {mark.line + 1}: {_cause(error)}") from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not readable YAML ({cause}): save it as UTF-8 text") from None


def sweep_text(content: bytes, errors: str = "strict") -> str:
    """Without the code fence and the no-break spaces that pasting from a web page brings."""
    text = without_fence(content.decode(json.detect_encoding(content), errors))
    return _LAYOUT.sub(lambda found: found[0].replace(_NO_BREAK_SPACE, " "), text)


def _walk(root: Node, lines: Lines) -> None:
    """Note the line of each key, mark keys and dates as text, and enforce the limits."""
    waiting: list[tuple[Key, Node, int]] = [((), root, 0)]
    values = 0
    while waiting:
        key, node, depth = waiting.pop()
        children: list[tuple[Key, Node, Node]] = []  # a key, the node with its line, its value
        if isinstance(node, SequenceNode):
            children = [((*key, index), item, item) for index, item in enumerate(node.value)]
        elif isinstance(node, MappingNode):
            children = [(_key_of(key, name, lines), name, value) for name, value in node.value]
        elif node.tag == "tag:yaml.org,2002:timestamp":
            node.tag = _AS_TEXT  # `output: 2026-03-01` names a folder
        values += len(children)
        if values > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(
                f"{lines.file}, line {node.start_mark.line + 1}: with its aliases expanded, the "
                f"file passes the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels: simplify it"
            )
        for child, place, value in children:
            lines.numbers.setdefault(child, place.start_mark.line + 1)
            waiting.append((child, value, depth + 1))


def _key_of(key: Key, name: Node, lines: Lines) -> Key:
    if not isinstance(name.value, str):
        raise InputError(
            f"{lines.file}, line {name.start_mark.line + 1}: a key must be a plain word: "
            "put a value that begins with { in quotes"
        )
    if name.tag == _MERGE:  # `<<: *defaults` adds its keys to the mapping that it stands in
        return key
    name.tag = _AS_TEXT  # a model may be called 0.25 or true
    return (*key, name.value)


def _cause(error: MarkedYAMLError) -> str:
    problem = error.problem or ""
    if isinstance(error, DuplicateKeyError):
        return f"{re.sub(r' with value .*', '', problem, flags=re.S)}: keep one of the two"
    if "'\\t'" in problem:
        return "YAML does not allow a tab here: use spaces"
    if "depth" in problem:
        return f"nested past the limit of {MAX_DEPTH} levels: simplify it"
    return f"{problem}: check the indentation and brackets, and quote text that holds {{ or :"
