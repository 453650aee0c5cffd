"""A model in memory that votes on arrays: checked and tuned at its first call, and then shared."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from raycert.data import Example
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling.copying import copy_of
from raycert.sampling.models import Classifier
from raycert.sampling.preflight import refuse_unsound
from raycert.sampling.sampler import Sampler
from raycert.store.schemas import StageRow
from raycert.work import CellError, Piece

Inputs = NDArray[np.float32]

_PIECES_AT_ONCE = 1024
# Sampling sets torch's process-wide switches, so all objects take turns.
_turn = threading.RLock()


def _renew_turn() -> None:
    """A thread that held the lock at a fork does not exist in the child, to release it."""
    global _turn
    _turn = threading.RLock()


os.register_at_fork(after_in_child=_renew_turn)


@contextmanager
def taking_turns() -> Iterator[None]:
    with _turn:
        yield


class BaseClassifier:
    """It is tuned as if `draws_ahead` were to come, or for the first call's draws if more."""

    def __init__(self, sampler_for: Callable[[tuple[int, ...]], Sampler], draws_ahead: int) -> None:
        self._sampler_for, self.draws_ahead = sampler_for, draws_ahead
        self._sampler: Sampler | None = None
        self._is_checked = False

    def sampler(self, shape: tuple[int, ...]) -> Sampler:
        """Call it while `taking_turns`."""
        if self._sampler is None or self._sampler.shape != shape:
            self._sampler, self._is_checked = self._sampler_for(shape), False
        return self._sampler

    def votes(
        self, inputs: Inputs, measure: Measure, seed: int, pieces: Sequence[Piece]
    ) -> list[StageRow]:
        """A row for each piece, whose example is an index into `inputs`."""

        def read(index: int) -> Example:
            return Example(inputs[index], 0, "")

        rows = []
        for first in range(0, len(pieces), _PIECES_AT_ONCE):
            with taking_turns(), _as_input_error():
                sampler = self.sampler(inputs.shape[1:])
                if not self._is_checked:
                    x = refuse_unsound(sampler, read, measure, torch.Generator(), [0])[0].x
                    sampler.tune(x, measure, max(self.draws_ahead, sum(p.draws for p in pieces)))
                    self._is_checked = True
                some = pieces[first : first + _PIECES_AT_ONCE]
                sampled = sampler.sample(read, measure, seed, some, 0, seeds_torch=False)
            for example, reason in sampled.failures.items():
                raise InputError(f"x[{example}] cannot be classified: {reason}")
            rows += [tally.as_row("", sampled.device) for tally in sampled.tallies]
        return rows


def samplers_of(model: Any, batch_size: int | None) -> Callable[[tuple[int, ...]], Sampler]:
    """For each shape of input, a sampler of the model as it is now."""
    if isinstance(model, nn.Module):
        module = copy_of(model)
    elif callable(model) and not isinstance(model, type):
        module = _Function(model)
    else:
        raise InputError(
            f"model is a {type(model).__name__}: give a torch.nn.Module, or a function from a "
            "batch to its scores"
        )
    device = str(next(iter([*module.parameters(), *module.buffers()]), torch.empty(0)).device)
    return lambda shape: Sampler(
        Classifier(module, shape), shape, device=device, batch_size=batch_size, copy=False
    )


class _Function(nn.Module):
    """Gives the function a tensor or, if it takes none, a NumPy array."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        # Tuning copies the module, and would copy a method's whole object. It copies no closure.
        self._call: Callable[[Any], Any] = lambda x: function(x)
        self._takes_tensors: bool | None = None

    def forward(self, x: Tensor) -> Any:
        if self._takes_tensors is None:
            return self._first_call(x)
        scores = self._call(x if self._takes_tensors else x.numpy())
        if isinstance(scores, np.ndarray):
            return torch.tensor(scores, dtype=torch.float64)
        return scores.cpu() if isinstance(scores, Tensor) else scores

    def _first_call(self, x: Tensor) -> Any:
        errors = []
        for self._takes_tensors in (True, False):
            try:
                return self.forward(x)
            except Exception as error:
                errors.append(error)
        self._takes_tensors = None
        raise errors[0]


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise InputError(str(error)) from error
