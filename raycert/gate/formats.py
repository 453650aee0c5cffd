"""The result of `sign_off`, for a log and for a CI summary."""

from typing import Any

from raycert.gate.rule import exact_percent
from raycert.gate.signoff import MIN_ACCURACY
from raycert.report import markdown
from raycert.report.table import Row, Table, Value
from raycert.report.wording import percent, printable, radius_name


def as_text(signed: dict[str, Any]) -> str:
    """One line each, for whoever searches a CI log."""
    return "\n".join(map(printable, _lines(signed)))


def as_markdown(signed: dict[str, Any]) -> str:
    rows = [
        Row([found["verdict"], found["title"], _asked(signed, found)], _figures(found))
        for found in signed["findings"]
    ]
    subtitle = f"{signed['run']}, with {exact_percent(signed['confidence'])} confidence"
    names = ["examples used", "at least (%)", "at most (%)"]
    title = f"raycert check: {signed['verdict']}"
    table = Table(title, subtitle, ["verdict", "cell", "asked"], names, rows)
    return markdown.render([table], _lines(signed))


def _lines(signed: dict[str, Any]) -> list[str]:
    found = ["{verdict}: {title}. {why} {grounds}".format(**each) for each in signed["findings"]]
    return [*found, *signed["notes"]]


def _asked(signed: dict[str, Any], found: dict[str, Any]) -> str:
    limit = exact_percent(signed[found["condition"]])
    goal = f"accuracy ≥ {limit}" if found["condition"] == MIN_ACCURACY else f"change ≥ -{limit}"
    return f"{goal} at {found['norm']} radius {radius_name(signed['radius'])}"


def _figures(found: dict[str, Any]) -> list[Value]:
    if found["examples_used"] is None:
        return [Value("")] * 3
    used = f"{found['examples_used']:,} of {found['examples']:,}"
    return [Value(used), Value(percent(found["low"])), Value(percent(found["high"], up=True))]
