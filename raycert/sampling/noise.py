"""The noise behind votes, and other noise that is independent of it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from raycert.maths.measures import Measure, Split
from raycert.sampling.exact import ExactNoise
from raycert.sampling.in_units import InUnits
from raycert.sampling.perturbations import PERTURBATIONS, Perturbation
from raycert.sampling.splitting import SplittingNoise
from raycert.work import Piece, block_rows

FRESH_SEEDS = 2**63  # a sweep's seed is smaller, so seeds from here on meet no stored noise


def perturbation_of(measure: Measure, size: int, device: torch.device) -> Perturbation:
    """For inputs of `size` values, any fixed ones included."""
    plain = _without_units(measure, measure.dimension(size), device)
    if measure.units is None:
        return plain
    assert len(measure.units) == size
    return InUnits(plain, measure.units)


def _without_units(measure: Measure, d: int, device: torch.device) -> Perturbation:
    if isinstance(measure, Split):
        return SplittingNoise(measure, d, device)
    if measure.levels is not None:
        return ExactNoise(measure, d, device)
    return PERTURBATIONS[measure.name](measure, d, device)


class VoteNoise:
    """A function of seed, measure, example, stage and block alone."""

    def __init__(self, measure: Measure, d: int, seed: int, device: torch.device) -> None:
        self.perturbation = perturbation_of(measure, d, device)
        self._stream = self.perturbation.stream("votes", seed)

    def blocks(self, piece: Piece) -> Iterator[Tensor]:
        """The piece's noise, in blocks with a row for each draw."""
        rows = block_rows(self.perturbation.d)
        if piece.start % rows:
            raise ValueError(f"{piece} does not start on a block of {rows} draws")
        for start in range(piece.start, piece.stop, rows):
            block = Piece(piece.example, piece.stage, start, min(start + rows, piece.stop))
            yield self.perturbation.block(self._stream, block)[: piece.start + piece.draws - start]


def perturbed(inputs: Tensor, measure: Measure, seed: int | torch.Generator) -> Tensor:
    """Each of a batch of inputs under noise of its own. Gradients pass through.

    A number gives the same noise on each call; a generator advances, and gives fresh noise.
    """
    if isinstance(seed, torch.Generator):
        seed = int(torch.randint(2**62, (), generator=seed, device=seed.device))
    rows = inputs.flatten(1)
    perturbation = perturbation_of(measure, rows.shape[1], inputs.device)
    noise = perturbation.draw(perturbation.stream("draw", seed), len(rows))
    return perturbation.apply(rows, noise).view(inputs.shape)
