"""One classifier on one device, turning pieces of work into votes."""

import hashlib
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor, nn

from raycert.maths.measures import Measure
from raycert.sampling.copying import copy_of
from raycert.sampling.crashes import Crashes
from raycert.sampling.inputs import Input, Read, checking, read_ahead
from raycert.sampling.noise import VoteNoise, perturbed
from raycert.sampling.rounding import ROUNDING_STEPS
from raycert.sampling.torch_state import (
    HALF_TYPES,
    computing_in,
    is_out_of_memory,
    keep_freed_memory,
    seeded,
)
from raycert.sampling.tuning import Engine, Tuner
from raycert.sampling.voting import Referee, VoteCounter
from raycert.sampling.winners import NON_FINITE, votes_of
from raycert.sweep.model import Arithmetic, Precision
from raycert.sweep.sweep import Tuning
from raycert.work import CellError, Piece, Sampled, Tally

T = TypeVar("T")

_TUNING_ROWS = 8


class Sampler:
    """Samples the votes of a module that maps float32 inputs of `shape` to a tensor of logits.

    It works on a copy in eval mode, or on the module itself if `copy` is false.
    Under a reduced precision it keeps to one `arithmetic`, which it chooses if none is given.
    In int8 the votes are those of the module `int8`, and the other is only the `reference`.
    Torch's global state is as it was after every call.
    """

    def __init__(
        self,
        module: nn.Module,
        shape: Sequence[int],
        *,
        device: str = "cpu",
        precision: Precision = "float32",
        arithmetic: Arithmetic | None = None,
        int8: nn.Module | None = None,
        batch_size: int | None = None,
        tuning: Tuning = "safe",
        copy: bool = True,
        crashes: Crashes | None = None,
    ) -> None:
        self.device = torch.empty(0, device=device).device  # with the GPU's index filled in
        on_gpu = self.device.type == "cuda"
        self.device_name = torch.cuda.get_device_name(self.device) if on_gpu else self.device.type
        if not on_gpu:
            keep_freed_memory()
        self.shape = tuple(shape)
        self.dim = math.prod(shape)
        self.precision = precision
        # A CPU has no tf32, and computes in float32 instead.
        self._is_reduced = precision in HALF_TYPES or (precision == "tf32" and on_gpu)
        # Whether tuning can never change a vote.
        self.is_repeatable = not (on_gpu or self._is_reduced)
        self.module = (copy_of(module) if copy else module).to(self.device).eval()
        for part in self.module.modules():
            part.training = False  # even where a class overrides train()
        self._lacks_int8 = precision == "int8" and int8 is None
        voter = self.module if int8 is None else int8
        self._referee = Referee(voter)
        self._most_reference_rows = sys.maxsize
        self._tuner = Tuner(
            voter,
            self.shape,
            self.device,
            precision,
            batch_size,
            crashes or Crashes(),
            is_reduced=self._is_reduced,
            arithmetic=arithmetic,
            tuning=tuning,
        )

    @property
    def engine(self) -> Engine:
        return self._tuner.engine

    @property
    def arithmetic(self) -> Arithmetic | None:
        return self._tuner.arithmetic

    def sample(
        self,
        read: Read,
        measure: Measure,
        seed: int,
        pieces: Sequence[Piece],
        draws_ahead: int,
        *,
        seeds_torch: bool = True,
    ) -> Sampled:
        """The votes of each piece, or why its example has none.

        `read` gives the example with an index, or raises `InputError`. `draws_ahead` is roughly
        all that will yet be drawn from this sampler, and sets how much tuning is worth while.
        Turn off `seeds_torch` where other threads may be drawing from torch's generator.
        """
        if not pieces:
            return Sampled([], {}, self.device_name)
        noise = VoteNoise(measure, self.dim, seed, self.device)
        read = checking(read, noise.perturbation)
        # Randomness too rare for the preflight must not repeat itself in an example's next unit.
        name = repr((seed, measure, pieces[0])).encode()
        torch_seed = int.from_bytes(hashlib.sha256(name).digest()[:8]) if seeds_torch else None
        with self._running(self.precision, torch_seed):
            return self._shrinking(lambda: self._sample(read, noise, pieces, draws_ahead))

    def tune(self, x: Tensor, measure: Measure, draws_ahead: int) -> None:
        """Tune on noisy copies of `x`, as far as `draws_ahead` repays."""
        with self._running(self.precision, 0):
            self._shrinking(lambda: self._tune(x, measure, draws_ahead))

    def classify(self, inputs: Tensor) -> Tensor:
        """The vote that each input would get in sampling."""

        def attempt() -> Tensor:
            batches = inputs.split(self.engine.pace.batch_size)
            return torch.cat([self._vote(batch) for batch in batches])

        with self._running(self.precision, 0):
            return self._shrinking(attempt)

    def unsteady_draws(
        self, x: Tensor, measure: Measure, seed: int, piece: Piece, drawn_on: str
    ) -> int:
        """How many of the piece's votes turn on a change of the input as small as rounding."""
        may_be_reduced = self._is_reduced or drawn_on != self.device_name
        # Integers round alike on every device, and only the noise before them may not.
        rounds_coarsely = may_be_reduced and self.precision != "int8"
        step = ROUNDING_STEPS[self.precision if rounds_coarsely else "float32"]
        generator = torch.Generator(self.device).manual_seed(0)
        noise, unsteady = VoteNoise(measure, self.dim, seed, self.device), 0
        for block in noise.blocks(piece):
            noisy = noise.perturbation.apply(x.to(self.device).view(-1), block).view(
                -1, *self.shape
            )
            nudge = noisy * torch.empty_like(noisy).normal_(0, step, generator=generator)
            if measure.units:
                # A fixed value is never rounded, and may well lie on a threshold of the model.
                nudge *= torch.tensor(measure.units, device=self.device) > 0
            unsteady += int((self.classify(noisy + nudge) != self.classify(noisy - nudge)).sum())
        return unsteady

    def reference(self, inputs: Tensor, seed: int = 0) -> Tensor:
        """The logits of the model as it was built, in float32. Refuses any other kind of output."""
        with self._running("float32", seed):
            return torch.cat(self.in_parts(self._checked_logits, inputs))

    def in_parts(self, run: Callable[[Tensor], T], inputs: Tensor) -> list[T]:
        """What `run` gives for all the rows at once or, if memory runs out, for parts of them."""
        while True:
            rows = min(len(inputs), self._most_reference_rows)
            try:
                return [run(part) for part in inputs.split(rows)]
            except (RuntimeError, MemoryError) as error:
                if rows == 1 or not is_out_of_memory(error):
                    raise
            self._most_reference_rows = rows // 2
            # Lone rows cannot show that a model depends on its batch, so it must get none.
            while rows // 2 == 1 and self._tuner.shrink():
                pass

    def _checked_logits(self, inputs: Tensor) -> Tensor:
        if len(inputs) == 1 < self._most_reference_rows < sys.maxsize:  # as in `_vote`
            return self._checked_logits(inputs[[0, 0]])[:1]
        logits = self.module(inputs.clone())
        if not isinstance(logits, Tensor) or logits.shape[:-1] != (len(inputs),):
            got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise CellError(
                f"the model turns {len(inputs)} inputs into {got}: "
                "it must return one row of logits for each input"
            )
        if logits.shape[1] < 2:
            raise CellError(
                "the model has one output, so every draw would vote for class 0: "
                "return one logit for each class, such as [0, z] for a binary score z"
            )
        return logits.float()

    @contextmanager
    def _running(self, precision: Precision, seed: int | None) -> Iterator[None]:
        with (
            nullcontext() if seed is None else seeded(seed, self.device),
            computing_in(precision, self.device),
            torch.inference_mode(),
        ):
            yield

    def _shrinking(self, attempt: Callable[[], T]) -> T:
        """Start again with half the batch until it fits: nothing counted so far is kept."""
        while True:
            try:
                return attempt()
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and self._tuner.shrink()):
                    raise

    def _tune(self, x: Tensor, measure: Measure, draws_ahead: int) -> None:
        rows = min(_TUNING_ROWS, self.engine.pace.batch_size)
        # Fading the input to its mean moves the logits more than noise does, so faults show.
        fading = torch.linspace(0, 1, rows, device=self.device)[:, None]
        if measure.units:  # a mean of ages and incomes is neither, and a fixed code must stay one
            fading.zero_()
        faded = x.view(1, -1).lerp(x.mean(), fading).view(rows, *self.shape)
        noisy = perturbed(faded, measure, 0)
        self.reference(noisy[:2])
        self._tuner.tune(noisy, draws_ahead)

    def _tune_on_first(
        self, read: Read, examples: Iterable[int], measure: Measure, draws_ahead: int
    ) -> None:
        for example in examples:
            [(_, found)] = read_ahead(read, [example], self.shape, self.device)
            if isinstance(found, Input):
                self._tune(found.x, measure, draws_ahead)
                return

    def _sample(
        self, read: Read, noise: VoteNoise, pieces: Sequence[Piece], draws_ahead: int
    ) -> Sampled:
        places: dict[int, list[int]] = {}
        for place, piece in enumerate(pieces):
            places.setdefault(piece.example, []).append(place)
        draws = sum(piece.draws for piece in pieces)
        if self._tuner.has_more_to_try(max(draws, draws_ahead)):
            # Before any reading thread starts: tracing a model affects every module in the process.
            self._tune_on_first(read, places, noise.perturbation.measure, max(draws, draws_ahead))

        began = time.perf_counter()
        batch_size = min(self.engine.pace.batch_size, draws)
        counter = VoteCounter(self._vote, noise.perturbation, self.shape, batch_size)
        known, failures = {}, {}
        for example, found in read_ahead(read, list(places), self.shape, self.device):
            if isinstance(found, str):
                failures[example] = found
                continue
            known[example] = found.label, found.digest
            for place in places[example]:
                for block in noise.blocks(pieces[place]):
                    counter.add(place, found.x, block)
        counts = counter.close()
        pace = (time.perf_counter() - began) / draws

        for place, count in counts.items():
            if NON_FINITE in count:
                failures[pieces[place].example] = (
                    f"the model gave non-finite logits on {count[NON_FINITE]:,} "
                    f"of {count.total():,} draws"
                )
        tallies = [
            _tally(piece, *known[piece.example], counts[place], pace)
            for place, piece in enumerate(pieces)
            if piece.example not in failures
        ]
        return Sampled(tallies, failures, self.device_name)

    def _vote(self, batch: Tensor) -> Tensor:
        if self._lacks_int8:
            raise CellError("this command cannot run an int8 cell")
        if len(batch) == 1 < self.engine.pace.batch_size:  # a model's squeeze() would drop the axis
            return self._vote(batch[[0, 0]])[:1]
        if not self.is_repeatable:
            return votes_of(self.engine.forward(batch))
        try:
            logits = self.engine.forward(batch)
        except Exception as error:
            if is_out_of_memory(error) or not self.engine.is_rewritten:
                raise
            # A rewrite may fail in a branch of the model that tuning did not take.
            return self._referee.votes_as_built(batch)
        return self._referee.votes(batch, logits, is_rewritten=self.engine.is_rewritten)


def _tally(piece: Piece, label: int, digest: str, count: Counter[int], pace: float) -> Tally:
    classes = sorted(count)
    counts = [count[vote] for vote in classes]
    return Tally(piece, label, digest, classes, counts, pace * sum(counts))
