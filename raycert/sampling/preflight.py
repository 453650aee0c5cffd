"""A short trial of a cell: refuse what cannot be certified, and warn of likely mistakes."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from raycert.data import Example
from raycert.errors import RaycertError
from raycert.maths.measures import Measure
from raycert.sampling import diagnosis
from raycert.sampling.inputs import Input, Read, checking, read_ahead
from raycert.sampling.models import Classifier
from raycert.sampling.models.classifier import outputs_of
from raycert.sampling.models.foreign import Foreign
from raycert.sampling.noise import perturbation_of, perturbed
from raycert.sampling.rounding import CLOSE, gap
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import is_out_of_memory
from raycert.sampling.winners import NON_FINITE, votes_of
from raycert.work import CellError, Piece, Preflight, block_rows

_DRAWS = 256  # noisy inputs in all, or one for each example if that is more
_MOST_ROUNDS = 25  # of such draws, to see a rare disagreement with float32 ahead of a long job
_TRIES = 8
_NON_FINITE_REMEDY = "noise leaves the data's range, so try 'clamp: true', or a wider 'precision'"
_ROWS_TO_COMPARE = 4
_LABELS_TO_COMPARE = 128  # a label shows a change only where it crosses a boundary
_WIDENINGS = (16, 256)  # of the noise, for rows that are to sway their batch
_OUTLIER_EVERY = 32  # rows
_OUTLIER_BATCHES = 4
_EXACT_UP_TO = 2**24  # whole numbers in float32
_DEPENDS_ON_BATCH = (
    "the model's output for an input depends on the rest of the batch, so its votes are not "
    "independent: look for batch norm without running statistics, 'training=True', a mean or "
    "maximum over the whole batch (as dynamic quantisation takes), or 'batch_first=False'"
)
_USUAL_DISAGREEMENT = 0.1  # at most, of int8 with float32
_FEWEST_TO_JUDGE = 8  # on fewer examples, a low accuracy can be bad luck


def preflight(
    sampler: Sampler,
    read: Read,
    measure: Measure,
    seed: int,
    examples: Sequence[int],
    draws_ahead: int,
) -> Preflight:
    """Raises `CellError` if the classifier's votes would be void. Skips unreadable examples.

    The noisy accuracy is that of single draws, which are independent of the stored votes.
    """
    generator = torch.Generator().manual_seed(seed % 2**63)
    inputs = refuse_unsound(sampler, read, measure, generator, examples)
    clean = torch.stack([found.x for found in inputs]).view(-1, *sampler.shape)
    labels = torch.tensor([found.label for found in inputs], device=sampler.device)
    repeats = max(1, min(_DRAWS, block_rows(clean[0].numel())) // len(clean))

    def noisy(count: int) -> Tensor:
        return perturbed(clean[torch.arange(count) % len(clean)], measure, generator)

    num_classes: int | None = sampler.reference(noisy(2)).shape[1]
    classifier = sampler.module if isinstance(sampler.module, Classifier) else None
    classes = classifier and classifier.classes
    if _gives_labels(sampler) and not classes:
        num_classes = None
    sampler.tune(clean[0], measure, draws_ahead)
    votes = sampler.classify(noisy(repeats * len(clean)))
    _refuse_mostly_non_finite((votes == NON_FINITE).view(repeats, -1).any(0))
    clean_votes = sampler.classify(clean)
    clean_accuracy = _share(clean_votes == labels)
    noisy_accuracy = _share(votes == labels.repeat(repeats))
    doubts = list(_doubt_entry(sampler, classifier, noisy, labels)) if classifier else []
    doubts += _doubt_fixed(clean, measure)
    if len(clean) >= _FEWEST_TO_JUDGE:
        outputs = outputs_of(sampler.module)
        voters = len(outputs.voters) if outputs and outputs.voters is not None else num_classes
        choices = voters or max(2, int(labels.max()) + 1)
        shift = list(_doubt_shift(clean_votes, labels))
        doubts += shift or _doubt_accuracy(clean_accuracy, noisy_accuracy, choices)
        doubts += _doubt_favourite(votes, labels)
    rounds = min(_MOST_ROUNDS, 1 + draws_ahead // (1000 * len(votes)))
    disagreement = _disagreement(sampler, (noisy(len(votes)) for _ in range(rounds)))
    if sampler.precision == "int8" and disagreement and disagreement > _USUAL_DISAGREEMENT:
        doubts.append(
            f"{disagreement:.0%} of its int8 votes differ from float32's, which may cost accuracy: "
            "choose another 'precision', unless this is the model that ships"
        )
    return Preflight(
        num_classes=num_classes,
        examples=len(clean),
        clean_accuracy=clean_accuracy,
        noisy_accuracy=noisy_accuracy,
        disagreement=disagreement,
        warnings=tuple(doubts),
        draws_per_second=draws_per_second(sampler, clean[0], measure, draws_ahead),
        batch_size=sampler.engine.pace.batch_size,
        engine=sampler.engine.name,
        device=sampler.device_name,
        arithmetic=sampler.arithmetic,
        notes=tuple(_notes(sampler)),
        knows_classes=bool(classes and classes.are_matched_by_name),
    )


def refuse_unsound(
    sampler: Sampler,
    read: Read,
    measure: Measure,
    generator: torch.Generator,
    examples: Sequence[int],
) -> list[Input]:
    """Raises `CellError` if the classifier's votes would be void. Returns the usable examples."""
    _refuse_nan_weights(sampler.module)
    read = checking(read, perturbation_of(measure, sampler.dim, sampler.device))
    inputs = _with_finite_logits(readable(read, examples, sampler), sampler, measure, generator)
    count = _ROWS_TO_COMPARE
    chosen = [inputs[at % len(inputs)].x for at in range(2 * count)]
    if _gives_labels(sampler):
        count = max(count, min(_LABELS_TO_COMPARE, block_rows(inputs[0].x.numel())))
        # The others are all one example, as in sampling, so a batch's statistics differ widely.
        chosen = [inputs[at % len(inputs)].x for at in range(count)] + [inputs[0].x] * count
    clean = torch.stack(chosen).view(-1, *sampler.shape)
    # The checks need finite logits to compare, which a rare draw may deny.
    for _ in range(_TRIES):
        both = perturbed(clean, measure, generator)
        if sampler.reference(both).isfinite().all():
            rows, others = both.split(count)
            _refuse_dependent_votes(sampler, rows, others, sampler.reference(rows))
            if _gives_labels(sampler) and _is_swayed_by_outliers(sampler, clean[:count], rows):
                raise CellError(_DEPENDS_ON_BATCH)
            return inputs
    raise CellError(f"the model keeps giving non-finite logits: {_NON_FINITE_REMEDY}")


