"""The `certify` section: the questions that are put to the votes."""

from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from raycert.errors import InputError
from raycert.maths.certificates import CERTIFICATES, EXACT
from raycert.maths.confidence import Bound
from raycert.maths.norms import norm_name, parse_norm
from raycert.sweep.fields import Number, Section, Several, as_list, exact, one_of
from raycert.sweep.forms import ANY_NUMBER, Also

MAX_RADII = 10_000
MAX_NORMS = 100
MAX_ENTRIES = 2_000_000  # cells x certificates x radii: the rows of the `accuracy` table
BEST = "best"  # for each input, the largest radius by any of the sweep's certificates


def refuse_many_entries(cells: int, certificates: int, radii: int) -> None:
    if cells * certificates * radii > MAX_ENTRIES:
        raise InputError(
            f"{cells:,} cells x {certificates} certificates x {radii:,} radii pass the limit of "
            f"{MAX_ENTRIES:,}: use fewer radii or norms"
        )


def count_radii(typed: Any) -> int:
    """How many a list or a range stands for, without making them. 0 for one with a mistake."""
    try:
        return _range(typed)[2] if isinstance(typed, dict) else len(as_list(typed))
    except ValueError:
        return 0


def _expand_range(value: Any) -> Any:
    if not isinstance(value, dict):
        if count_radii(value) > MAX_RADII:
            raise ValueError(f"this list passes the limit of {MAX_RADII:,} radii: use fewer")
        return value
    first, step, count = _range(value)
    denominator = first.denominator * step.denominator  # whole numbers are exact too, and faster
    start, stride = int(first * denominator), int(step * denominator)
    return [(start + index * stride) / denominator for index in range(count)]


def _range(value: dict[str, Any]) -> tuple[Fraction, Fraction, int]:
    """Its first radius, its step, and the number of its radii."""
    if not {"to", "step"} <= value.keys() <= {"from", "to", "step"}:
        raise ValueError("write a range as {from: 0, to: 1.5, step: 0.25}")
    first, last, step = exact(value.get("from", 0)), exact(value["to"]), exact(value["step"])
    if step <= 0 or last < first:
        raise ValueError("a range needs a 'step' above 0, and a 'to' no lower than its 'from'")
    count = (last - first) // step + 1
    if count > MAX_RADII:
        raise ValueError(f"this range passes the limit of {MAX_RADII:,} radii: use a larger step")
    return first, step, count


def _rising(radii: tuple[float, ...]) -> tuple[float, ...]:
    for before, after in pairwise(radii):
        if after <= before:
            raise ValueError(
                f"radii must rise, but {after:g} follows {before:g}: sort them, "
                "and write decimals with a point (0.25)"
            )
    return radii


_RANGE = {
    "type": "object",
    "properties": dict.fromkeys(("from", "to", "step"), ANY_NUMBER),
    "required": ["to", "step"],
    "additionalProperties": False,
}
Radii = Annotated[
    Several[Annotated[Number, Field(ge=0)]],
    BeforeValidator(_expand_range),
    AfterValidator(_rising),
    Also(lambda _: _RANGE),
]
Norm = Annotated[str, BeforeValidator(lambda name: norm_name(parse_norm(str(name))))]
DEFAULT_RADII = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)


class Certify(Section):
    alpha: Annotated[Number, Field(ge=1e-12, lt=0.5)] = 0.001
    certificates: Several[Annotated[str, one_of([*CERTIFICATES, EXACT, BEST])]] = (
        "tv",
        "neyman_pearson",
    )
    bound: Annotated[Bound, one_of(get_args(Bound))] = "one_class"
    radii: dict[Norm, Radii] = Field(default={"l2": DEFAULT_RADII}, min_length=1)
    within_bounds: bool = False  # whether the attacker must stay within the dataset's bounds

    @field_validator("certificates")
    @classmethod
    def _once_each(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @field_validator("radii", mode="wrap")
    @classmethod
    def _one_list_a_norm(cls, typed: Any, read: Any) -> Any:
        if not isinstance(typed, dict):
            raise ValueError("name the norm, as in {l2: [0.25, 0.5]}")
        if len(typed) > MAX_NORMS:  # before their ranges are expanded, which takes long
            raise ValueError(f"{len(typed):,} norms pass the limit of {MAX_NORMS}: use fewer")
        radii = read(typed)
        if len(radii) < len(typed):
            raise ValueError("a norm is named twice: keep one of its lists")
        return radii
