"""Replaying a random choice of one cell's stored stages."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.errors import InputError
from raycert.sampling import agreement
from raycert.sampling.replay import SLACK, Replayer
from raycert.sampling.trials import Trial
from raycert.store import schemas

MOST_FRESH_DRAWS = 10_000  # for one stage, unless all stages are asked for
_DRAWS_AT_ONCE, _STAGES_AT_ONCE = 20_000, 1024


class Covered(NamedTuple):
    stages: int
    same_noise: int  # votes
    fresh_noise: int
    disagreements: list[str]


def replay_stages(
    replayer: Replayer,
    votes: pa.Table,
    count: int | None,
    generator: np.random.Generator,
    cells: int,
    show_share_done: Callable[[float], None],
) -> Covered:
    """Replay `count` of the rows, or all. The chance of a false alarm is split over `cells`."""
    chosen = votes.take(np.sort(generator.permutation(len(votes))[:count]))
    total = pc.sum(chosen["n"], min_count=0).as_py()
    stages, draws, doubtful = 0, {True: 0, False: 0}, []
    for group in _groups(chosen):
        trials = [_trial(replayer, vote, is_whole=count is None) for vote in group]
        comparisons = replayer.compare(trials, total)
        if len(comparisons) < len(trials):
            compared = [each.stored for each in comparisons]
            example = next(vote.example for vote in group if vote not in compared)
            raise InputError(f"example {example} cannot be read, or gives non-finite logits")
        for each in comparisons:
            draws[each.same_noise] += each.again.total()
        doubtful += [each for each in comparisons if each.moved or not each.same_noise]
        stages += len(group)
        show_share_done(stages / len(chosen))

    # In float32 a CPU repeats its own votes exactly, so even one moved vote needs explaining.
    were_drawn_here = set(chosen["device"].to_pylist()) == {replayer.sampler.device_name}
    slack = 0 if replayer.sampler.is_repeatable and were_drawn_here else SLACK
    disagreements = [
        f"example {each.stored.example}, stage {each.stored.stage}: {agreement.described(each)}"
        for each in replayer.differing(doubtful, len(chosen) * cells, slack)
    ]
    return Covered(stages, draws[True], draws[False], disagreements)


def _trial(replayer: Replayer, vote: schemas.StageRow, is_whole: bool) -> Trial:
    if is_whole or replayer.repeats_noise(vote.device):
        return Trial(vote, vote.n)
    return Trial(vote, min(vote.n, MOST_FRESH_DRAWS))


def _groups(votes: pa.Table) -> Iterator[list[schemas.StageRow]]:
    """A few seconds of work each, so that progress shows and memory stays small."""
    draws, start = np.cumsum(votes["n"].to_numpy()), 0
    while start < len(votes):
        stop = int(np.searchsorted(draws, draws[start] + _DRAWS_AT_ONCE))
        stop = min(stop, start + _STAGES_AT_ONCE)
        yield schemas.to_stage_rows(votes.slice(start, stop - start))
        start = stop
