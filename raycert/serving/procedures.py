"""Predicting and certifying: which votes to draw, and what they establish."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from raycert.analysis.votes import counts_of
from raycert.maths import prediction
from raycert.maths.confidence import predicts
from raycert.schemes import Counts, Evidence, Scheme
from raycert.store import schemas
from raycert.store.schemas import StageRow
from raycert.sweep.certify import Certify
from raycert.work import Piece

Draw = Callable[[Sequence[Piece]], list[StageRow]]

ABSTAIN = -1


def predicted(draw: Draw, count: int, looks: Sequence[prediction.Look]) -> NDArray[np.int64]:
    """The class of each of `count` inputs, from as many of the looks as it needs."""
    classes = np.full(count, ABSTAIN)
    totals: dict[int, StageRow] = {}
    waiting, drawn = np.arange(count), 0
    for stage, look in enumerate(looks):
        for row in draw([Piece(each, stage, 0, look.draws - drawn) for each in waiting.tolist()]):
            totals[row.example] = schemas.summed([totals[row.example], row]) if stage else row
        rows, drawn = _counts([totals[each] for each in waiting.tolist()]), look.draws
        winners = rows.winners()
        top, rival = rows.split(winners, rows.counts)
        is_clear = predicts(top, rival, look.alpha)
        classes[waiting[is_clear]] = winners[is_clear]
        waiting = waiting[~(is_clear | prediction.is_hopeless(top, rival, look, looks[-1]))]
        if not len(waiting):
            break
    return classes


def selected(draw: Draw, count: int, n0: int, stage: int) -> list[int]:
    """The likeliest class of each input. No bound may use the draws of this stage."""
    rows = _counts(draw([Piece(example, stage, 0, n0) for example in range(count)]))
    return list(rows.winners().tolist())


def sampled(draw: Draw, labels: Sequence[int], scheme: Scheme, certify: Certify) -> Evidence:
    """The bounds of each input, once the scheme is done with it."""
    stages: defaultdict[int, list[StageRow]] = defaultdict(list)
    waiting = list(range(len(labels)))
    while waiting:
        pieces = [
            Piece(example, stage, 0, scheme.stages[stage])
            for example in waiting
            for stage in scheme.next_stages(range(len(stages[example])))
        ]
        for row in draw(pieces):
            stages[row.example].append(row._replace(label=labels[row.example]))
        done = scheme.done(_counts([row for each in waiting for row in stages[each]]), certify)
        waiting = np.setdiff1d(waiting, done).tolist()
    return scheme.evidence(_counts([row for rows in stages.values() for row in rows]), certify)


def _counts(rows: list[StageRow]) -> Counts:
    return counts_of(schemas.from_rows(rows, schemas.VOTES))
