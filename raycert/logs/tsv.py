"""The field's certification log: a line of `idx label predict radius correct time` per example."""

import csv
import json
import math
import re
from collections.abc import Container, Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from raycert.errors import InputError
from raycert.logs.facts import (
    DONE,
    PREFIX,
    Facts,
    as_columns,
    check_columns,
    is_done,
    read_facts,
    usual_spelling,
)
from raycert.report.wording import printable, rounded_down
from raycert.store import schemas

ABSTAIN = -1
NEEDED = ("idx", "label", "predict", "radius")
SEPARATORS = "\t,;| "
HEADER_WITHIN = 100  # lines
RADIUS_DIGITS = 6

_WHOLE = re.compile(r"(-1|\+?[0-9]{1,15})(?:[.,]00?)?")  # 1.000 may be a thousand
_CLOCK = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9}(?:\.[0-9]*)?)")

LogRow = tuple[int, int, int | None, float, float | None]  # see `schemas.LOG`


class Parsed(NamedTuple):
    rows: pa.Table  # sorted, and only of examples that have a result
    facts: Facts  # empty, unless raycert exported the log


def parse_log(content: bytes, name: str) -> Parsed:
    """`correct` is never read: some logs keep a running total there."""
    lines = content.decode(json.detect_encoding(content), errors="replace").splitlines()
    start, separator, header = _header(lines, name)
    rows: dict[int, LogRow | None] = {}  # None for a planned example with no result
    facts: Facts | None = None
    for number, line in enumerate(lines[start:], start + 1):
        try:
            fields = _fields(line, separator)
            is_blank_or_comment = not any(fields) or fields[0].startswith("#")
            if is_blank_or_comment or _is_header(fields, header):
                continue
            by_column = _by_column(fields, header)
            facts = _same_facts(read_facts(by_column), facts)
            row = _row(by_column)
            idx = row[0]
            if idx in rows:
                raise ValueError(f"idx {idx} appears twice: keep one of its lines")
            rows[idx] = row if is_done(by_column) else None
        except (ValueError, csv.Error) as error:
            raise InputError(printable(f"{name}, line {number}: {error}")) from None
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
    yield "\t".join([*NEEDED, "correct", "time", *recorded, DONE]) + "\n"
    in_every_row = "\t".join(recorded.values())
    for idx, label, prediction, radius, seconds in zip(*rows.to_pydict().values(), strict=True):
        predict = ABSTAIN if prediction is None else prediction
        radius = float(rounded_down(radius, RADIUS_DIGITS))
        time = timedelta(seconds=seconds or 0)
        usual = f"{idx}\t{label}\t{predict}\t{radius}\t{int(prediction == label)}\t{time}"
        yield f"{usual}\t{in_every_row}\t{int(idx in done)}\n"


def _header(lines: Sequence[str], name: str) -> tuple[int, str, list[str]]:
    """The header's line number, the separator, and the columns' names."""
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in SEPARATORS:
            header = _column_names(_fields(line[:10_000], separator))
            if all(header.count(column) == 1 for column in NEEDED):
                _check_header(header, name)
                return number, separator, header
    raise InputError(
        f"{name} is not a certification log: it needs a header line that names the columns "
        f"{', '.join(NEEDED)}, once each"
    )


def _column_names(fields: list[str]) -> list[str]:
    return [usual_spelling(field.lower()) for field in fields]


def _check_header(header: list[str], name: str) -> None:
    try:
        check_columns(header)
    except ValueError as error:
        raise InputError(printable(f"{name}: {error}")) from None


def _is_header(fields: list[str], header: list[str]) -> bool:
    """A job that was resumed writes its header again."""
    return _column_names(fields[:1]) == header[:1] and _column_names(fields) == header


def _same_facts(facts: Facts, above: Facts | None) -> Facts:
    if above is not None and facts != above:
        changed = next(name for name in facts if facts[name] != above[name])
        raise ValueError(
            f"{PREFIX}{changed} differs from the lines above, but a log holds one cell: "
            "export the log again, and do not join it to another"
        )
    return facts


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _by_column(fields: list[str], header: list[str]) -> dict[str, str]:
    # A line that ends with its radius may have been cut inside it, so one more field must follow.
    last_needed = max(header.index(column) for column in NEEDED)
    fewest_fields = min(last_needed + 2, len(header))
    for place, column in enumerate(header, 1):
        if column.startswith(PREFIX):
            fewest_fields = max(fewest_fields, place)
    has_extra_fields = any(fields[len(header) :])
    if len(fields) < fewest_fields or has_extra_fields:
        raise ValueError(
            f"it has {len(fields)} fields, and the header has {len(header)}: mend or remove it"
        )
    return dict(zip(header, fields, strict=False))


def _row(row: dict[str, str]) -> LogRow:
    idx, label, predict = (_whole(row, column) for column in NEEDED[:3])
    seconds = _seconds(row.get("time", ""))
    if predict == ABSTAIN:
        return idx, label, None, 0.0, seconds
    return idx, label, predict, _radius(row["radius"]), seconds


def _whole(row: dict[str, str], column: str) -> int:
    match = _WHOLE.fullmatch(row[column].replace("\N{MINUS SIGN}", "-"))
    if not match or (int(match[1]) == ABSTAIN and column == "idx"):
        raise ValueError(
            f"{column} is '{row[column][:40]}': write a whole number in plain digits, like 1000, "
            "and an abstention as -1"
        )
    return int(match[1])


def _radius(text: str) -> float:
    try:
        radius = float(text.replace(",", "."))
    except ValueError:
        radius = math.nan
    if not 0 <= radius < math.inf:
        raise ValueError(f"radius is '{text[:40]}': write a finite number from 0 up, like 0.378")
    return radius


def _seconds(text: str) -> float | None:
    """`15.4` or `0:02:31.24`. No result depends on it, so any other form is left out."""
    match = _CLOCK.fullmatch(text.replace(",", "."))
    if not match:
        return None
    hours, minutes, seconds = (float(part) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
