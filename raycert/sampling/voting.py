"""The voting loop: perturb, classify in full batches, and count on the device."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from raycert.sampling.perturbations import Perturbation
from raycert.sampling.rounding import close_calls
from raycert.sampling.torch_state import one_thread
from raycert.sampling.winners import NON_FINITE, votes_and_contenders, votes_of

_MOST_UNCOUNTED = 2**16  # votes that the device holds between counts
_REPEATS_TO_TRUST = 16  # close calls in which a model repeats its logits, bit for bit


class Referee:
    """Decides the votes that rounding could decide, always in the same way.

    Rounding varies with the rewrite, the batch and the threads. So the model as it was built
    decides such a draw again, alone and on one thread. A model that is not rewritten, and whose
    logits prove not to vary, is left to decide for itself: a forest ties often, and exactly.
    """

    def __init__(self, module: Callable[[Tensor], Tensor]) -> None:
        self._module = module
        # Exact ties are counted apart: dead units repeat those, in a model whose rounding varies.
        self._repeats = {True: 0, False: 0}
        self._has_varied = False

    def votes_as_built(self, batch: Tensor) -> Tensor:
        return self.votes(batch, self._module(batch.clone()), is_rewritten=False)

    def votes(self, batch: Tensor, logits: Tensor, *, is_rewritten: bool) -> Tensor:
        votes, contenders = votes_and_contenders(logits)
        if is_rewritten and (votes == NON_FINITE).any():
            # A rewrite may overflow, or spread a NaN, where the model itself does not.
            return self.votes_as_built(batch)
        rows = close_calls(contenders)
        if not rows:
            return votes
        first, second = contenders[rows].topk(2).values.unbind(1)
        for row, is_exact in zip(rows, (first == second).tolist(), strict=True):
            is_trusted = self._repeats[is_exact] >= _REPEATS_TO_TRUST and not self._has_varied
            if is_trusted and not is_rewritten:
                continue
            with one_thread():
                alone = self._module(batch[[row, row]])  # squeeze() would drop a lone row's axis
            votes[row] = votes_of(alone)[0]
            if not is_rewritten and len(batch) > len(alone):
                self._repeats[is_exact] += 1
                self._has_varied |= not torch.equal(alone[0], logits[row])
        return votes


class VoteCounter:
    """Counts the votes of many pieces' draws, whose rows share batches.

    It holds one batch and a bounded number of votes, and waits for the device only to count them.
    """

    def __init__(
        self,
        vote: Callable[[Tensor], Tensor],
        perturbation: Perturbation,
        shape: Sequence[int],
        batch_size: int,
    ) -> None:
        self._vote, self._perturb, device = vote, perturbation.apply, perturbation.device
        self._batch = torch.empty(batch_size, *shape, dtype=torch.float32, device=device)
        self._rows = self._batch.view(batch_size, perturbation.d)
        self._filled = 0
        self._votes = torch.empty(_MOST_UNCOUNTED + batch_size, dtype=torch.int64, device=device)
        self._uncounted = 0
        self._queue: Counter[int] = Counter()  # a piece's place: its uncounted draws, in order
        self._counts: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def add(self, place: int, x: Tensor, noise: Tensor) -> None:
        """Queue `x` under each row of noise. One piece's must all come before the next one's."""
        start, total, size = 0, noise.shape[0], self._rows.shape[0]
        while start < total:
            rows = min(total - start, size - self._filled)
            room = self._rows[self._filled : self._filled + rows]
            self._perturb(x, noise[start : start + rows], out=room)
            self._queue[place] += rows
            self._filled += rows
            start += rows
            if self._filled == size:
                self._classify()
                if self._uncounted >= _MOST_UNCOUNTED:
                    self._count()

    def close(self) -> dict[int, Counter[int]]:
        """For each piece's place, the votes of each class."""
        if self._filled:
            self._classify()
        if self._uncounted:
            self._count()
        return self._counts

    def _classify(self) -> None:
        rows, self._filled = self._filled, 0
        self._votes[self._uncounted : self._uncounted + rows] = self._vote(self._batch[:rows])
        self._uncounted += rows

    def _count(self) -> None:
        queue = torch.tensor(list(self._queue.items()), device=self._votes.device)
        places = queue[:, 0].repeat_interleave(queue[:, 1], output_size=self._uncounted)
        # One number for each pair of piece and class, so that one sort counts them all.
        pairs = (places << 32) + (self._votes[: self._uncounted] - NON_FINITE)
        for pair, count in torch.stack(pairs.unique(return_counts=True), 1).tolist():
            place, vote = divmod(pair, 2**32)
            self._counts[place][vote + NON_FINITE] += count
        self._queue.clear()
        self._uncounted = 0
