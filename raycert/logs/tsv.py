"""The field's certification log: a line of `idx label predict radius correct time` per example."""

import csv
import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from raycert.errors import InputError
from raycert.logs.facts import (
    DONE,
    PREFIX,
    Facts,
    as_columns,
    is_done,
    read_facts,
)
from raycert.logs.header import KEYS, USUAL, Header, fields_of, find_header, unwrapped
from raycert.report.wording import printable, rounded_down
from raycert.store import schemas
from raycert.sweep.spellings import Ambiguous, WholeNumbers, is_total, plain_number, without_fence

ABSTAIN = -1
RADIUS_DIGITS = 6

_NUMBER = re.compile(r"(?<![a-zA-Z])\d")  # a unit such as l2 is none
_CLOCK = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9}(?:\.[0-9]*)?)")

LogRow = tuple[int, int, int | None, float, float | None]  # see `schemas.LOG`


class Parsed(NamedTuple):
    rows: pa.Table  # sorted, and only of examples that have a result
    facts: Facts  # empty, unless raycert exported the log


def parse_log(content: bytes, name: str, column: str | None = None) -> Parsed:
    """`column` has the radii. `correct` is never read: some logs keep a running total there."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    lines = without_fence(text).splitlines()
    header = find_header(lines, name, column)
    wholes = {key: WholeNumbers(_cells(lines, header, name, key)) for key in KEYS}
    rows: dict[int, LogRow | None] = {}  # None for a planned example with no result
    facts: Facts | None = None
    for number, by_column in _numbered_rows(lines, header, name):
        with _blaming_line(name, number):
            facts = _same_facts(read_facts(by_column), facts)
            row = _row(by_column, wholes, header.radius)
            idx = row[0]
            if idx in rows:
                raise ValueError(f"idx {idx} appears twice: keep one of its lines")
            rows[idx] = row if is_done(by_column) else None
    done = [row for _, row in sorted(rows.items()) if row]
    if not done:
        raise InputError(f"{name} has a header and no rows of results: give a log with some in it")
    if facts and len(rows) > facts["examples"]:
        raise InputError(
            f"{name} has {len(rows):,} rows, and records that {facts['examples']:,} examples were "
            "planned: export the log again, and do not join it to another"
        )
    return Parsed(schemas.from_rows(done, schemas.LOG), facts or {})


def log_lines(rows: pa.Table, facts: Facts, done: Container[int]) -> Iterator[str]:
    """A log, from a table like that of `parse_log`. Radii are rounded down."""
    recorded = as_columns(facts)
    yield "\t".join([*USUAL, *recorded, DONE]) + "\n"
    in_every_row = "\t".join(recorded.values())
    for idx, label, prediction, radius, seconds in zip(*rows.to_pydict().values(), strict=True):
        predict = ABSTAIN if prediction is None else prediction
        radius = float(rounded_down(radius, RADIUS_DIGITS))
        time = timedelta(seconds=seconds or 0)
        usual = f"{idx}\t{label}\t{predict}\t{radius}\t{int(prediction == label)}\t{time}"
        yield f"{usual}\t{in_every_row}\t{int(idx in done)}\n"


@contextmanager
def _blaming_line(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except InputError:  # it names a line already
        raise
    except (ValueError, csv.Error) as error:
        raise InputError(printable(f"{name}, line {number}: {error}")) from None


def _numbered_rows(
    lines: Sequence[str], header: Header, name: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of results, without comments, headers, a row of units and a row of totals."""
    for number, line in enumerate(lines[header.start :], header.start + 1):
        with _blaming_line(name, number):
            fields = fields_of(line, header.separator)
            if not any(fields) or fields[0].startswith("#") or is_total(fields[0]):
                continue
            is_units = number == header.start + 1 and not any(map(_NUMBER.search, fields))
            if is_units or header.is_repeated_in(fields):
                continue
            by_column = _by_column(fields, header)
        yield number, by_column


def _cells(lines: Sequence[str], header: Header, name: str, column: str) -> Iterator[str]:
    for _, row in _numbered_rows(lines, header, name):
        yield unwrapped(row[column])


def _same_facts(facts: Facts, above: Facts | None) -> Facts:
    if above is not None and facts != above:
        changed = next(name for name in facts if facts[name] != above[name])
        raise ValueError(
            f"{PREFIX}{changed} differs from the lines above, but a log holds one cell: "
            "export the log again, and do not join it to another"
        )
    return facts


def _by_column(fields: list[str], header: Header) -> dict[str, str]:
    names = header.names
    # A line that ends with its radius may have been cut inside it, so one more field must follow.
    last_needed = max(names.index(column) for column in (*KEYS, header.radius))
    fewest_fields = min(last_needed + 2, len(names))
    for place, column in enumerate(names, 1):
        if column.startswith(PREFIX):
            fewest_fields = max(fewest_fields, place)
    has_extra_fields = any(fields[len(names) :])
    if len(fields) < fewest_fields or has_extra_fields:
        raise ValueError(
            f"it has {len(fields)} fields, and the header has {len(names)}: mend or remove it"
        )
    return dict(zip(names, fields, strict=False))


def _row(row: dict[str, str], wholes: dict[str, WholeNumbers], radius_column: str) -> LogRow:
    idx, label, predict = (_whole(row[key], key, wholes[key]) for key in KEYS)
    seconds = _seconds(row.get("time", ""))
    radius = None if predict == ABSTAIN else _radius(row[radius_column], radius_column)
    if radius is None:
        return idx, label, None, 0.0, seconds
    return idx, label, predict, radius, seconds


def _whole(text: str, column: str, numbers: WholeNumbers) -> int:
    try:
        number = numbers.read(unwrapped(text))
    except Ambiguous as error:
        raise ValueError(f"{column}: {error}") from None
    if number is None or number < (0 if column == "idx" else ABSTAIN):
        raise ValueError(
            f"{column} is '{text[:40]}': write a whole number in plain digits, like 1000, "
            "and an abstention as -1"
        )
    return number


def _radius(text: str, column: str) -> float | None:
    """None for a negative one, which a script that never abstains gets where p is under a half."""
    try:
        radius = float(plain_number(unwrapped(text)).replace(",", "."))
    except ValueError:
        radius = math.nan
    if not radius < math.inf:
        raise ValueError(f"{column} is '{text[:40]}': write a finite number, like 0.378")
    return None if math.copysign(1, radius) < 0 else radius  # -0.000 was rounded from below 0


def _seconds(text: str) -> float | None:
    """`15.4` or `0:02:31.24`. No result depends on it, so any other form is left out."""
    match = _CLOCK.fullmatch(text.replace(",", "."))
    if not match:
        return None
    hours, minutes, seconds = (float(part) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
