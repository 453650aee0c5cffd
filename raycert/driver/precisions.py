"""What `plan --probe` needs beyond the preflight: int8 models, and a trial of every precision."""

from dataclasses import replace

from raycert import usercode
from raycert.driver import calibration
from raycert.driver.forecast import Forecast
from raycert.driver.planning import Plan
from raycert.driver.workers import Workers, inline
from raycert.errors import InputError
from raycert.model_files import format_of
from raycert.store.store import Store
from raycert.sweep.cells import Cell
from raycert.sweep.model import Precision
from raycert.work import PrecisionTried, TryPrecision

_ON_CPU: tuple[Precision, ...] = ("float32", "bfloat16", "float16", "int8")
_ON_GPU: tuple[Precision, ...] = ("float32", "tf32", "bfloat16", "float16")
_HOPELESS = 1 / 3  # of float32's rate, before tuning


Comparison = dict[Precision, PrecisionTried | str]  # or why it cannot be used


def workers_here(plan: Plan) -> Workers:
    """A sweep meant for a cluster's GPUs can still be tried on what this machine has."""
    resources = plan.sweep.resources
    gpus = 0 if resources.gpus_per_worker == 0 else None
    return Workers(inline, resources.model_copy(update={"gpus_per_worker": gpus}), print)


def ready(cell: Cell, plan: Plan, workers: Workers) -> Cell | str:
    """With the run's int8 model or an unstored one, if it needs one. Or why it can have none."""
    if not cell.awaits_calibration:
        return cell
    stored = calibration.as_last_calibrated(cell, Store(plan.sweep.output), workers)
    if isinstance(stored, str) or not stored.awaits_calibration:
        return stored
    try:
        [made] = calibration.calibrated([cell], plan, workers, lambda _: None)
    except InputError as error:
        return str(error)
    return made if isinstance(made, str) else cell.with_int8(made[1])


def compared(ahead: Forecast, plan: Plan, workers: Workers, *, on_cpu: bool) -> Comparison:
    cell, hopeless_rate = ahead.cell, 0.0
    found: Comparison = {}
    for precision in _precisions_of(cell, on_cpu):
        variant = ready(_in(precision, cell), plan, workers)
        if isinstance(variant, str):
            found[precision] = variant
            continue
        job = TryPrecision(variant, plan.preflight_examples, ahead.draws, hopeless_rate)
        [answer] = workers.gather([job])
        found[precision] = answer if isinstance(answer, PrecisionTried) else str(answer)
        if precision == "float32" and isinstance(answer, PrecisionTried):
            hopeless_rate = _HOPELESS * answer.untuned_rate
    return found


def _in(precision: Precision, cell: Cell) -> Cell:
    if precision == cell.model.precision:
        return cell
    model = cell.model.model_copy(update={"precision": precision})
    return replace(cell, model=model, int8_sha256=None, int8_model=None)


def _precisions_of(cell: Cell, on_cpu: bool) -> tuple[Precision, ...]:
    """None, for a model that has no choice."""
    build = cell.model.build
    kind = format_of(build) if usercode.kind(build) == "exported" else "torch"
    if kind == "torch":
        return _ON_CPU if on_cpu else _ON_GPU
    return ("float32", "int8") if kind == "onnx" and on_cpu else ()
