"""Certifying a module that is already in memory. Nothing is stored, and Ray is not used."""

import secrets
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from raycert.analysis.votes import counts_of
from raycert.data import Example
from raycert.errors import InputError
from raycert.maths import certificates, confidence
from raycert.maths.measures import MEASURES, Measure
from raycert.sampling.models import Classifier
from raycert.sampling.preflight import preflight
from raycert.sampling.sampler import Sampler
from raycert.schemes import Fixed
from raycert.store import schemas
from raycert.sweep.certify import Certify
from raycert.sweep.fields import Positive, Section, one_of
from raycert.sweep.reader import S, validated
from raycert.sweep.sweep import Resources, Sampling
from raycert.work import CellError, Piece

ABSTAIN = -1
_EXAMPLES_AT_ONCE = 512


class _Smoothing(Section):
    measure: Annotated[str, one_of(MEASURES)]
    scale: Positive


def certify(
    model: nn.Module,
    x: Tensor | ArrayLike,
    *,
    scale: float,
    measure: str = "gaussian",
    n0: int = 100,
    n: int = 100_000,
    alpha: float = 0.001,
    norm: str = "l2",
    certificate: str = "neyman_pearson",
    bound: str = "one_class",
    seed: int | None = None,
    batch_size: int | None = None,
) -> pa.Table:
    """Certify each row of `x`. A row's result is false with probability at most `alpha`.

    Returns the columns `prediction` (null for an abstention), `radius` and `p_lower`: the smoothed
    classifier predicts that class for every perturbation shorter than the radius.

    Noise is added to `x` as it is, so `model` must do any normalising itself. A copy of the model
    runs in eval mode, on the device of its parameters. Without a `seed` the noise is fresh.
    """
    asked = _checked(Certify, alpha=alpha, certificates=[certificate], bound=bound, radii={norm: 0})
    noise, inputs = _measure(measure, scale), _inputs(x)
    sampling = _checked(Sampling, n0=n0, n=n, seed=_seed(seed))
    scheme = Fixed(noise, inputs[0].size, sampling.n0, sampling.n)
    votes = _votes(model, inputs, noise, scheme.stages, sampling.seed, batch_size)
    found, question = scheme.evidence(counts_of(votes), asked), scheme.questions(asked)[0]
    radius = certificates.radius(
        question.certificate, noise, scheme.d, question.q, found.p_lower, found.p_upper
    )
    prediction = pa.array(found.candidate, mask=~scheme.established(found))
    return pa.table({"prediction": prediction, "radius": radius, "p_lower": found.p_lower})


def predict(
    model: nn.Module,
    x: Tensor | ArrayLike,
    *,
    scale: float,
    measure: str = "gaussian",
    n: int = 1_000,
    alpha: float = 0.001,
    seed: int | None = None,
    batch_size: int | None = None,
) -> NDArray[np.int64]:
    """The smoothed classifier's class for each row of `x`, or -1 for an abstention.

    Each is another class with probability at most `alpha`. The arguments are those of `certify`.
    """
    asked, sampling = _checked(Certify, alpha=alpha), _checked(Sampling, n=n, seed=_seed(seed))
    noise, inputs = _measure(measure, scale), _inputs(x)
    rows = counts_of(_votes(model, inputs, noise, (sampling.n,), sampling.seed, batch_size))
    winners = rows.winners()
    established = confidence.predicts(*rows.split(winners, rows.counts), asked.alpha)
    return np.where(established, winners, ABSTAIN)


def _checked(kind: type[S], **arguments: Any) -> S:
    return validated(kind, arguments)


def _seed(seed: int | None) -> int:
    return secrets.randbits(62) if seed is None else seed


def _measure(measure: str, scale: float) -> Measure:
    checked = _checked(_Smoothing, measure=measure, scale=scale)
    return MEASURES[checked.measure](checked.scale)


def _inputs(x: Tensor | ArrayLike) -> NDArray[np.float32]:
    try:
        # torch takes no array that was reversed, as by x[..., ::-1], and warns of a read-only one.
        tensor = torch.as_tensor(x.copy() if isinstance(x, np.ndarray) else x).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"x is a {type(x).__name__}: give the inputs as one tensor, as from torch.stack"
        ) from error
    if tensor.dim() < 2 or not tensor.numel():
        raise InputError(f"x has shape {tuple(tensor.shape)}: give a batch of inputs, as x[None]")
    if not tensor.is_floating_point():
        raise InputError(
            f"x holds {tensor.dtype}: give the floats that the model takes, as x / 255"
        )
    return tensor.float().cpu().numpy()


def _votes(
    model: nn.Module,
    inputs: NDArray[np.float32],
    noise: Measure,
    stages: tuple[int, ...],
    seed: int,
    batch_size: int | None,
) -> pa.Table:
    if not isinstance(model, nn.Module):
        raise InputError(f"model is a {type(model).__name__}: give a torch.nn.Module")
    shape, draws = inputs.shape[1:], len(inputs) * sum(stages)
    sampler = Sampler(
        Classifier(model, shape),
        shape,
        device=str(next(model.parameters(), torch.empty(0)).device),
        batch_size=_checked(Resources, batch_size=batch_size).batch_size,
    )

    def read(index: int) -> Example:
        return Example(inputs[index], 0, "")

    rows = []
    try:
        preflight(sampler, read, noise, seed, [0], draws)  # for its refusals
        for first in range(0, len(inputs), _EXAMPLES_AT_ONCE):
            examples = range(len(inputs))[first : first + _EXAMPLES_AT_ONCE]
            pieces = [Piece(e, stage, 0, n) for e in examples for stage, n in enumerate(stages)]
            sampled = sampler.sample(read, noise, seed, pieces, draws)
            for example, reason in sampled.failures.items():
                raise InputError(f"x[{example}] cannot be certified: {reason}")
            rows += [tally.as_vote("", sampled.device) for tally in sampled.tallies]
    except CellError as error:
        raise InputError(str(error)) from error
    return schemas.from_rows(rows, schemas.VOTES)
