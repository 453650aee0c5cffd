"""For the JSON Schema: the other forms that a value may be typed in, which validators convert."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Schema = dict[str, Any]

# Behind a validator, pydantic leaves limits under names that JSON Schema does not give them.
_ARRAY_LIMITS = {"minLength": "minItems", "maxLength": "maxItems"}
_NUMBER_LIMITS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}


@dataclass(frozen=True)
class Also:
    """An annotation. `form` makes the other form's schema from that of the converted value."""

    form: Callable[[Schema], Schema]

    def __get_pydantic_json_schema__(self, checks: Any, describe: Any) -> Schema:
        converted = describe(checks)
        names = _ARRAY_LIMITS if "items" in converted else _NUMBER_LIMITS
        converted = {names.get(keyword, keyword): value for keyword, value in converted.items()}
        return {"anyOf": [converted, self.form(converted)]}


SPELLED_NUMBER = {"type": "string", "pattern": r"^[-+]?[0-9.][-+0-9._eE/ ]*$"}  # 1e5, 2/255
ANY_NUMBER = {"anyOf": [{"type": "number"}, SPELLED_NUMBER]}
_NAME = {"type": ["string", "integer"]}
_NAMES = {"anyOf": [_NAME, {"type": "array", "items": _NAME}]}
_NUMBERS = {"type": ["array", "object"], "items": ANY_NUMBER, "additionalProperties": ANY_NUMBER}

OR_SPELLED = Also(lambda _: SPELLED_NUMBER)
OR_DIGITS = Also(lambda _: {"type": "integer"})
OR_ONE_ITEM = Also(lambda several: several["items"])
OR_NAMES = Also(lambda _: _NAMES)  # a column's name may be a number
OR_SPELLED_NUMBERS = Also(lambda _: {"anyOf": [SPELLED_NUMBER, _NUMBERS]})
