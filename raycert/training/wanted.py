"""Which checkpoints a sweep lacks, and how each is to be trained."""

from dataclasses import dataclass, field
from pathlib import Path

from raycert import locations
from raycert.maths.measures import Measure
from raycert.sweep import expand
from raycert.sweep.cells import model_title
from raycert.sweep.features import Features
from raycert.sweep.fields import missing
from raycert.sweep.model import Model
from raycert.sweep.problems import Key
from raycert.sweep.sweep import Sweep, mistake
from raycert.sweep.train import Train

# Models that differ only in these can be served by one checkpoint.
_NO_PART_IN_TRAINING = {"precision", "entry", "allow_pickle"}


@dataclass
class Wanted:
    """A missing checkpoint, and the noise of every cell that names it."""

    path: Path
    name: str
    model: Model
    settings: Train  # the sweep's, the model's own and its seed, in one
    measures: list[Measure] = field(default_factory=list)

    @property
    def title(self) -> str:
        return model_title(self.name, self.model.seed)

    def key(self, *names: str) -> Key:
        """The `train` section that gives the first of these settings: the model's, if any."""
        own = self.model.train.model_fields_set if self.model.train else set()
        section = ("models", self.name, "train") if own.intersection(names) else ("train",)
        return (*section, names[0])


def wanted_by(sweep: Sweep, shape: tuple[int, ...], features: Features) -> list[Wanted]:
    named: dict[str, Wanted] = {}
    wanted: dict[str, Wanted] = {}
    for name, model, measure in expand.variants_for(sweep, shape, features):
        if model.weights is None:
            continue
        one = Wanted(Path(model.weights), name, model, _settings(sweep, model))
        first = named.setdefault(model.weights, one)
        # Even if the file is there, since it cannot be what both say that it is.
        ours, theirs = (sweep.train.under(each.train) for each in (model, first.model))
        if ours.model_dump() != theirs.model_dump():
            raise mistake(sweep, ("models", name, "weights"), _shared(first, "has another 'train'"))
        if locations.exists(model.weights):
            continue
        if obstacle := _obstacle(one, first):
            raise mistake(sweep, ("models", name, "weights"), obstacle)
        if one.settings.augment and len(shape) != 3:
            text = "moves images, but these are vectors: remove it"
            raise mistake(sweep, one.key("augment"), text)
        wanted[model.weights] = first
        if measure not in first.measures:
            first.measures.append(measure)
    return list(wanted.values())


def _settings(sweep: Sweep, model: Model) -> Train:
    settings = sweep.train.under(model.train)
    return settings if model.seed is None else settings.model_copy(update={"seed": model.seed})


def _obstacle(one: Wanted, first: Wanted) -> str | None:
    model = one.model
    location, denoiser = str(model.weights), model.denoiser and model.denoiser.weights
    if locations.is_uri(location):
        return f"{location} is missing, and only local files are trained: train to one, then upload"
    if "{" in one.path.name:
        return missing(location)
    if denoiser and not locations.exists(denoiser):
        return f"its denoiser's {denoiser} is missing, and only classifiers are trained: provide it"
    if model.entry and one.path.suffix == ".safetensors":
        return "a safetensors file has no entries: remove 'entry'"
    if one.settings.seed != first.settings.seed:
        return _shared(first, "has another seed", ", with {seed} in its name")
    compared_above = {"train", "seeds"}
    ours, theirs = (
        each.model_dump(exclude=_NO_PART_IN_TRAINING | compared_above)
        for each in (model, first.model)
    )
    if ours != theirs:
        how = ", with {measure}, {scale} or {std} in its name if need be"
        return _shared(first, "is built or fed differently", how)
    return None


def _shared(first: Wanted, difference: str, how: str = "") -> str:
    return (
        f"{first.model.weights} is also the file of '{first.title}', which {difference}: "
        f"give each its own{how}"
    )
