"""`raycert.Smoothed`."""

import os
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from raycert.data.frames import is_frame
from raycert.data.preparing import Preparer
from raycert.errors import InputError
from raycert.maths import prediction
from raycert.maths.measures import Measure
from raycert.maths.norms import parse_norm
from raycert.newfile import write_whole
from raycert.report.wording import rounded_down
from raycert.run import Run
from raycert.schemes import Adaptive, Evidence, Fixed, Scheme, scheme_for
from raycert.serving import grids, procedures
from raycert.serving.arguments import as_inputs, as_measure, one_norm
from raycert.serving.base_classifier import BaseClassifier, Inputs, samplers_of
from raycert.serving.evaluating import Evaluation
from raycert.store.int8 import HeldOut
from raycert.sweep.certify import BEST, Certify
from raycert.sweep.fields import expanded
from raycert.sweep.sweep import Resources, Sampling
from raycert.sweep.validation import validated

# An object is tuned for about this much work, since it is made to be called again.
SERVING_DRAWS = 20_000


@dataclass(frozen=True)
class LoadedFrom:
    """What a `Smoothed` knows if it was loaded from a run."""

    name: str
    preparer: Preparer
    seed: int  # of the run's votes
    int8_model: bytes | None
    held_out: tuple[HeldOut, ...]  # what that was calibrated on


