"""Making each missing checkpoint once."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock
import safetensors.torch
import torch

from raycert import usercode
from raycert.data import Examples, features_of, open_dataset
from raycert.data.seeding import seeded as host_seeded
from raycert.errors import InputError, RaycertError
from raycert.newfile import make_folder, write_new
from raycert.progress import Ticker
from raycert.sampling.models import fresh_classifier
from raycert.sampling.torch_state import chosen_device, seeded
from raycert.sweep.cells import noise_name
from raycert.sweep.sweep import Sweep, mistake
from raycert.training.batch import Loss
from raycert.training.examples import TrainingSet
from raycert.training.fitting import Fitting
from raycert.training.losses import loss_of
from raycert.training.resuming import ResumeFile
from raycert.training.wanted import Wanted, wanted_by


def train(sweep: Sweep) -> Iterator[Path]:
    """Make the checkpoints that the sweep names and that are missing, and yield those made here."""
    ticker = Ticker()
    certified = open_dataset(sweep.dataset, download=True)
    wanted = missing_from(sweep, certified, ticker.tell)
    device = chosen_device(sweep.resources.gpus_per_worker)
    return make(sweep, certified, wanted, device, ticker)


def missing_from(sweep: Sweep, certified: Examples, tell: Callable[[str], None]) -> list[Wanted]:
    wanted = wanted_by(sweep, certified.shape, features_of(sweep.dataset, certified))
    if not wanted:
        tell("Nothing to train: no checkpoint that the sweep names is missing.")
    for one in {one.name: one for one in wanted}.values():
        loss_of(sweep, one)  # so that a mistake in the last model does not wait for all the others
    return wanted


def make(
    sweep: Sweep, certified: Examples, wanted: list[Wanted], device: torch.device, ticker: Ticker
) -> Iterator[Path]:
    """Train those that nobody else has made meanwhile, and yield their paths."""
    spec, examples = None, None
    for one in _claimed(wanted, ticker.tell):
        if examples is None or one.settings.dataset != spec:
            spec, examples = one.settings.dataset, None  # one set in memory at a time
            try:
                examples = TrainingSet(sweep, spec, certified, device, ticker.tell)
            except InputError as error:
                raise mistake(sweep, one.key("dataset"), str(error)) from error
        ticker.tell(_announcement(one, examples))
        loss = loss_of(sweep, one)
        try:
            resume = ResumeFile(one, examples)
            state = _trained(one, examples, loss, resume, ticker)
        except Exception as error:  # the model and the loss are the user's code
            cause = f"{usercode.cause_of(error)}{usercode.place_of(error)}"
            text = f"cannot be trained: {error if isinstance(error, RaycertError) else cause}"
            raise mistake(sweep, ("models", one.name), text) from error
        is_ours = write_new(one.path, _serialized(state, one))
        resume.remove()
        if is_ours:
            yield one.path
        else:
            ticker.tell(f"{one.path} has appeared meanwhile, and is kept as it is.")


def _claimed(wanted: Iterable[Wanted], tell: Callable[[str], None]) -> Iterator[Wanted]:
    """Each checkpoint that is still missing, locked, so that several processes share the work."""
    turns = [(one, False) for one in wanted]
    for one, waits in turns:
        make_folder(one.path.parent)
        lock = one.path.with_name(f".{one.path.name}.lock")
        if waits and not one.path.exists():
            tell(f"Another raycert is training {one.path}: waiting for it to end.")
        try:
            with filelock.FileLock(lock, blocking=waits):
                if not one.path.exists():
                    yield one
        except filelock.Timeout:
            turns.append((one, True))
        else:
            lock.unlink(missing_ok=True)  # whoever takes it now finds the checkpoint


def _announcement(one: Wanted, examples: TrainingSet) -> str:
    d = one.measures[0].dimension(math.prod(examples.shape))
    noise = ", ".join(noise_name(each, d) for each in one.measures)
    method = one.settings.loss or f"the recipe '{one.settings.recipe}'"
    return (
        f"Training {one.title} on {len(examples):,} examples ({examples.device}) under {noise}, "
        f"with {method}"
    )


def _trained(
    one: Wanted, examples: TrainingSet, loss: Loss, resume: ResumeFile, ticker: Ticker
) -> dict[str, torch.Tensor]:
    seed, epochs = one.settings.seed, one.settings.epochs
    classifier = fresh_classifier(
        one.model, examples.shape, examples.bounds, examples.num_classes, seed
    )
    with host_seeded(seed), seeded(seed, examples.device), ticker.running():
        fitting = Fitting(classifier, examples, one.measures, one.settings, loss)
        resume.restore(fitting, ticker.tell)
        done_before = fitting.epochs_done / epochs
        while fitting.epochs_done < epochs:
            for score in fitting.epoch():
                ticker.update(
                    (score.share_done - done_before) / (1 - done_before),
                    f"epoch {score.epoch}/{epochs}, loss {score.loss:.3f}, "
                    f"{score.accuracy:.0%} right under noise",
                )
            if fitting.epochs_done < epochs:
                resume.save(fitting)
    return classifier.network.cpu().state_dict()


def _serialized(state: dict[str, torch.Tensor], one: Wanted) -> bytes:
    if one.path.suffix == ".safetensors":
        return safetensors.torch.save({key: t.contiguous().clone() for key, t in state.items()})
    content = io.BytesIO()
    torch.save({one.model.entry: state} if one.model.entry else state, content)
    return content.getvalue()
