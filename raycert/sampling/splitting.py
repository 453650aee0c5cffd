"""Showing a model the inputs of `maths.splitting`. A row of noise holds each coordinate's phase."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raycert.errors import InputError
from raycert.maths.measures import Split
from raycert.sampling.on_grid import GridPerturbation
from raycert.sampling.streams import Stream
from raycert.sampling.words import WordStream
from raycert.work import Piece


class SplittingNoise(GridPerturbation):
    measure: Split

    def draw(self, stream: Stream, rows: int) -> Tensor:
        assert isinstance(stream, WordStream)
        count = rows * self.d
        halves = stream.words(-(-count // 2)).view(torch.int32)[:count]
        return (halves % self.measure.period).float().view(rows, self.d)

    def block(self, stream: Stream, block: Piece) -> Tensor:
        """Draw j has the phases `offsets` + j."""
        # The proof needs one classifier, so every example and stage gets the same offsets.
        stream.seek(0, 0, 0)
        offsets = self.draw(stream, 1)
        votes = torch.arange(block.start, block.stop, device=self.device) % self.measure.period
        return offsets + votes.float()[:, None]

    def steps(self, x: Tensor) -> Tensor:
        return super().steps(x).clamp_(0, self.levels)

    def check(self, x: NDArray[np.float32]) -> None:
        super().check(x)
        half_step = 0.5 / self.levels
        if x.min() < -half_step or x.max() > 1 + half_step:
            raise InputError(
                f"split noise needs values from 0 to 1, but these run from {x.min():.6g} to "
                f"{x.max():.6g}: rescale the data"
            )

    def _noisy_steps(self, steps: Tensor, noise: Tensor, out: Tensor | None) -> Tensor:
        # Cuts lie at the phase + 1/2, and whole periods from there.
        periods = torch.sub(steps - 1, noise, out=out).div_(self._period).floor_()
        cut_below = periods.mul_(self._period).add_(noise).add_(0.5)
        top = (cut_below + self._period).clamp_(0, self.levels)
        return cut_below.clamp_(0, self.levels).add_(top).mul_(0.5)

    @cached_property
    def _period(self) -> Tensor:
        # A tensor, as `_divisor` is: times a reciprocal, a whole quotient could fall short.
        return torch.full((), self.measure.period, dtype=torch.float32, device=self.device)