class Smoothed:
    """The smoothed classifier g: the class that `model` gives most often under noise.

    `model` is a `torch.nn.Module`, which is copied and run in eval mode on its own device, or any
    function from a batch to scores. Noise is applied to inputs as they are, so the model must do
    any normalising itself. Each answer is wrong with probability at most `alpha`.

    Without a `seed`, nobody can foresee the noise. With one, every call draws the same again: that
    is for experiments, and protects nothing. Any thread may call it.
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        *,
        scale: float,
        measure: str = "gaussian",
        levels: int | None = None,
        alpha: float = 0.001,
        seed: int | None = None,
        batch_size: int | None = None,
    ) -> None:
        noise = as_measure(measure, scale, levels)
        batch_size = validated(Resources, {"batch_size": batch_size}).batch_size
        base = BaseClassifier(samplers_of(model, batch_size), SERVING_DRAWS)
        self._set_up(base, noise, alpha, seed, None)
        self._name = getattr(model, "__name__", type(model).__name__)

    @classmethod
    def _of_run(
        cls,
        base: BaseClassifier,
        measure: Measure,
        alpha: float,
        seed: int | None,
        origin: LoadedFrom,
    ) -> Self:
        smoothed = cls.__new__(cls)
        smoothed._set_up(base, measure, alpha, seed, origin)
        smoothed._name = origin.name
        return smoothed

    def _set_up(
        self,
        base: BaseClassifier,
        measure: Measure,
        alpha: float,
        seed: int | None,
        origin: LoadedFrom | None,
    ) -> None:
        self._base, self._measure, self._origin = base, measure, origin
        self._alpha = validated(Certify, {"alpha": alpha}).alpha
        self._seed = None if seed is None else validated(Sampling, {"seed": seed}).seed
        if measure.exhaustive:
            # Here the seed is no secret but a part of the classifier, which must stay the same.
            if origin and seed not in (None, origin.seed):
                raise InputError(f"the seed is part of a {measure.name} classifier: leave it out")
            self._seed = origin.seed if origin else self._seed or 0

    def __repr__(self) -> str:
        noise = {"measure": self._measure.name, "scale": self._measure.scale}
        settings = noise | self._measure.options | {"alpha": self._alpha}
        return f"Smoothed({self._name}, {', '.join(f'{k}={v!r}' for k, v in settings.items())})"

    def predict(
        self, x: Tensor | ArrayLike, n: int = 100, *, stop_early: bool = False
    ) -> NDArray[np.int64]:
        """g's class for each row of `x`, or -1 for an abstention: PREDICT of Cohen et al.

        Each is another class than g's with probability at most alpha. An input costs `n` passes.
        With `stop_early` it costs at most that, and far fewer where the winner is clear.
        """
        n, inputs = validated(Sampling, {"n": n}).n, grids.rounded(self._inputs(x), self._measure)
        if self._measure.exhaustive:
            scheme = scheme_for(self._measure, Fixed.name).of_sweep(
                self._measure, self._measure.dimension(inputs[0].size), 0, n
            )
            return self._evidence(inputs, scheme, Certify(), 0).candidate
        if n < (fewest := prediction.fewest_draws(self._alpha)):
            warnings.warn(
                f"n={n} can never establish a class at alpha={self._alpha:g}, so every answer is "
                f"an abstention: use n={fewest} or more (100 is usual)",
                stacklevel=2,
            )
        looks = (
            prediction.looks(n, self._alpha) if stop_early else [prediction.Look(n, self._alpha)]
        )
        return procedures.predicted(self._draw(inputs), len(inputs), looks)

    def certify(
        self,
        x: Tensor | ArrayLike,
        n: int = 100_000,
        *,
        radius: float | None = None,
        norm: str | None = None,
        n0: int = 100,
        certificate: str = "neyman_pearson",
        bound: str = "one_class",
    ) -> pa.Table:
        """Certify each row of `x`. A row's result is false with probability at most alpha.

        Returns the columns `prediction` (null for an abstention), `radius` and `p_lower`: g gives
        that class for every perturbation shorter than the radius. The norm is l2, or l1 under
        `split` noise, unless `norm` names another. If the run has `units` or `fixed` features, a
        perturbation is measured in those units, and leaves those features alone.

        With `radius`, an input is sampled only until it is clear whether its own radius is above
        that one. Its radius is then a lower bound of what all `n` draws would give.

        With `levels`, a row on the grid is certified against attacks on the grid. Any other row is
        certified against all attacks, with a radius that rounding makes smaller.
        """
        settings = {"alpha": self._alpha, "certificates": [certificate], "bound": bound}
        norm, given = one_norm(norm or self._usual_norm), self._inputs(x)
        certify = validated(Certify, settings | {"radii": {norm: [radius or 0]}})
        inputs = grids.rounded(given, self._measure)
        if (lost := grids.radius_lost(given, self._measure, parse_norm(norm))).any():
            warnings.warn(
                f"some inputs are off the grid of 1/{self._measure.levels}, so they lose up to "
                f"{lost.max():.3g} of their radius to rounding",
                stacklevel=2,
            )
            wider = {name: (asked[0] + lost.max(),) for name, asked in certify.radii.items()}
            certify = certify.model_copy(update={"radii": wider})
        if BEST in certify.certificates:  # it is optimal, and no sweep lists others here
            certify = certify.model_copy(update={"certificates": ("neyman_pearson",)})
        sampling = validated(Sampling, {"n0": n0, "n": n})
        kind = scheme_for(self._measure, (Fixed if radius is None else Adaptive).name)
        d = self._measure.dimension(inputs[0].size)
        scheme = kind.of_sweep(self._measure, d, sampling.n0, sampling.n)
        (asked,) = scheme.questions(certify)
        if radius is not None and asked.radii[0] >= (reach := scheme.reach(asked, certify)):
            warnings.warn(
                f"radius {asked.radii[0]:g} is out of reach, since n={scheme.n:,} certifies at "
                f"most {rounded_down(reach)}: raise n, or the noise",
                stacklevel=2,
            )
        found = self._evidence(inputs, scheme, certify, sampling.n0)
        return pa.table(
            {
                "prediction": pa.array(found.candidate, mask=~scheme.established(found)),
                "radius": np.maximum(scheme.radii(asked, found.p_lower, found.p_upper) - lost, 0),
                "p_lower": found.p_lower,
            }
        )

    def evaluate(
        self,
        data: Any,
        radii: Sequence[float] | Mapping[str, Any] | None = None,
        *,
        n: int = 100_000,
        norm: str | Sequence[str] | None = None,
        certificates: str | Sequence[str] | None = None,
        output: str | os.PathLike[str] | None = None,
    ) -> Run:
        """Certified accuracy on a DataLoader, a Dataset or `(x, y)`, sampled adaptively.

        `radii` and `certificates` are as in a sweep's `certify` section. A plain list of radii is
        for `norm`, or for each of several. With `output`, the run is stored there, and resumes.
        """
        if isinstance(radii, Mapping) and norm is not None:
            raise InputError("these radii name their own norms: leave out 'norm'")
        if not isinstance(radii, Mapping):
            norms = [norm or self._usual_norm] if isinstance(norm, str | None) else norm
            listed = Certify().radii["l2"] if radii is None else np.atleast_1d(radii).tolist()
            radii = dict.fromkeys(norms, listed)
        certify: dict[str, Any] = {"alpha": self._alpha, "radii": dict(radii)}
        if certificates is not None:
            certify["certificates"] = certificates
        names = self._origin.preparer.feature_names if self._origin else None
        evaluation = Evaluation(
            self._base, self._name, self._measure, self._seed, self._inputs, names
        )
        if self._origin:
            model, held_out = self._origin.int8_model, self._origin.held_out
            evaluation = replace(evaluation, int8_model=model, held_out=held_out)
        return evaluation.run(data, n, certify, output)

    def prepare(self, items: Any) -> Tensor:
        """A batch of inputs, made from images or arrays as the run's dataset made its own.

        It takes a list of paths, PIL images, bytes of image files or arrays, or one of them. For
        vectors it also takes a DataFrame or an Arrow table, and finds a table's features by name.
        """
        if self._origin is None:
            raise InputError(
                "only a classifier from 'raycert.load' knows how its inputs were made: "
                "give this one the tensors that its model takes"
            )
        return torch.from_numpy(self._origin.preparer.inputs(items))

    def save_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the int8 model that the run certified, as an ONNX file.

        It maps a batch of noisy inputs to logits: whoever runs it adds the noise and counts.
        """
        if self._origin is None or self._origin.int8_model is None:
            raise InputError(
                "only an int8 model is kept as ONNX: load a run that has 'precision: int8'"
            )
        write_whole(expanded(os.fspath(path)), self._origin.int8_model)

    @property
    def _usual_norm(self) -> str:
        return "l1" if self._measure.exhaustive else "l2"

    def _inputs(self, x: Tensor | ArrayLike) -> Inputs:
        if self._origin and is_frame(x):
            x = self._origin.preparer.inputs(x)
        inputs = as_inputs(x)
        if self._origin:
            self._origin.preparer.refuse_unprepared(inputs)
        return inputs

    def _draw(self, inputs: Inputs) -> procedures.Draw:
        # The system's randomness, so that forked processes do not share their noise.
        seed = secrets.randbits(128) if self._seed is None else self._seed
        return partial(self._base.votes, inputs, self._measure, seed)

    def _evidence(self, inputs: Inputs, scheme: Scheme, certify: Certify, n0: int) -> Evidence:
        draw, classes = self._draw(inputs), [0] * len(inputs)
        if scheme.needs_label:
            classes = procedures.selected(draw, len(inputs), n0, stage=len(scheme.stages))
        return procedures.sampled(draw, classes, scheme, certify)
