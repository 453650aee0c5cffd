"""Checking a sweep or one of its sections, with pydantic's findings put in a user's words."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from raycert.sweep.fields import Origin, Section, suggest
from raycert.sweep.problems import NO_LINES, Key, Lines, Problem

S = TypeVar("S", bound=BaseModel)

_REMEDIES = {
    "missing": "is required: add it",
    "model_type": "must be a mapping: write its keys, as in {key: value}",
    "dict_type": "must be a mapping: write its keys, as in {key: value}",
    "too_short": "is empty: give at least one value",
    "string_type": "must be text: give one, in quotes if it begins with { or [",
    "string_too_short": "is empty: give a value, or remove the key",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "tuple_type": "must be a list, as in [0, 1]",
    "invalid-json-value": "must be a number, text, true, false, or a list or mapping of those",
}
# By pydantic's type of error: its name for the limit, and what to say.
_LIMITS = {
    "less_than_equal": ("le", "passes the limit of {}: give a smaller number"),
    "too_long": ("max_length", "passes the limit of {} values: give fewer"),
}


def validated(
    kind: type[S], content: object, lines: Lines = NO_LINES, origin: Origin | None = None
) -> S:
    """`content` as a section, or an InputError that lists all its mistakes."""
    try:
        return kind.model_validate(content, context=origin)
    except ValidationError as error:
        details = error.errors()
    # Pydantic also calls a list too short when its only item is bad. The item's mistake is enough.
    parents = {detail["loc"][:end] for detail in details for end in range(len(detail["loc"]))}
    raise lines.error(
        _problem(kind, detail, lines)
        for detail in details
        if not (detail["type"] == "too_short" and detail["loc"] in parents)
    ) from None


def _problem(kind: type[BaseModel], detail: Any, lines: Lines) -> Problem:
    key = tuple(part for part in detail["loc"] if part != "[key]")  # pydantic's own marker
    text = _REMEDIES.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    if detail["type"] in _LIMITS:
        name, wording = _LIMITS[detail["type"]]
        text = wording.format(f"{detail['ctx'][name]:,}".removesuffix(".0"))
    if detail["input"] is None and key in lines.numbers:
        text = "has no value: give one, or remove the key"
    if detail["type"] in ("extra_forbidden", "invalid_key"):
        text = f"is not a key here: {_remedy_for_key(kind, key)}"
    if lines.numbers:
        # A scalar that stands for a list of one has no index in the file.
        key = tuple(k for i, k in enumerate(key) if k != 0 or key[: i + 1] in lines.numbers)
    return Problem(key, text.replace("Input should", "must"))


def _remedy_for_key(kind: type[BaseModel], key: Key) -> str:
    """Where an unknown key belongs or, if nowhere, which key was probably meant."""
    homes = ["at the top level"] if key[-1] in kind.model_fields else []
    for name, field in kind.model_fields.items():
        section = _section_in(field.annotation)
        if section and key[-1] in section.model_fields:
            homes.append("under a model" if name == "models" else f"under '{name}'")
    if homes:
        return f"it belongs {' or '.join(homes)}"
    return suggest(key[-1], _section_at(kind, key[:-1]).model_fields)


def _section_at(kind: type[BaseModel], key: Key) -> type[BaseModel]:
    is_model_name = False  # a model may be called "noise", which is then no key
    for part in key:
        if isinstance(part, str) and not is_model_name and part in kind.model_fields:
            kind = _section_in(kind.model_fields[part].annotation) or kind
        is_model_name = part == "models" and not is_model_name
    return kind


def _section_in(annotation: Any) -> type[Section] | None:
    """The section inside a type such as `tuple[NoiseEntry, ...] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, getattr(annotation, "__args__", ()))), None)
