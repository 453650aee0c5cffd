"""The voting loop: add noise, classify in full batches, and count on the device."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

NON_FINITE = -1  # the vote of a draw with a non-finite logit

_BALLOTS = 2**16  # votes that the device holds between counts


def votes_of(logits: Tensor) -> Tensor:
    """Each row's class, the lowest among equals, or `NON_FINITE`."""
    return logits.argmax(1).where(logits.isfinite().all(1), NON_FINITE)


class BallotBox:
    """Counts the votes of many voters' draws, whose rows share batches.

    It holds one batch and a bounded number of votes, and waits for the device only to count them.
    """

    def __init__(
        self,
        vote: Callable[[Tensor], Tensor],
        shape: Sequence[int],
        batch_size: int,
        device: torch.device,
    ) -> None:
        self._vote = vote
        self._batch = torch.empty(batch_size, *shape, dtype=torch.float32, device=device)
        self._rows = self._batch.view(batch_size, math.prod(shape))
        self._filled = 0
        self._ballots = torch.empty(_BALLOTS + batch_size, dtype=torch.int64, device=device)
        self._cast = 0
        self._queue: Counter[int] = Counter()  # voter: its uncounted draws, in order of arrival
        self._counts: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def add(self, voter: int, x: Tensor, noise: Tensor) -> None:
        """Queue the draws `x + noise`. All of one voter's must be added before the next one's."""
        start, total, size = 0, noise.shape[0], self._rows.shape[0]
        while start < total:
            rows = min(total - start, size - self._filled)
            room = self._rows[self._filled : self._filled + rows]
            torch.add(noise[start : start + rows], x, out=room)
            self._queue[voter] += rows
            self._filled += rows
            start += rows
            if self._filled == size:
                self._classify()
                if self._cast >= _BALLOTS:
                    self._count()

    def close(self) -> dict[int, Counter[int]]:
        """Each voter's count for each class that it voted for."""
        if self._filled:
            self._classify()
        if self._cast:
            self._count()
        return self._counts

    def _classify(self) -> None:
        rows, self._filled = self._filled, 0
        self._ballots[self._cast : self._cast + rows] = self._vote(self._batch[:rows])
        self._cast += rows

    def _count(self) -> None:
        queue = torch.tensor(list(self._queue.items()), device=self._ballots.device)
        voters = queue[:, 0].repeat_interleave(queue[:, 1], output_size=self._cast)
        # One number for each pair of voter and class, so that one sort counts them all.
        pairs = (voters << 32) + (self._ballots[: self._cast] - NON_FINITE)
        for pair, count in torch.stack(pairs.unique(return_counts=True), 1).tolist():
            voter, vote = divmod(pair, 2**32)
            self._counts[voter][vote + NON_FINITE] += count
        self._queue.clear()
        self._cast = 0
