"""`units: std` follows the data, so changed data would change the threat. That is refused."""

from raycert.errors import InputError
from raycert.store.store import Store
from raycert.sweep.dataset import STD
from raycert.sweep.features import FIXED, Features, feature_name


def refuse_drift(features: Features, output: str) -> None:
    """Compare the data's deviations with those that the run in `output` took as its units."""
    if not features.deviations:
        return
    store = Store(output)
    manifest = store.manifest() if store.attempts_with_votes() else None
    if not manifest or manifest.sweep.get("dataset", {}).get("units") != STD:
        return
    record = manifest.current[0]
    before = _by_name(record.features)
    now = _by_name(features)
    for name, unit in before.items():
        if unit != FIXED and now.get(name, unit) != unit:
            raise InputError(
                f"the data have changed, so 'units: std' would change the unit of {name} from "
                f"{unit:g} to {now[name]:g}, and with it the meaning of every radius. To keep the "
                f"run's units and votes, write 'units: {_as_list(before, now)}'. For the new "
                "units, give the sweep another 'output'"
            )


def _by_name(features: Features) -> dict[str, float]:
    deviations = enumerate(features.deviations or ())
    return {feature_name(at, features.names): deviation for at, deviation in deviations}


def _as_list(before: dict[str, float], now: dict[str, float]) -> str:
    """In the features' present order. One that was fixed or absent takes any positive unit."""
    return f"[{', '.join(f'{before.get(name) or now[name] or 1:g}' for name in now)}]"