def _gives_labels(sampler: Sampler) -> bool:
    outputs = outputs_of(sampler.module)
    return outputs is not None and outputs.returns == "label"


def _share(flags: Tensor) -> float:
    return int(flags.sum()) / len(flags)


def readable(read: Read, examples: Sequence[int], sampler: Sampler) -> list[Input]:
    found = [item for _, item in read_ahead(read, examples, sampler.shape, sampler.device)]
    inputs = [item for item in found if isinstance(item, Input)]
    if not inputs:
        raise CellError(f"none of the {len(found)} examples tried can be used: {found[0]}")
    return inputs


def _refuse_nan_weights(module: nn.Module) -> None:
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.isnan().any():
            raise CellError(
                f"the model's weights hold NaN, first in '{name}': "
                "training probably diverged, so use an earlier checkpoint"
            )


def _with_finite_logits(
    inputs: list[Input], sampler: Sampler, measure: Measure, generator: torch.Generator
) -> list[Input]:
    """An example that spoils the logits is left to fail alone, when it is sampled."""
    # Whole groups of four, since a model's squeeze() would drop the axis of a batch of one.
    count = 4 * math.ceil(len(inputs) / 4)
    rows = torch.stack([inputs[at % len(inputs)].x for at in range(count)])
    rows = perturbed(rows.view(-1, *sampler.shape), measure, generator)
    logits = torch.cat([_first_logits(sampler, group) for group in rows.split(4)])
    finite = logits[: len(inputs)].isfinite().all(1)
    _refuse_mostly_non_finite(~finite)
    return list(compress(inputs, finite.tolist()))


