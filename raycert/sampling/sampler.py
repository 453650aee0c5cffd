"""One classifier on one device, turning pieces of work into votes."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

from raycert.maths.measures import Measure
from raycert.sampling.inputs import Input, Read, read_ahead
from raycert.sampling.noise import Noise, draw
from raycert.sampling.torch_state import arithmetic, is_out_of_memory, one_thread, seeded
from raycert.sampling.tuning import Engine, tune
from raycert.sampling.voting import SPOILT, BallotBox, close_calls, votes_of
from raycert.sweep.model import Precision
from raycert.work import CellError, Piece, Sampled, Tally

T = TypeVar("T")


class Sampler:
    """Samples the votes of a module that maps float32 inputs of `shape` to a tensor of logits.

    It works on a copy in eval mode, or on the module itself if `copy` is false.
    Torch's global state is as it was after every call.
    """

    def __init__(
        self,
        module: nn.Module,
        shape: Sequence[int],
        *,
        device: str = "cpu",
        precision: Precision = "float32",
        batch_size: int | None = None,
        copy: bool = True,
    ) -> None:
        self.device = torch.empty(0, device=device).device  # with the GPU's index filled in
        on_gpu = self.device.type == "cuda"
        self.device_name = torch.cuda.get_device_name(self.device) if on_gpu else self.device.type
        self.shape = tuple(shape)
        self.precision = precision
        self.module = (deepcopy(module) if copy else module).to(self.device).eval()
        self._asked_batch_size = batch_size
        self._largest_batch = 2**20
        self._engine: Engine | None = None

    @property
    def batch_size(self) -> int:
        return min(self._largest_batch, self._engine.batch_size if self._engine else 1)

    def sample(
        self, read: Read, measure: Measure, seed: int, pieces: Sequence[Piece], draws_ahead: int
    ) -> Sampled:
        """The votes of each piece, or why its example has none.

        `read` gives the example with an index, or raises `InputError`. `draws_ahead` is roughly
        all that will yet be drawn from this sampler, and sets how much tuning is worth while.
        """
        if not pieces:
            return Sampled([], {}, self.device_name)
        # A model that is itself random must not repeat its choices in an example's next unit.
        name = repr((seed, measure, pieces[0])).encode()
        with self._running(self.precision, int.from_bytes(hashlib.sha256(name).digest()[:8])):
            return self._shrinking(lambda: self._sample(read, measure, seed, pieces, draws_ahead))

    def prepare(self, x: Tensor, measure: Measure, draws_ahead: int) -> Engine:
        """Tune on noisy copies of `x`, as far as `draws_ahead` repays."""
        if self._engine is None:
            sample = draw(measure, 4, self.shape, 0, self.device).add_(x.view(self.shape))
            self.reference(sample)
            with self._running(self.precision, 0):
                self._engine = tune(self.module, sample, self._asked_batch_size)
        return self._engine

    def classify(self, inputs: Tensor) -> Tensor:
        """The vote that each input would get in sampling. Call `prepare` first."""
        with self._running(self.precision, 0):
            return self._shrinking(
                lambda: torch.cat([self._vote(rows) for rows in inputs.split(self.batch_size)])
            )

    def reference(self, inputs: Tensor, seed: int = 0) -> Tensor:
        """The logits of the model as it was built, in float32. Refuses any other kind of output."""
        try:
            with self._running("float32", seed):
                logits = self.module(inputs.clone())
        except Exception as error:
            raise CellError(
                f"the model cannot take inputs of shape {self.shape} "
                f"({type(error).__name__}: {error}): check that it suits the dataset"
            ) from error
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
    def _running(self, precision: Precision, seed: int) -> Iterator[None]:
        with seeded(seed, self.device), arithmetic(precision, self.device), torch.inference_mode():
            yield

    def _shrinking(self, attempt: Callable[[], T]) -> T:
        """Start again with half the batch until it fits: nothing counted so far is kept."""
        while True:
            try:
                return attempt()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self.batch_size == 1:
                    raise
            self._largest_batch = self.batch_size // 2

    def _sample(
        self, read: Read, measure: Measure, seed: int, pieces: Sequence[Piece], draws_ahead: int
    ) -> Sampled:
        voters: dict[int, list[int]] = {}
        for voter, piece in enumerate(pieces):
            voters.setdefault(piece.example, []).append(voter)
        failures: dict[int, str] = {}
        inputs = _usable(read_ahead(read, list(voters), self.shape, self.device), failures)
        first = next(inputs, None)
        if first is None:
            return Sampled([], failures, self.device_name)
        draws = sum(piece.stop - piece.start for piece in pieces)
        self.prepare(first[1].x, measure, max(draws, draws_ahead))

        began = time.perf_counter()
        noise = Noise(measure, seed, self.device)
        box = BallotBox(self._vote, self.shape, min(self.batch_size, draws), self.device)
        known = {}
        for example, (x, label, digest) in chain([first], inputs):
            known[example] = label, digest
            for voter in voters[example]:
                for block in noise.blocks(pieces[voter], x.numel()):
                    box.add(voter, x, block)
        counts = box.close()
        pace = (time.perf_counter() - began) / draws

        for voter, count in counts.items():
            if SPOILT in count:
                failures[pieces[voter].example] = (
                    f"the model gave non-finite logits on {count[SPOILT]:,} "
                    f"of {count.total():,} draws"
                )
        tallies = [
            _tally(piece, *known[piece.example], counts[voter], pace)
            for voter, piece in enumerate(pieces)
            if piece.example not in failures
        ]
        return Sampled(tallies, failures, self.device_name)

    def _vote(self, batch: Tensor) -> Tensor:
        assert self._engine is not None
        logits = self._engine.forward(batch)
        votes = votes_of(logits)
        if self.device.type == "cpu" and self.precision in ("float32", "tf32"):
            # Rounding varies with the tuning, the batch and the threads. Where it could decide
            # a vote, the model as it was built decides, always in the same way.
            for row in close_calls(logits):
                with one_thread():
                    votes[row] = votes_of(self.module(batch[[row, row]]))[0]
        return votes


def _usable(
    found: Iterator[tuple[int, Input | str]], failures: dict[int, str]
) -> Iterator[tuple[int, Input]]:
    for example, item in found:
        if isinstance(item, str):
            failures[example] = item
        else:
            yield example, item


def _tally(piece: Piece, label: int, digest: str, count: Counter[int], pace: float) -> Tally:
    classes = sorted(count)
    counts = [count[vote] for vote in classes]
    return Tally(piece, label, digest, classes, counts, pace * sum(counts))
