"""What a radius means in the user's own units."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_FLOOR, Context, Decimal

from raycert.report.wording import counted, radius_name
from raycert.store.manifest import CellRecord, LogRecord
from raycert.sweep.features import FIXED, feature_name
from raycert.sweep.unit_names import MOST_NAMED


def about_units(
    cells: Iterable[CellRecord | LogRecord], grids: Mapping[str, Sequence[float]]
) -> Iterator[str]:
    """For each set of units: the threat at each norm's least positive radius, and what is fixed."""
    by_units = {cell.units: cell for cell in cells}
    for name, cell in by_units.items():
        if name is None:
            continue
        if isinstance(cell, LogRecord) or not cell.feature_units:
            yield f"Radii are in these units, and a fixed feature may not change: {name}."
            continue
        sentences = [f"With units {name}:" if len(by_units) > 1 else "Radii are in units."]
        for norm, grid in grids.items():
            sentences.append(_threat(cell, norm, min(filter(None, grid), default=0)))
        yield " ".join([*sentences, *_fixed(cell)])


def _threat(cell: CellRecord, norm: str, radius: float) -> str:
    if not radius:
        return f"At {norm} radius 0, an attacker may change nothing."
    free = [(at, unit) for at, unit in enumerate(cell.feature_units or ()) if unit != FIXED]
    changes = [
        f"{feature_name(at, cell.feature_names)} by up to {_product(radius, unit)}"
        for at, unit in free[:MOST_NAMED]
    ]
    if rest := free[MOST_NAMED:]:
        changes.append(f"{counted(len(rest), 'more feature')} likewise")
    if norm == "linf":
        allowed = " and ".join(changes) + (", all at once" if len(free) > 1 else "")
    else:
        allowed = ", or ".join(changes) + (", or several by less" if len(free) > 1 else "")
    return f"At {norm} radius {radius_name(radius)}, an attacker may change {allowed}."


def _fixed(cell: CellRecord) -> Iterator[str]:
    places = [at for at, unit in enumerate(cell.feature_units or ()) if unit == FIXED]
    if places:
        names = ", ".join(feature_name(at, cell.feature_names) for at in places[:MOST_NAMED])
        rest = f" and {len(places) - MOST_NAMED:,} more" if len(places) > MOST_NAMED else ""
        yield f"The attacker may not change {names}{rest}."


def _product(radius: float, unit: float) -> str:
    """In decimal, so that 0.29 x 100 is not rounded down to 28.99."""
    amount = Context(4, ROUND_FLOOR).multiply(Decimal(repr(radius)), Decimal(repr(unit)))
    return f"{amount.normalize():,f}"
