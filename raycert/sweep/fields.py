"""The kinds of value in a sweep, read as people type them."""

import difflib
import math
import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
)

from raycert import locations
from raycert.sweep.forms import OR_DIGITS, OR_ONE_ITEM, OR_SPELLED

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\{(measure|scale|std|seed)(?::([^{}]{0,8}))?\}")
# ${OUT}, $OUT or $(pwd), as a shell would expand them.
_VARIABLE = re.compile(r"\$(?:\{[^{}/]*\}|[A-Z_][A-Z0-9_]+|\([^/]*\))")


class Section(BaseModel):
    """A mapping in a sweep: frozen, and unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


@dataclass(frozen=True)
class Origin:
    """Where a sweep was read from, for the validators of its paths."""

    folder: Path
    may_be_absent: Callable[[str, str], bool]  # (key, path as typed)
    set_by_flag: frozenset[str] = frozenset()  # the texts that --set gave
    is_typed: bool = False  # False for the sweep of a stored run or a job, which was checked before


def suggest(word: object, choices: Iterable[str]) -> str:
    """The remedy for a word that is none of `choices`."""
    names = list(choices)
    close = difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.65)
    return f"did you mean '{close[0]}'?" if close else f"use one of {', '.join(names)}"


def one_of(choices: Collection[str]) -> BeforeValidator:
    """Accept a name in any letter case, with hyphens or spaces for its underscores."""

    def canonical(value: object) -> str:
        names = {re.sub(r"[-_ ]", "", name): name for name in choices}
        name = names.get(re.sub(r"[-_ ]", "", str(value).lower()))
        if name is None:
            raise ValueError(f"'{value}' is unknown: {suggest(value, names.values())}")
        return name

    return BeforeValidator(canonical, json_schema_input_type=Literal[tuple(choices)])


def exact(value: object) -> Fraction:
    """The number that `value` spells, without binary rounding: 0.1, '1e5', '100_000', '2/255'."""
    try:
        top, *bottom = (Decimal(part.strip()) for part in str(value).split("/", 1))
        # A huge exponent would take minutes to expand into a fraction.
        if all(part.is_finite() and abs(part.adjusted()) < 300 for part in (top, *bottom)):
            number = Fraction(top) / math.prod(map(Fraction, bottom))
            if abs(number) < 1e300:
                return number
    except (InvalidOperation, ZeroDivisionError):
        pass
    raise ValueError(f"'{value!s}' is not a usable number: write it like 0.25, 1e5 or 2/255")


def _number(value: object) -> float:
    # A sweep's ranges can hold a million floats, and `exact` would give each back as it is.
    if type(value) is float and 1e-200 < abs(value) < 1e200:
        return value
    return float(exact(value))


def _whole(value: object) -> int:
    number = exact(value)
    if number.denominator != 1:
        raise ValueError(f"{value} is not a whole number: write it like 100000 or 1e5")
    return number.numerator


def as_list(value: Any) -> Any:
    """A scalar stands for a list of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, os.PathLike) or type(value) is int else value


def _as_plain(value: Any) -> Any:
    """What Python code holds, as a sweep file would: arrays, their scalars, tuples and paths."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def expanded(path: str | os.PathLike[str]) -> Path:
    """With the home folder for `~`. As in a shell, a `~name` that is no user's stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises)


def anchor(typed: str, info: ValidationInfo) -> str:
    """An absolute path or a URI. Relative paths start at the sweep file."""
    # In a file, YAML reads "C:\new" as holding a line break. The path may be secret: never show it.
    if info.context and re.search(r"[\x00-\x1f]", typed):
        raise ValueError("holds a control character: write it on one line, with / between folders")
    if "://" in typed:
        if not locations.is_uri(typed):
            raise ValueError("only s3:// and gs:// URIs can be reached: use one, or a local path")
        has_user = "@" in typed.split("/")[2]
        has_secret_option = re.search(r"[?&][^=&]*(secret|token|key)", typed, re.I)
        if has_user or has_secret_option:
            raise ValueError("a URI may not hold credentials: put them in the environment")
        path = typed
    else:
        folder = info.context.folder if info.context else Path.cwd()
        path = os.path.normpath(folder / expanded(typed))
    if info.context and info.context.is_typed:
        _refuse_variable(typed, path, info.field_name or "KEY")
        _refuse_two_meanings(typed, path, info.context)
    return path


def _refuse_variable(typed: str, path: str, key: str) -> None:
    found = _VARIABLE.search(PLACEHOLDER.sub("/", typed))
    if not found:
        return
    before, variable, after = path.partition(found[0])
    # A file or folder may really have that name, such as an earlier run's.
    if variable and not Path(before + variable + after.partition("/")[0]).exists():
        flags = "--output RUN or --set KEY=VALUE" if key == "output" else "--set KEY=VALUE"
        raise ValueError(
            f"{found[0]} is not expanded in a sweep: let the shell do that, with {flags}"
        )


def _refuse_two_meanings(typed: str, path: str, origin: Origin) -> None:
    """Whoever types a path in a shell may well mean the one in the working folder."""
    if typed not in origin.set_by_flag:
        return
    here = expanded(typed).absolute()
    if here.exists() and here.resolve() != Path(path).resolve():
        raise ValueError(
            f"a relative path starts at the sweep file, so this is {path}, and not {here}: give "
            "the absolute path of the one that you mean"
        )


def anchor_input(typed: str, info: ValidationInfo) -> str:
    """As `anchor`, and a missing file is reported with the sweep file's other mistakes."""
    path = anchor(typed, info)
    origin: Origin | None = info.context
    checkable = not locations.is_uri(path) and not PLACEHOLDER.search(typed)
    required = origin is not None and not origin.may_be_absent(info.field_name or "", typed)
    if checkable and required and not Path(path).exists():
        raise ValueError(missing(path, info.field_name))
    return path


def missing(path: str, key: str | None = None) -> str:
    if "{seed" in path:
        return f"{path} does not exist: {{seed}} is filled in only for a model with 'seeds'"
    if "{" in path:
        return f"{path} does not exist: only {{measure}}, {{scale}} and {{std}} are filled in"
    remedy = "correct the path (a relative one starts at the sweep file)"
    if key == "weights":
        remedy += ", or make the file with 'raycert train'"
    return f"{path} does not exist: {remedy}"


def _anchor_builder(typed: str, info: ValidationInfo) -> str:
    file, _, function = typed.rpartition(":")
    if typed.endswith(".py"):
        raise ValueError(f"name the function too, as in {typed}:build")
    if file.endswith(".py"):
        return f"{anchor_input(file, info)}:{function}"
    return anchor_input(typed, info) if typed.endswith(".pt2") else typed


Number = Annotated[float, BeforeValidator(_number), OR_SPELLED]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, BeforeValidator(_whole), Field(ge=0, le=2**63 - 1), OR_SPELLED]
Count = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=2**63 - 1), OR_SPELLED]
Several = Annotated[tuple[T, ...], BeforeValidator(as_list), Field(min_length=1), OR_ONE_ITEM]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1), OR_DIGITS]
Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_as_plain)]
Location = Annotated[Text, AfterValidator(anchor)]
InputLocation = Annotated[Text, AfterValidator(anchor_input)]
Builder = Annotated[Text, AfterValidator(_anchor_builder)]
