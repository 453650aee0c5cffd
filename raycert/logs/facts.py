"""What an exported log records about its radii, in columns after the field's six.

Each fact is a field of `LogRecord`, and a column `raycert_FACT` with the same value in every row.
The last column, `raycert_done`, is 0 for a planned example that has no result.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from raycert.maths.measures import MEASURES
from raycert.maths.norms import norm_name, parse_norm

PREFIX = "raycert_"
DONE = f"{PREFIX}done"
MOST_EXAMPLES = 10**9

Facts = dict[str, Any]


def _name(text: str) -> str:
    return unquote(text, errors="strict")


def _norm(text: str) -> str:
    return norm_name(parse_norm(_name(text)))


def _measure(text: str) -> str:
    return MEASURES[text.lower()].name


def _positive(text: str, under: float = math.inf) -> float:
    value = float(text.replace(",", "."))
    if not 0 < value < under:
        raise ValueError
    return value


def _alpha(text: str) -> float:
    return _positive(text, under=0.5)


def _count(text: str) -> int:
    value = _positive(text, under=MOST_EXAMPLES + 1)
    # A spreadsheet may write 1000 as 1.000, which would make a cut log look whole.
    if not value.is_integer() or text.endswith((".000", ",000")):
        raise ValueError
    return int(value)


def _seed(text: str) -> int:
    whole = re.fullmatch(r"([0-9]+)(?:[.,]0{1,2})?", text)
    if not whole:
        raise ValueError
    return int(whole[1])


def _yes_or_no(text: str) -> bool:
    return {0.0: False, 1.0: True}[float(text.replace(",", "."))]


class Fact(NamedTuple):
    read: Callable[[str], Any]
    tells_apart: bool = False  # whether logs that differ only in it stand side by side in a run
    needed: bool = False  # every exported log has it


# To add a fact, add a line here and a field to `LogRecord`. Its value comes from the field of the
# same name in `CellRecord` or `Certify`, or else from `exporting._facts`. A raycert that does not
# know a column refuses the log, so no fact is ever dropped unnoticed.
FACTS = {
    "norm": Fact(_norm, tells_apart=True, needed=True),
    "model": Fact(_name, tells_apart=True, needed=True),
    "dataset": Fact(_name, tells_apart=True),
    "measure": Fact(_measure, tells_apart=True),
    "scale": Fact(_positive, tells_apart=True),
    "std": Fact(_positive),
    "alpha": Fact(_alpha),
    "examples": Fact(_count, needed=True),
    "levels": Fact(_count, tells_apart=True),
    "within_bounds": Fact(_yes_or_no, tells_apart=True),
    "units": Fact(_name, tells_apart=True),
    "exact": Fact(_yes_or_no),
    "copies": Fact(_yes_or_no),
    "open_ball": Fact(_yes_or_no),
    "lower_bounds": Fact(_yes_or_no),
    "skewed": Fact(_yes_or_no),
    "outdated": Fact(_yes_or_no),
    "model_seed": Fact(_seed, tells_apart=True),
}
_SEED_0 = ("model_seed", 0)  # the one fact that holds although it is 0


def as_columns(known: Mapping[str, Any]) -> dict[str, str]:
    """Each column's text. What is unknown or does not hold gets no column, so no field is empty."""
    held = [name for name in FACTS if known.get(name) or (name, known.get(name)) == _SEED_0]
    return {PREFIX + name: _as_text(known[name]) for name in held}


def _as_text(value: str | float) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if not isinstance(value, str):
        return repr(value)
    # Percent-encoded, a name has no separator, starts no formula, and is the same in any encoding.
    text = quote(value, safe="")
    return f"%2D{text[1:]}" if text.startswith("-") else text


def usual_spelling(column: str) -> str:
    """`raycert norm` is `raycert_norm`. Passing it over would make l1 radii into l2 radii."""
    letters = re.sub(r"[\W_]", "", column)
    if not letters.startswith("raycert"):
        return column
    for ours in (DONE, *(PREFIX + name for name in FACTS)):
        if letters == ours.replace("_", ""):
            return ours
    return PREFIX + letters.removeprefix("raycert")


def check_columns(header: list[str]) -> None:
    """A log has all the columns that every exported one has, or none of raycert's."""
    ours = [column for column in header if column.startswith(PREFIX)]
    if not ours:
        return
    for column in ours:
        if column != DONE and column.removeprefix(PREFIX) not in FACTS:
            raise ValueError(f"the column {column[:40]} is not known here: upgrade raycert")
        if ours.count(column) > 1:
            raise ValueError(f"the column {column} appears twice: export the log again")
    needed = [PREFIX + name for name, fact in FACTS.items() if fact.needed]
    for column in (*needed, DONE):
        if column not in ours:
            raise ValueError(f"the column {column} is missing: export the log again")


def read_facts(row: Mapping[str, str]) -> Facts:
    return {
        name: _read(row, PREFIX + name, fact.read)
        for name, fact in FACTS.items()
        if PREFIX + name in row
    }


def is_done(row: Mapping[str, str]) -> bool:
    return DONE not in row or bool(_read(row, DONE, _yes_or_no))


def _read(row: Mapping[str, str], column: str, read: Callable[[str], Any]) -> Any:
    try:
        if not row[column]:
            raise ValueError
        return read(row[column])
    except (ValueError, KeyError):
        raise ValueError(
            f"{column} is '{row[column][:40]}', which raycert did not write: export the log again"
        ) from None
