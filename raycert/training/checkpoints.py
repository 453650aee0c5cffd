"""Which checkpoints a sweep lacks, and making each of them once."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import filelock
import safetensors.torch
import torch

from raycert import locations
from raycert.data import features_of, open_dataset
from raycert.data.seeding import seeded as host_seeded
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.newfile import make_folder, write_new
from raycert.progress import Ticker
from raycert.sampling.models import fresh_classifier
from raycert.sampling.torch_state import chosen_device, seeded
from raycert.sweep import expand
from raycert.sweep.cells import noise_name
from raycert.sweep.features import Features
from raycert.sweep.fields import missing
from raycert.sweep.model import Model
from raycert.sweep.sweep import Sweep, mistake
from raycert.sweep.train import Train
from raycert.training.examples import TrainingSet
from raycert.training.fitting import fit

# Models that differ only in these can be served by one checkpoint.
_NO_PART_IN_TRAINING = {"precision", "entry", "allow_pickle"}


@dataclass
class Wanted:
    """A missing checkpoint, and the noise of every cell that names it."""

    path: Path
    name: str
    model: Model
    measures: list[Measure] = field(default_factory=list)


def train(sweep: Sweep) -> Iterator[Path]:
    """Make the checkpoints that the sweep names and that are missing, and yield those made here."""
    ticker = Ticker()
    certified = open_dataset(sweep.dataset, download=True)
    wanted = _wanted(sweep, certified.shape, features_of(sweep.dataset, certified))
    if not wanted:
        ticker.tell("Nothing to train: no checkpoint that the sweep names is missing.")
        return
    device = chosen_device(sweep.resources.gpus_per_worker)
    try:
        examples = TrainingSet(sweep, certified, device, ticker.tell)
    except InputError as error:
        raise mistake(sweep, ("train", "dataset"), str(error)) from error
    for one in _claimed(wanted, ticker.tell):
        d = one.measures[0].dimension(math.prod(examples.shape))
        noise = ", ".join(noise_name(each, d) for each in one.measures)
        ticker.tell(f"Training {one.name} on {len(examples):,} examples ({device}) under {noise}")
        try:
            state = _trained(one, examples, sweep.train, ticker)
        except Exception as error:  # the model is the user's code
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise mistake(sweep, ("models", one.name), f"cannot be trained: {cause}") from error
        if write_new(one.path, _serialized(state, one)):
            yield one.path
        else:
            ticker.tell(f"{one.path} has appeared meanwhile, and is kept as it is.")


def _wanted(sweep: Sweep, shape: tuple[int, ...], features: Features) -> list[Wanted]:
    if sweep.train.augment and len(shape) != 3:
        raise mistake(sweep, ("train", "augment"), "moves images, but these are vectors: remove it")
    wanted: dict[str, Wanted] = {}
    for name, model, measure in expand.variants_for(sweep, shape, features):
        if model.weights is None or locations.exists(model.weights):
            continue
        one = wanted.setdefault(model.weights, Wanted(Path(model.weights), name, model))
        if obstacle := _obstacle(model, one):
            raise mistake(sweep, ("models", name, "weights"), obstacle)
        if measure not in one.measures:
            one.measures.append(measure)
    return list(wanted.values())


def _obstacle(model: Model, first: Wanted) -> str | None:
    location, denoiser = str(model.weights), model.denoiser and model.denoiser.weights
    if locations.is_uri(location):
        return f"{location} is missing, and only local files are trained: train to one, then upload"
    if "{" in first.path.name:
        return missing(location)
    if denoiser and not locations.exists(denoiser):
        return f"its denoiser's {denoiser} is missing, and only classifiers are trained: provide it"
    if model.entry and first.path.suffix == ".safetensors":
        return "a safetensors file has no entries: remove 'entry'"
    recipes = [one.model_dump(exclude=_NO_PART_IN_TRAINING) for one in (model, first.model)]
    if recipes[0] != recipes[1]:
        return (
            f"{location} is also the file of '{first.name}', which is built or fed differently: "
            "give each its own, with {measure}, {scale} or {std} in its name if need be"
        )
    return None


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


def _trained(
    one: Wanted, examples: TrainingSet, recipe: Train, ticker: Ticker
) -> dict[str, torch.Tensor]:
    classifier = fresh_classifier(
        one.model, examples.shape, examples.bounds, examples.num_classes, recipe.seed
    )
    with host_seeded(recipe.seed), seeded(recipe.seed, examples.device), ticker.running():
        for score in fit(classifier, examples, one.measures, recipe):
            ticker.update(
                score.share_done,
                f"epoch {score.epoch}/{recipe.epochs}, loss {score.loss:.3f}, "
                f"{score.accuracy:.1%} right under noise",
            )
    return classifier.network.cpu().state_dict()


def _serialized(state: dict[str, torch.Tensor], one: Wanted) -> bytes:
    if one.path.suffix == ".safetensors":
        return safetensors.torch.save({key: t.contiguous().clone() for key, t in state.items()})
    content = io.BytesIO()
    torch.save({one.model.entry: state} if one.model.entry else state, content)
    return content.getvalue()
