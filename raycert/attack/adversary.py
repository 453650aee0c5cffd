"""The search for a perturbation, and the test that alone decides whether one was found."""

import math
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from raycert.attack.geometry import unit
from raycert.attack.limits import Limits
from raycert.data import Example
from raycert.errors import InputError
from raycert.maths import confidence
from raycert.maths.measures import Measure, Split
from raycert.sampling.noise import FRESH_SEEDS, perturbation_of, perturbed
from raycert.sampling.sampler import Sampler
from raycert.work import Piece

RIVALS = 3
DRAWS_A_STEP, DRAWS_TO_COMPARE = 32, 128
MOMENTUM = 0.7
SOFTNESS = 0.5  # the votes' temperature, in deviations of the margin under noise
LOOKS = (64, 256, 1024, 4096, 16_384, 65_536)
GIVE_UP = 0.005  # the chance, at each look, of dropping a change that the last could confirm
UNBOUNDED = -math.inf, math.inf


@dataclass
class Adversary:
    """Attacks one smoothed classifier, through the gradients of its base classifier."""

    sampler: Sampler
    measure: Measure
    steps: int
    error: float  # the chance that one call reports a change where there is none
    generator: torch.Generator
    draws_ahead: int = 0  # sets how much tuning the sampler finds worth while
    bounds: tuple[float, float] = UNBOUNDED  # of the inputs that it may try
    cell_seed: int = 0  # under splitting noise, this is part of the classifier
    is_blind: bool | None = None  # whether every gradient so far was zero; None before the first

    def overturn(self, x: Tensor, defended: int, radius: float, q: float) -> Tensor | None:
        """An input strictly within `radius` of `x`, at which another class beats `defended`."""
        candidate = self._search(x, defended, radius, q) if radius > 0 else x
        return candidate if self.confirms(candidate, defended) else None

    def confirms(self, x: Tensor, defended: int) -> bool:
        """Whether fresh votes establish that some class is likelier than `defended`.

        Each look is a sign test against the leading rival. The error is split over the looks and
        over every class that could have led.
        """
        if isinstance(self.measure, Split):
            return self._loses_the_count(x, defended, self.measure.period)
        seed = FRESH_SEEDS + self._new_seed()
        classes = self.sampler.reference(x.expand(2, *x.shape)).shape[1]
        error = self.error / (len(LOOKS) * (classes - 1))
        votes: Counter[int] = Counter()
        for stage, drawn in enumerate(LOOKS):
            if not (more := self._votes(x, seed, Piece(0, stage, 0, drawn - votes.total()))):
                return False  # non-finite logits are no votes
            votes += more
            rival = max((count for vote, count in votes.items() if vote != defended), default=0)
            pair = rival + votes[defended]
            if confidence.lower(rival, pair, error) > 0.5:
                return True
            needed = math.sqrt(math.log(1 / error) / (2 * pair * LOOKS[-1] / drawn))  # Hoeffding
            if confidence.upper(rival, pair, GIVE_UP) < 0.5 + needed:
                return False
        return False

    def _loses_the_count(self, x: Tensor, defended: int, period: int) -> bool:
        """By all the votes of the cell's own classifier, with ties going to the lower class."""
        votes = self._votes(x, self.cell_seed, Piece(0, 0, 0, period))
        return min(votes, key=lambda vote: (-votes[vote], vote), default=defended) != defended

    def _votes(self, x: Tensor, seed: int, piece: Piece) -> dict[int, int]:
        example = Example(x.numpy(force=True), 0, "")
        found = self.sampler.sample(
            lambda _: example, self.measure, seed, [piece], self.draws_ahead
        )
        return {vote: n for t in found.tallies for vote, n in zip(t.classes, t.counts, strict=True)}

    def _search(self, x: Tensor, defended: int, radius: float, q: float) -> Tensor:
        """The best of an ascent towards each of the nearest rivals, judged on the same draws."""
        seed = self._new_seed()

        def logits_at(point: Tensor) -> Tensor:
            return self.sampler.reference(self._noisy_copies(point, DRAWS_TO_COMPARE, seed))

        best, best_lead = x, -math.inf
        for rival in _nearest_rivals(logits_at(x), defended):
            candidate = self._ascend(x, defended, rival, radius, q)
            lead = _lead_over(logits_at(candidate), defended)
            if lead > best_lead:
                best, best_lead = candidate, lead
            if lead > 0.5:  # no other could be confirmed much sooner
                break
        return best

    def _ascend(self, x: Tensor, defended: int, rival: int, radius: float, q: float) -> Tensor:
        """Steepest ascent in the l_q norm, each step projected back onto the ball's surface."""
        units = torch.tensor(self.measure.units or 1.0, dtype=torch.float64, device=x.device)
        limits = Limits(*self.bounds, self.measure.levels, units)
        direction, heading = torch.zeros_like(x), torch.zeros_like(x)
        for step in range(self.steps):
            point = x + radius * (direction * units).float()
            gradient = self._gradient(point, defended, rival) * units.float()
            self.is_blind = self.is_blind is not False and not gradient.any()
            heading = MOMENTUM * heading + unit(gradient, 2)
            # Shrinking steps average out the noise of the gradients.
            turn = 2 / (step + 1) * limits.steepest(x, heading, radius, q)
            direction = limits.stretched(x, direction + turn, radius, q)
        # Any farther out, the sampler would refuse the input, and no change could be confirmed.
        reach = x.abs().clamp(min=perturbation_of(self.measure, x.numel(), x.device).safe_size)
        return limits.moved(x, direction, radius, q, reach)

    def _gradient(self, x: Tensor, defended: int, rival: int) -> Tensor:
        x = x.detach().requires_grad_()
        try:
            logits = self.sampler.module(
                self._noisy_copies(x, DRAWS_A_STEP, self._new_seed())
            ).float()
            (gradient,) = torch.autograd.grad(_log_odds(logits, defended, rival), x)
        except RuntimeError as error:
            raise InputError(
                f"the attack needs the model's gradients ({error}): "
                "it cannot attack a model that hides them, as no_grad and quantisation do"
            ) from error
        return gradient.nan_to_num(0, 0, 0)

    def _noisy_copies(self, x: Tensor, rows: int, seed: int) -> Tensor:
        return perturbed(x.expand(rows, *x.shape), self.measure, seed)

    def _new_seed(self) -> int:
        return int(torch.randint(2**62, (), generator=self.generator))


def _nearest_rivals(logits: Tensor, defended: int) -> list[int]:
    """By their margins under noise, in deviations: for a linear model, by l2 distance."""
    margins = logits[:, defended, None] - logits
    order = (margins.mean(0) / margins.std(0)).argsort().tolist()
    return [rival for rival in order if rival != defended][:RIVALS]


def _lead_over(logits: Tensor, defended: int) -> float:
    """The best rival's share of the votes, less that of `defended`."""
    counts = logits.argmax(1).bincount(minlength=logits.shape[1]).tolist()
    held = counts.pop(defended)
    return float(max(counts) - held) / len(logits)


def _log_odds(logits: Tensor, defended: int, rival: int) -> Tensor:
    """Of the rival against `defended`, by soft votes averaged over the noise."""
    margins = logits[:, defended] - logits[:, rival]
    # Votes ignore the scale of the logits. So must this, or a confident model has no gradient.
    temperature = (SOFTNESS * margins.detach().std()).clamp(min=1e-12)
    shares = (logits / temperature).log_softmax(1).logsumexp(0)
    return shares[rival] - shares[defended]
