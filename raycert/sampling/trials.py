"""Which of a cell's stored votes show a change of the classifier for the fewest draws."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from raycert.store.schemas import StageRow, summed

_FEWEST_DRAWS = 8  # of one example: if they all move, that alone is more than rounding explains
_LONG_FRESH_TRIALS = 8


class Trial(NamedTuple):
    stored: StageRow
    draws: int  # to draw again


def spot_checks(
    votes: Sequence[StageRow], draws: int, repeats_noise: Callable[[str], bool]
) -> list[Trial]:
    """Trials of about `draws` in all.

    Half go to the examples whose votes were most split, where a small change shows. The rest go
    to as many others as possible, since a change may touch only a few.
    """
    stages: defaultdict[int, list[StageRow]] = defaultdict(list)
    for vote in votes:
        stages[vote.example].append(vote)
    totals = {example: summed(rows) for example, rows in stages.items()}

    if repeatable := [vote for vote in votes if repeats_noise(vote.device)]:
        deep = _split_stages(repeatable, totals, draws // 2)
    else:
        # Fresh draws tell most where both they and the stored ones are many.
        by_dissent = sorted(totals.values(), key=_most_dissent_first)
        each = max(_FEWEST_DRAWS, draws // (2 * _LONG_FRESH_TRIALS))
        deep = [Trial(total, each) for total in by_dissent[:_LONG_FRESH_TRIALS]]

    tried = {trial.stored.example for trial in deep}
    others = [
        rows[0] if repeats_noise(rows[0].device) else totals[example]
        for example, rows in stages.items()
        if example not in tried
    ]
    return deep + _spread_over(others, draws // 2)


def whole_checks(votes: Sequence[StageRow], draws: int) -> list[Trial]:
    """For an exact certificate, one moved vote matters, and only a whole stage shows it."""
    each = max(1, draws // (2 * max(vote.n for vote in votes)))
    by_dissent = sorted(votes, key=_most_dissent_first)
    others = by_dissent[each:]
    spaced = others[:: max(1, len(others) // each)][:each]
    return [Trial(vote, vote.n) for vote in [*by_dissent[:each], *spaced]]


def _split_stages(votes: list[StageRow], totals: dict[int, StageRow], draws: int) -> list[Trial]:
    """Short stages, in which few moved votes cancel, and long ones, which show small shifts."""

    def early_and_split(vote: StageRow) -> tuple[int, float]:
        total = totals[vote.example]
        return vote.stage, max(total.counts) / total.n

    short = list(_until_spent(sorted(votes, key=early_and_split), draws // 2))
    taken = {(trial.stored.example, trial.stored.stage) for trial in short}
    rest = [vote for vote in votes if (vote.example, vote.stage) not in taken]
    return [*short, *_until_spent(sorted(rest, key=_most_dissent_first), draws // 2)]


def _most_dissent_first(vote: StageRow) -> int:
    return max(vote.counts) - vote.n


def _until_spent(votes: list[StageRow], draws: int) -> Iterator[Trial]:
    for vote in votes:
        if draws <= 0:
            return
        yield Trial(vote, min(vote.n, draws))
        draws -= vote.n


def _spread_over(votes: list[StageRow], draws: int) -> list[Trial]:
    count = min(len(votes), draws // _FEWEST_DRAWS)
    spaced = (votes[place * len(votes) // count] for place in range(count))
    return [Trial(vote, min(vote.n, draws // count)) for vote in spaced]
