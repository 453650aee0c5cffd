"""What only running a model can tell: which weights it has, and whether it is still the same."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from raycert.driver.calibration import with_int8_models
from raycert.driver.planning import Plan
from raycert.driver.replays import StoredVotes
from raycert.driver.revisions import Records, Revised, revised
from raycert.driver.workers import Workers
from raycert.store.manifest import CellRecord
from raycert.store.store import Store
from raycert.sweep import expand, hub
from raycert.sweep.cells import Cell
from raycert.sweep.model import Model
from raycert.work import Identify, Identity


def identified(
    plan: Plan,
    store: Store,
    records: Records,
    stored: StoredVotes,
    workers: Workers,
    tell: Callable[[str], None],
) -> tuple[Plan, dict[str, str], int]:
    """Give each cell the id under which only its present classifier's votes are stored.

    Returns the plan with those ids, why some cells fail, and the draws that were replayed.
    """
    plan, errors = _built(plan, workers)
    plan, errors = with_int8_models(plan, errors, records, store, workers, tell)
    found = revised(plan, errors, records, stored, workers)
    for message in dict.fromkeys(_changes(found, records, stored)):
        tell(message)
    return replace(plan, cells=found.cells), found.errors, found.replayed_draws


def _built(plan: Plan, workers: Workers) -> tuple[Plan, dict[str, str]]:
    """The plan with its models' built state filled in, and why some cells would not build."""
    doubtful = {cell.classifier_id: cell for cell in plan.cells if cell.must_be_built}
    answers = dict(zip(doubtful, workers.gather(map(Identify, doubtful.values())), strict=True))
    cells, errors = [], {}
    models = dict(plan.sweep.models)
    for cell in plan.cells:
        answer = answers.get(cell.classifier_id)
        if isinstance(answer, Identity):
            state = answer.state if cell.is_opaque else None
            cell = replace(cell, state=state, behaviour=answer.behaviour)
            cell = replace(cell, digests=tuple(d.without(answer.written) for d in cell.digests))
            # Every worker, and whoever rebuilds the run later, then fetches this very commit.
            cell = replace(cell, model=_pinned(cell.model, answer.from_hub.commits))
            models[cell.name] = _pinned(models[cell.name], answer.from_hub.commits)
        elif answer is not None:
            errors[cell.id] = str(answer)
        cells.append(cell)
    expand.refuse_twins(plan.sweep, cells, lambda cell: cell.id)
    plan = replace(plan, cells=cells, sweep=plan.sweep.model_copy(update={"models": models}))
    return _with_class_names(plan, [a for a in answers.values() if isinstance(a, Identity)]), errors


def _pinned(model: Model, commits: Sequence[str | None]) -> Model:
    if not any(commits):
        return model
    denoiser = model.denoiser and model.denoiser.model_copy(
        update={"build": hub.pinned(model.denoiser.build, commits[-1])}
    )
    build = hub.pinned(model.build, commits[0])
    return model.model_copy(update={"build": build, "denoiser": denoiser})


def _with_class_names(plan: Plan, identities: Sequence[Identity]) -> Plan:
    """A dataset that has no names for its classes takes those that its hub models agree on."""
    names = {identity.from_hub.class_names for identity in identities} - {()}
    if plan.survey is None or plan.survey.class_names or len(names) != 1:
        return plan
    return replace(plan, survey=plan.survey._replace(class_names=dict(enumerate(names.pop()))))


def _changes(found: Revised, records: Records, stored: StoredVotes) -> Iterator[str]:
    """A message for each model whose former votes stop counting."""
    former: dict[str, CellRecord] = {}
    for each in records.values():  # the latest come first
        if stored.has_votes(each.cell_id):
            former.setdefault(each.title, each)
    for cell in found.cells:
        record = former.get(cell.title)
        if record is None or record.cell_id == cell.id or cell.id in found.errors:
            continue
        change = found.changes.get(cell.id) or _hashed_change(record, cell)
        then = "sampling starts again"
        if stored.has_votes(cell.id):
            then = "the votes that it had in this form count again"
        yield (
            f"Model '{cell.name}' is not what was last sampled: {change}. "
            f"Those votes stay in the run without counting, and {then}."
        )


def _hashed_change(record: CellRecord, cell: Cell) -> str:
    if record.feature_names != cell.feature_names:
        return "the table's features have other names or another order, which 'x' sets"
    if record.feature_units != cell.measure.units:
        return "'units' or 'fixed' changed"
    if record.weights_sha256 != cell.weights_sha256:
        return "its weights changed"
    if record.int8_sha256 and cell.int8_sha256 not in (None, record.int8_sha256):
        return "it was calibrated again, and its int8 model is another"
    return "its code or settings changed, or those of 'dataset' or 'sampling'"
