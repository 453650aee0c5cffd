"""Find the fastest way to run a classifier, spending no more on it than the work ahead repays."""

import logging
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from raycert import usercode
from raycert.sampling.crashes import Crashes
from raycert.sampling.experience import Experience, Result
from raycert.sampling.rewrites.catalogue import (
    AS_BUILT,
    FIRST_FOLDED,
    REWRITES,
    Forward,
    NothingToFold,
    Rewrite,
    allowed,
    in_same_arithmetic,
)
from raycert.sampling.rewrites.check import Check
from raycert.sampling.rewrites.compiled import NoCompiler
from raycert.sampling.rewrites.reshapes import refuse_writes_across_reshapes
from raycert.sampling.timing import (
    GAIN,
    Pace,
    climb,
    in_turns,
    rate_of,
    seconds_in_turns,
    tiled,
)
from raycert.sampling.torch_state import HALF_TYPES, is_out_of_memory
from raycert.sweep.model import Arithmetic, Precision
from raycert.sweep.sweep import Tuning
from raycert.work import CellError

log = logging.getLogger(__name__)

_LARGEST_BATCH = 2**14
# Short rows may come in larger batches: each call of a forest costs as much as thousands of them.
_MOST_SHORT_ROWS, _MOST_VALUES_OF_SHORT_ROWS = 2**16, 2**23
_FEWEST_DRAWS = 500  # checking and timing a rewrite takes about a hundred
_SEARCH_SHARE = 0.05  # of the work ahead, for each search of a batch size
_DRIFT = 2  # a busy neighbour on a shared core, or first use of memory, can slow a pass this much


@dataclass(frozen=True)
class Engine:
    """One way to get logits. `forward` takes up to a batch of rows, and leaves them as they are."""

    name: str
    forward: Forward
    pace: Pace
    setback: str | None = None  # why a rewrite that might have been faster is not in use
    advice: str | None = None  # what the user could install to make it faster

    @property
    def is_rewritten(self) -> bool:
        return self.name != AS_BUILT.name


