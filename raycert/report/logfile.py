"""The field's certification log: a line of `idx label predict radius correct time` per example."""

import csv
import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

import pyarrow as pa

from raycert.errors import InputError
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


def parse_log(content: bytes, name: str) -> pa.Table:
    """The log's rows, sorted. `correct` is never read: some logs keep a running total there."""
    lines = content.decode(json.detect_encoding(content), errors="replace").splitlines()
    start, separator, header = _header(lines, name)
    rows: dict[int, LogRow] = {}
    for number, line in enumerate(lines[start:], start + 1):
        try:
            fields = _fields(line, separator)
            if not any(fields) or fields[0].startswith("#") or fields == header:
                continue
            row = _row(fields, header)
            if rows.setdefault(row[0], row) is not row:
                raise ValueError(f"idx {row[0]} appears twice: keep one of its lines")
        except (ValueError, csv.Error) as error:
            raise InputError(printable(f"{name}, line {number}: {error}")) from None
    if not rows:
        raise InputError(f"{name} has a header and no rows: give a log with results in it")
    return schemas.from_rows([rows[idx] for idx in sorted(rows)], schemas.LOG)


def log_lines(rows: pa.Table) -> Iterator[str]:
    """A log, from a table like that of `parse_log`. Radii are rounded down."""
    yield "idx\tlabel\tpredict\tradius\tcorrect\ttime\n"
    for idx, label, prediction, radius, seconds in zip(*rows.to_pydict().values(), strict=True):
        predict = ABSTAIN if prediction is None else prediction
        radius = float(rounded_down(radius, RADIUS_DIGITS))
        time = timedelta(seconds=seconds or 0)
        yield f"{idx}\t{label}\t{predict}\t{radius}\t{int(prediction == label)}\t{time}\n"


def _header(lines: Sequence[str], name: str) -> tuple[int, str, list[str]]:
    """The header's line number, the separator, and the columns' names."""
    for number, line in enumerate(lines[:HEADER_WITHIN], 1):
        for separator in SEPARATORS:
            header = _fields(line[:10_000], separator)
            if all(header.count(column) == 1 for column in NEEDED):
                return number, separator, header
    raise InputError(
        f"{name} is not a certification log: it needs a header line that names the columns "
        f"{', '.join(NEEDED)}, once each"
    )


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.lower().split()
    fields = next(csv.reader([line.lower()], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _row(fields: list[str], header: list[str]) -> LogRow:
    # A line that ends early may have been cut inside its radius, by a job that was killed.
    last = min(max(map(header.index, NEEDED)) + 1, len(header) - 1)
    if len(fields) <= last or any(fields[len(header) :]):
        raise ValueError(
            f"it has {len(fields)} fields, and the header has {len(header)}: mend or remove it"
        )
    row = dict(zip(header, fields, strict=False))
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
