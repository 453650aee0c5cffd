"""What is left to sample in one cell.

A thousand GPUs answer 60,000 stages a second, so these are handled as arrays, many at a time.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.derive import CellResults
from raycert.analysis.groups import Groups, of_examples
from raycert.analysis.votes import counts_of
from raycert.driver.outlook import Outlook
from raycert.driver.parts import Parts
from raycert.driver.queue import Queue
from raycert.schemes import Ints
from raycert.store import schemas
from raycert.sweep.certify import Certify
from raycert.work import Pieces, Sampled, Tallies, block_rows

MAX_PIECES = 1024  # each may cost a worker the loading of an input
# An example's first looks are short, so they keep the driver busy and not the workers. Beginning
# only so many between two answers takes some on to their long looks while the others wait.
MOST_BEGUN_AT_ONCE = 512


class Backlog:
    """Hands out pieces, and turns their tallies into whole stages.

    An example is sampled in turns. A turn has the stages that the scheme wants next, and when they
    are all whole, the scheme judges whether the example is done.
    """

    def __init__(self, stored: CellResults, planned: pa.Table, parts: Parts) -> None:
        self.scheme = scheme = stored.scheme
        self.failures: dict[int, str] = {}
        self.missed = 0  # examples that were found wanting votes, whether or not they still do
        self.underway = 0
        self._cell_id, self._parts = stored.cell.cell_id, parts
        self._examples, self._digests = planned["example"].to_numpy(), planned["input_digest"]
        self._queue = Queue(block_rows(stored.cell.input_size))
        self._sizes = np.array(scheme.stages)
        stages = np.arange(len(self._sizes))
        # Row k marks the stages of the turn that follows the first k.
        self._turn_after = np.array(
            [np.isin(stages, scheme.next_stages(range(k))) for k in range(len(stages) + 1)]
        )
        self._opening_draws = int(self._sizes[self._turn_after[0]].sum())
        # The next three have an entry for each place in the plan.
        self._is_underway = np.zeros(len(planned), bool)
        self._is_whole = np.zeros((len(planned), len(stages)), bool)
        self._awaited = np.zeros(len(planned), np.int16)  # how many stages its turn still lacks
        self._unjudged = [schemas.VOTES.empty_table()]  # whole stages of examples under way
        self._outlook = Outlook(scheme)
        self._start(stored)

    def _start(self, stored: CellResults) -> None:
        self.done = len(stored.done)
        waiting = np.setdiff1d(self._examples, stored.done, assume_unique=True)
        self._wait_for(waiting, stored.groups, stored.sampled_for)

    def _wait_for(self, examples: Ints, groups: Groups, sampled_for: Certify) -> None:
        """`examples` are not done by the votes in `groups`."""
        self._waiting = self._places(examples)
        self._settling = self.scheme.settling(self._examples, sampled_for)
        begun = of_examples(groups, examples)
        self._begun = begun.filter(np.isin(begun["stage"].to_numpy(), range(len(self._sizes))))
        self._begun_places = self._places(self._begun["example"].to_numpy())
        self._is_whole[self._begun_places, self._begun["stage"].to_numpy()] = True
        self._in_parts = self._parts.examples(self._cell_id)
        self.missed += len(examples)
        self._just_begun = 0

    @property
    def left(self) -> int:
        """Examples that are neither done nor set aside."""
        return len(self._waiting) + self.underway

    def draws_at_hand(self) -> int:
        """Roughly the draws that could be handed out without waiting for an answer."""
        return self._opening_draws * self._may_begin + self._queue.draws

    def draws_expected(self) -> float:
        """Roughly all that are left, if the scheme stops early."""
        looks = self._unbroken(np.flatnonzero(self._is_underway))
        return self._outlook.draws(looks[looks < len(self._sizes)], len(self._waiting))

    def has_pieces(self) -> bool:
        return len(self._queue) > 0 or self._may_begin > 0

    def take(self, draws: int) -> Pieces:
        """Pieces of about `draws` in all: many short stages, or a part of a long one."""
        queue = self._queue
        while self._may_begin and queue.draws < draws and len(queue) < MAX_PIECES:
            enough = -(-(draws - queue.draws) // self._opening_draws)
            self._begin(min(enough, self._may_begin, MAX_PIECES - len(queue)))
        return queue.take(draws, MAX_PIECES)

    def record(self, answers: Sequence[Sampled]) -> pa.Table:
        """The stages that are now whole. Their examples wait for `advance`."""
        tallied = self._of_planned_data(Tallies.as_parts(answers, self._cell_id))
        votes = self._whole_stages(tallied)
        places, stages = self._places(votes["example"].to_numpy()), votes["stage"].to_numpy()
        # A unit may be answered twice.
        _, firsts = np.unique(places * len(self._sizes) + stages, return_index=True)
        new = firsts[~self._is_whole[places[firsts], stages[firsts]]]
        self._is_whole[places[new], stages[new]] = True
        np.subtract.at(self._awaited, places[new], np.int16(1))
        votes = votes.take(new)
        self._unjudged.append(votes)
        for sampled in answers:
            for example, reason in sampled.failures.items():
                self.set_aside(example, reason)
        return votes

    def advance(self) -> None:
        """Judge the examples whose turn is over, and queue the next turn of those not done."""
        self._just_begun = 0
        rows = pa.concat_tables(self._unjudged)
        places, stages = self._places(rows["example"].to_numpy()), rows["stage"].to_numpy()
        is_underway = self._is_underway[places]
        # A stage that was stored beyond a missing one is judged once that has come.
        is_due = is_underway & (self._awaited[places] == 0) & (stages < self._unbroken(places))
        self._unjudged = [rows.take(np.flatnonzero(is_underway & ~is_due))]
        due = np.flatnonzero(is_due)
        if not len(due):
            return
        due = due[np.lexsort((stages[due], places[due]))]
        done = self._places(self._settling.done(counts_of(rows.take(due))))
        self._is_underway[done] = False
        self.done += len(done)
        self.underway -= len(done)
        judged = np.unique(places[due])
        looks, goes_on = self._unbroken(judged) - 1, self._is_underway[judged]
        self._outlook.add(looks, looks[goes_on])
        self._enqueue(judged[goes_on])

    def set_aside(self, example: int, reason: str) -> None:
        place = self._examples.searchsorted(example)
        if self._is_underway[place]:
            self._is_underway[place] = False
            self.underway -= 1
            self.failures[example] = reason
            self._queue.drop(example)

    @property
    def _may_begin(self) -> int:
        if not self.scheme.stops_early:
            return len(self._waiting)
        return min(len(self._waiting), MOST_BEGUN_AT_ONCE - self._just_begun)

    def _places(self, examples: Ints) -> Ints:
        return np.asarray(self._examples.searchsorted(examples))

    def _unbroken(self, places: Ints) -> Ints:
        """How many stages each has, up to its first missing one."""
        is_whole = self._is_whole[places]
        return np.where(is_whole.all(axis=1), len(self._sizes), is_whole.argmin(axis=1))

    def _of_planned_data(self, tallied: pa.Table) -> pa.Table:
        examples = tallied["example"].to_numpy()
        digests = self._digests.take(self._places(examples))
        is_planned = pc.equal(tallied["input_digest"], digests).to_numpy()
        for example in examples[~is_planned].tolist():
            self.set_aside(example, "the worker's copy of the data is not the driver's")
        return tallied if is_planned.all() else tallied.filter(is_planned)

    def _whole_stages(self, tallied: pa.Table) -> pa.Table:
        """The tallies that are a stage by themselves, and the stages that the others complete."""
        is_part = tallied["n"].to_numpy() < self._sizes[tallied["stage"].to_numpy()]
        alone = tallied.select(schemas.VOTES.names)
        if not is_part.any():
            return alone
        parts = schemas.to_stage_rows(tallied.take(np.flatnonzero(is_part)))
        joined = [self._parts.add(part, self.scheme.stages[part.stage]) for part in parts]
        completed = schemas.from_rows([vote for vote in joined if vote], schemas.VOTES)
        return pa.concat_tables([alone.filter(~is_part), completed])

    def _begin(self, count: int) -> None:
        places, self._waiting = self._waiting[:count], self._waiting[count:]
        first, end = self._begun_places.searchsorted([places[0], places[-1] + 1])
        if end > first:
            self._unjudged.append(self._begun.slice(first, end - first))
        self._is_underway[places] = True
        self.underway += len(places)
        self._just_begun += len(places)
        self._enqueue(places)

    def _enqueue(self, places: Ints) -> None:
        is_whole, unbroken = self._is_whole[places], self._unbroken(places)
        turns = self._turn_after[unbroken]
        for broken in np.flatnonzero(np.count_nonzero(is_whole, axis=1) > unbroken):
            stages = self.scheme.next_stages(np.flatnonzero(is_whole[broken]).tolist())
            turns[broken] = np.isin(range(len(self._sizes)), stages)
        at, stage = np.nonzero(turns)
        self._awaited[places] = np.bincount(at, minlength=len(places))
        example, start = self._examples[places[at]], np.zeros_like(stage)
        pieces = np.column_stack([example, stage, start, self._sizes[stage]])
        if len(self._in_parts):
            is_in_parts = np.isin(example, self._in_parts)
            pieces = np.concatenate([self._gaps(pieces[is_in_parts]), pieces[~is_in_parts]])
        self._queue.extend(pieces)

    def _gaps(self, stages: Ints) -> Ints:
        """What an earlier submit has left of these pieces, each of which is a whole stage."""
        gaps = []
        for example, stage, _, size in stages.tolist():
            digest = self._digests[self._examples.searchsorted(example)].as_py()
            key = self._cell_id, example, stage, digest
            gaps += [(example, stage, *gap) for gap in self._parts.gaps(key, size)]
        return np.array(gaps, np.int64).reshape(-1, 4)
