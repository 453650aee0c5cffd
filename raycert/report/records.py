"""A report for programs. Nothing is rounded."""

import csv
import io
import json
from typing import Any

from raycert.report import contents
from raycert.report.report import Report
from raycert.report.wording import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(report: Report) -> str:
    """A row for each cell, certificate, norm and radius."""
    records = list(contents.accuracy_records(report))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(_inert, record.values()) for record in records)
    return text.getvalue().removesuffix("\n")


def as_json(report: Report) -> str:
    whole = {
        "complete": report.complete,
        "accuracy": list(contents.accuracy_records(report)),
        "envelope": list(contents.envelope_records(report)),
        "differences": list(contents.difference_records(report)),
        "failures": report.failures,
        "notes": contents.all_notes(report, intervals=True),
    }
    return json.dumps(whole, indent=1)


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that looks like a formula. An apostrophe keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