def _first_logits(sampler: Sampler, rows: Tensor) -> Tensor:
    with _explaining(sampler, rows):
        logits = sampler.reference(rows)
        outputs = outputs_of(sampler.module)
        if outputs and outputs.returns != "scores" and logits.isnan().any():
            for output in _network_outputs(sampler, rows):
                outputs.refuse_other_values(output)
    return logits


@contextmanager
def _explaining(sampler: Sampler, rows: Tensor) -> Iterator[None]:
    try:
        yield
    except RaycertError as error:
        raise CellError(str(error)) from error
    except Exception as error:
        if is_out_of_memory(error):
            raise CellError(f"the model runs out of memory on a single input: {error}") from error
        raise CellError(diagnosis.of_failure(error, sampler, rows)) from error


def _network_outputs(sampler: Sampler, rows: Tensor) -> list[Any]:
    classifier: Any = sampler.module
    with torch.inference_mode():
        return sampler.in_parts(lambda part: classifier.network_output(part.clone()), rows)


def _refuse_mostly_non_finite(spoilt: Tensor) -> None:
    if _share(spoilt) > 0.5:
        raise CellError(
            f"the model gave non-finite logits for {int(spoilt.sum())} of {len(spoilt)} examples: "
            + _NON_FINITE_REMEDY
        )


def _refuse_dependent_votes(sampler: Sampler, rows: Tensor, others: Tensor, logits: Tensor) -> None:
    # Votes cannot show that none of a model's random choices is shared by a whole batch.
    if any(gap(sampler.reference(rows, seed), logits) > CLOSE for seed in range(1, 7)):
        raise CellError(
            "the model is still random in eval mode, so its votes may not be independent: remove "
            "the randomness (is dropout called with training=True?)"
        )
    if _depends_on_neighbours(sampler, rows, others, logits) or _depends_on_place(
        sampler, rows, others, logits
    ):
        raise CellError(_DEPENDS_ON_BATCH)


def _is_swayed_by_outliers(sampler: Sampler, clean: Tensor, rows: Tensor) -> bool:
    """Labels hide a small dependence on the batch, so a few rows get far wider noise.

    Neither they nor their neighbours may then vote otherwise than among their own kind.
    """

    def votes(batch: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):
            return votes_of(sampler.reference(batch))

    usual = votes(rows)
    for widening in _WIDENINGS:
        outliers = clean + widening * (rows - clean)
        with suppress(Exception):  # a model need not accept what lies so far out
            among_outliers = votes(outliers)
            for first in range(_OUTLIER_BATCHES):
                few = slice(first, None, _OUTLIER_EVERY)
                mixed, expected = rows.clone(), usual.clone()
                mixed[few], expected[few] = outliers[few], among_outliers[few]
                if not torch.equal(votes(mixed), expected):
                    return True
    return False


def _depends_on_neighbours(sampler: Sampler, rows: Tensor, others: Tensor, logits: Tensor) -> bool:
    among_others = torch.empty_like(logits)
    for kept in (slice(0, None, 2), slice(1, None, 2)):
        mixed = others.clone()
        mixed[kept] = rows[kept]
        among_others[kept] = sampler.reference(mixed)[kept]
    return gap(among_others, logits) > CLOSE


def _depends_on_place(sampler: Sampler, rows: Tensor, others: Tensor, logits: Tensor) -> bool:
    """Whether a row's position matters, or the batch's size."""
    moved = sampler.reference(torch.cat([others, rows.flip(0)]))[len(others) :].flip(0)
    # Another size can mean other kernels, in a model that may use half precision inside.
    return gap(moved, logits) > 50 * CLOSE


def _doubt_entry(
    sampler: Sampler, classifier: Classifier, noisy: Callable[[int], Tensor], labels: Tensor
) -> Iterator[str]:
    """What the keys of a model, or their absence, probably get wrong."""
    yield from classifier.doubts
    if (outputs := classifier.outputs) is None:
        return
    rows = noisy(32 if outputs.returns == "logit" else 2)
    yield from outputs.doubts(_network_outputs(sampler, rows)[0])
    if outputs.voters is None or outputs.columns is None:
        return
    if len(left_out := labels[~torch.isin(labels, outputs.columns)]):
        yield (
            f"label {int(left_out[0])} is not among 'classes', so it can never be right: "
            "labels keep the model's numbers, which a 'class_map' gives them"
        )