class Tuner:
    """Holds the best engine so far for one module. Use it under the cell's own precision.

    In float32 every engine gives the same votes. Under a reduced precision, folding batch norm
    rounds the weights otherwise, which makes another classifier: there the engines keep to one
    `arithmetic`, and speed has no say in which.
    """

    engine: Engine

    def __init__(
        self,
        module: nn.Module,
        shape: tuple[int, ...],
        device: torch.device,
        precision: Precision,
        batch_size: int | None,
        crashes: Crashes,
        *,
        is_reduced: bool,
        arithmetic: Arithmetic | None,
        tuning: Tuning,
    ) -> None:
        self.arithmetic = arithmetic
        self._tuning = tuning
        self._is_reduced = self._must_settle_arithmetic = is_reduced
        self._device = device
        self._module = module
        self._dtype = HALF_TYPES.get(precision, torch.float32)
        self._settings = shape, precision, batch_size
        self._crashes = crashes
        d = math.prod(shape)
        self._searches = batch_size is None
        short_rows = min(_MOST_SHORT_ROWS, _MOST_VALUES_OF_SHORT_ROWS // d)
        self._largest = batch_size or max(_LARGEST_BATCH, short_rows)
        self._experience: Experience | None = None
        self._known: dict[str, Result] = {}
        self._is_short_of_memory = False
        self._untuned_rate = 0.0
        self._all: Sequence[Rewrite] = allowed(REWRITES.get(device.type, ()), tuning)
        self._setback: str | None = None
        self._advice: str | None = None
        self._first = AS_BUILT.name, AS_BUILT.bind(module, torch.empty(0))
        # A first guess: what stays in a core's cache, or fills a GPU.
        rows = (2**17 if device.type == "cpu" else 2**23) // d
        self._restart(batch_size or min(_LARGEST_BATCH, 1 << max(1, rows.bit_length() - 1)))

    def has_more_to_try(self, draws_ahead: int) -> bool:
        return not self._rate or any(self._repays(each, draws_ahead) for each in self._untried)

    def tune(self, noisy: Tensor, draws_ahead: int) -> None:
        """Try what is worth trying. A rewrite that fails, errs or is no faster is dropped."""
        if self._must_settle_arithmetic:
            self._settle_arithmetic(noisy)
        if not self._rate:
            size, forward = self.engine.pace.batch_size, self.engine.forward
            batch = tiled(noisy, min(size, max(draws_ahead, len(noisy))))
            self._untuned_rate = rate_of(forward, batch, 0)
            self.engine = Engine(self.engine.name, forward, Pace(size, self._untuned_rate))
        if self.has_more_to_try(draws_ahead):
            self._try_all_with_experience(noisy, draws_ahead)
        setback = None if self.engine.is_rewritten else self._setback
        self.engine = replace(self.engine, setback=setback, advice=self._advice)

    def _try_all_with_experience(self, noisy: Tensor, draws_ahead: int) -> None:
        if self._experience is None:
            untuned, _ = self._first
            self._experience = Experience(self._module, self._device, *self._settings, untuned)
            self._known = {} if self._is_short_of_memory else self._experience.recall(draws_ahead)
        before = dict(self._known)
        self._try_all(noisy, draws_ahead, self._experience.key)
        # What was measured while memory was short would hold later runs back.
        if self._known != before and not self._is_short_of_memory:
            self._experience.keep(self._known, draws_ahead)

    def _try_all(self, noisy: Tensor, draws_ahead: int, architecture: str) -> None:
        check = Check(self._module, noisy)
        gains = {name: result.gain for name, result in self._known.items()}
        self._untried.sort(key=lambda each: -gains.get(each.name, 0.0))
        for rewrite in self._untried.copy():
            # The model as built is right at any batch size, whatever a check can tell.
            if not (self._repays(rewrite, draws_ahead) and (check.can_tell or rewrite is AS_BUILT)):
                continue
            self._untried.remove(rewrite)
            trial = f"{architecture} {rewrite.name}"
            if self._crashes.has_crashed(trial):
                self._set_back(rewrite, "ended an earlier worker")
                continue
            self._crashes.note(trial)
            self._try(rewrite, noisy, check, draws_ahead / self._rate)
            self._come_through(noisy)

    def _come_through(self, noisy: Tensor) -> None:
        noisy.sum().item()  # after some errors, a GPU refuses all work until the process ends
        self._crashes.note(None)

    def shrink(self) -> bool:
        """Halve the batch for good, if it can be halved, and tune again within that."""
        if self.engine.pace.batch_size == 1:
            return False
        self._largest = self.engine.pace.batch_size // 2
        self._known, self._is_short_of_memory = {}, True
        self._restart(self._largest)
        return True

    def _restart(self, batch_size: int) -> None:
        self._untried = list(self._all)
        self.engine = Engine(*self._first, Pace(batch_size, 0.0))

    def _settle_arithmetic(self, noisy: Tensor) -> None:
        """Fold where the cell says so or, if it is yet to say, wherever folding works."""
        first, folded = AS_BUILT, None
        if self.arithmetic == "folded":
            folded = self._first_folded(noisy)
        elif not self.arithmetic and self._tuning != "off":
            folded = self._first_folded_unless_it_crashed(noisy)
        if folded:
            first, forward = folded
            self._first = first.name, forward
        elif self.arithmetic == "folded":
            raise CellError(
                "this cell's votes come from the model with its batch norm folded, and folding "
                f"fails under torch {torch.__version__}: use the version in the run's 'attempts'"
            )
        self.arithmetic = first.arithmetic
        self._all = allowed(in_same_arithmetic(first, self._device), self._tuning) or [first]
        self._must_settle_arithmetic = False
        self._restart(self.engine.pace.batch_size)

    def _first_folded_unless_it_crashed(self, noisy: Tensor) -> tuple[Rewrite, Forward] | None:
        """All ways to fold are one trial, since later workers take the first that runs."""
        trial = f"{Experience(self._module, self._device, *self._settings).key} folding"
        if self._crashes.has_crashed(trial):
            self._setback = "'folding' ended an earlier worker"
            return None
        self._crashes.note(trial)
        folded = self._first_folded(noisy)
        self._come_through(noisy)
        return folded

    def _first_folded(self, noisy: Tensor) -> tuple[Rewrite, Forward] | None:
        for rewrite in FIRST_FOLDED.get(self._device.type, ()):
            try:
                with warnings.catch_warnings(action="ignore"):
                    forward = rewrite.bind(self._build(rewrite, noisy), noisy)
                    forward(noisy)
            except Exception as error:  # tracers and kernels refuse a model in any number of ways
                if is_out_of_memory(error):
                    raise
                self._failed(rewrite, error)
                continue
            if self.arithmetic == "folded":
                return rewrite, forward  # it was checked when it was chosen
            check = Check(self._module, noisy)
            # If it fails, no other may be chosen: later workers would take this one all the same.
            is_right = check.can_tell and check.passes(forward, len(noisy))
            return (rewrite, forward) if is_right else None
        return None

    def _build(self, rewrite: Rewrite, noisy: Tensor) -> Forward:
        forward = rewrite.build(self._module, self._dtype, noisy)
        # Once a cell is folded, the folded model is its classifier, whatever its writes reach.
        # A CPU runs a tf32 cell in float32, where speed picks the engine whatever the cell says.
        stays_folded = self._is_reduced and self.arithmetic == "folded"
        if rewrite.arithmetic == "folded" and not stays_folded:
            refuse_writes_across_reshapes(self._module, noisy)
        return forward

    @property
    def _rate(self) -> float:
        return self.engine.pace.draws_per_second

    def _repays(self, rewrite: Rewrite, draws_ahead: int) -> bool:
        return draws_ahead >= max(_FEWEST_DRAWS, rewrite.worth_after * self._rate)

    def _try(self, rewrite: Rewrite, noisy: Tensor, check: Check, seconds_ahead: float) -> None:
        known = self._known.get(rewrite.name)
        if known and known.gain * self._untuned_rate <= GAIN * self._rate:
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                bind = partial(rewrite.bind, self._build(rewrite, noisy))
                if known:
                    size = min(known.batch_size, self._largest)
                    pace = Pace(size, known.gain * self._untuned_rate)
                else:
                    pace = self._measure(rewrite, bind, noisy, seconds_ahead)
                    if self._needs_rematch(pace, seconds_ahead):
                        pace = self._rematch(bind, pace.batch_size, noisy)
                    self._learn(rewrite, pace)
                log.debug("%s: %s", rewrite.name, pace)
                if pace.draws_per_second <= GAIN * self._rate:
                    return
                engine = Engine(rewrite.name, bind(tiled(noisy, pace.batch_size)), pace)
                passes = check.passes if engine.is_rewritten else check.agrees
                if passes(engine.forward, pace.batch_size):
                    self.engine = engine
                else:
                    self._set_back(rewrite, "gave other logits than the model")
        except NoCompiler as error:
            self._advice = f"compiled kernels would probably run this model faster, but {error}"
        except Exception as error:  # tracers and compilers refuse a model in any number of ways
            if known and is_out_of_memory(error):  # there was more when it was measured
                self._known, self._is_short_of_memory = {}, True
                self._try(rewrite, noisy, check, seconds_ahead)
            else:
                self._failed(rewrite, error)

    def _learn(self, rewrite: Rewrite, pace: Pace) -> None:
        gain = pace.draws_per_second / self._untuned_rate
        self._known[rewrite.name] = Result(batch_size=pace.batch_size, gain=gain)

    def _failed(self, rewrite: Rewrite, error: Exception) -> None:
        if not isinstance(error, NothingToFold):
            log.debug("%s: raised", rewrite.name, exc_info=error)
            cause = usercode.cause_of(error).partition("\n")[0][:200]
            self._set_back(rewrite, f"failed{usercode.place_of(error)} ({cause})")

    def _set_back(self, rewrite: Rewrite, how: str) -> None:
        log.debug("%s: %s", rewrite.name, how)
        if rewrite is not AS_BUILT:
            self._setback = self._setback or f"'{rewrite.name}' {how}"

    def _needs_rematch(self, pace: Pace, seconds_ahead: float) -> bool:
        """Whether a lead may have come from a busy moment, or a loss that it pays to doubt."""
        lead = pace.draws_per_second / self._rate
        if lead > GAIN:
            return lead <= _DRIFT
        is_affordable = seconds_in_turns(pace, self.engine.pace) < _SEARCH_SHARE * seconds_ahead
        return lead >= 1 / _DRIFT and is_affordable

    def _rematch(self, bind: Callable[[Tensor], Forward], size: int, noisy: Tensor) -> Pace:
        """The challenger's pace. The present engine's is brought up to date with it."""
        present = self.engine.forward, self.engine.pace.batch_size
        new, old = in_turns(noisy, (bind(tiled(noisy, size)), size), present)
        self._untuned_rate *= old / self._rate  # so that the gains on record still hold
        self.engine = replace(self.engine, pace=self.engine.pace._replace(draws_per_second=old))
        return Pace(size, new)

    def _measure(
        self,
        rewrite: Rewrite,
        bind: Callable[[Tensor], Forward],
        noisy: Tensor,
        seconds_ahead: float,
    ) -> Pace:
        def pace_at(size: int) -> Pace:
            batch = tiled(noisy, size)
            try:
                return Pace(size, rate_of(bind(batch), batch, min(0.1, seconds_ahead / 200)))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                return Pace(size, 0.0)

        start = pace_at(self.engine.pace.batch_size)
        is_hopeless = 0 < start.draws_per_second < self._rate / _DRIFT
        if is_hopeless or not (self._searches and rewrite.any_batch_size):
            return start
        return climb(pace_at, start, self._largest, _SEARCH_SHARE * seconds_ahead, self._device)