def _doubt_fixed(clean: Tensor, measure: Measure) -> Iterator[str]:
    if not measure.units:
        return
    largest = clean.flatten(1).abs().amax(0).tolist()
    for at, (unit, value) in enumerate(zip(measure.units, largest, strict=True)):
        if not unit and value >= _EXACT_UP_TO:
            yield (
                f"the fixed feature {at} (counted from 0) reaches {value:.3g}, where float32 "
                "rounds whole numbers: if they are codes, give the model and the data smaller ones"
            )


def _doubt_shift(votes: Tensor, labels: Tensor) -> Iterator[str]:
    for shift, how, cause in (
        (1, "more", "is the model's class 0 a background"),
        (-1, "less", "do the labels count from 1"),
    ):
        is_shifted = (votes == labels + shift) & (votes != NON_FINITE)
        # A constant model on data of mostly one class would look the same.
        if _share(is_shifted) > 0.5 and len(labels[is_shifted].unique()) > 1:
            yield (
                f"{_share(is_shifted):.0%} of the clean predictions are one {how} than the label "
                f"({cause}?): number the labels as the model does, as with a 'class_map'"
            )


def _doubt_accuracy(clean: float, noisy: float, classes: int) -> Iterator[str]:
    chance = 1 / classes
    near_chance = chance + 0.1 * (1 - chance)
    if max(clean, noisy) <= near_chance:
        yield (
            f"accuracy is near chance ({clean:.0%} clean, {noisy:.0%} under noise, {classes:,} "
            "classes): check 'normalize', 'weights' and the order of the classes"
        )
    elif clean - noisy >= 0.25 and noisy - chance < 0.4 * (clean - chance):
        yield (
            f"accuracy falls from {clean:.0%} clean to {noisy:.0%} under noise: "
            "the model was probably not trained for this noise"
        )


def _doubt_favourite(votes: Tensor, labels: Tensor) -> Iterator[str]:
    favourite = int(votes[votes != NON_FINITE].bincount().argmax())
    won, deserved = _share(votes == favourite), _share(labels == favourite)
    if won > 0.5 and won - deserved > 0.3:
        yield (
            f"class {favourite} takes {won:.0%} of the votes but has {deserved:.0%} of the "
            "labels: check 'normalize', and that the model was trained for this noise"
        )


def _notes(sampler: Sampler) -> Iterator[str]:
    on_cpu = [p for p in sampler.module.modules() if isinstance(p, Foreign) and not p.uses_gpu]
    if sampler.precision == "int8" and sampler.device.type == "cuda":
        yield "int8 runs on the CPU, while its worker holds a GPU: set 'gpus_per_worker: 0'"
    elif on_cpu and sampler.device.type == "cuda":
        yield (
            f"{on_cpu[0].name} runs on the CPU, while its worker holds a GPU: set "
            "'gpus_per_worker: 0' or, for ONNX, install onnxruntime-gpu in place of onnxruntime"
        )
    elif setback := sampler.engine.setback:
        yield f"the model runs as built, with the same votes, because the speed-up {setback}"
    if advice := sampler.engine.advice:
        yield advice


def draws_per_second(sampler: Sampler, x: Tensor, measure: Measure, draws_ahead: int) -> float:
    """The pace of the whole loop: for a small model, the noise costs more than the model."""
    batch_size, rate = sampler.engine.pace
    moment = int(min(0.02 * rate, 2**16, 2**22 / x.numel()))
    draws = max(2, moment, min(batch_size, draws_ahead))
    example = Example(x.cpu().numpy(), 0, "")
    sampled = sampler.sample(lambda _: example, measure, 0, [Piece(0, 0, 0, draws)], 0)
    return draws / sampled.tallies[0].seconds if sampled.tallies else rate


def _disagreement(sampler: Sampler, rounds: Iterable[Tensor]) -> float | None:
    if sampler.precision == "float32":
        return None
    return _share(torch.cat([differs_from_float32(sampler, noisy) for noisy in rounds]))


def differs_from_float32(sampler: Sampler, noisy: Tensor) -> Tensor:
    # Float32 needs more memory for each row.
    batches = noisy.tensor_split(-(-len(noisy) // max(4, sampler.engine.pace.batch_size // 4)))
    expected = torch.cat([sampler.reference(rows).argmax(1) for rows in batches])
    return sampler.classify(noisy) != expected
