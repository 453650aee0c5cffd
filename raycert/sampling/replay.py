"""Drawing stored votes again, which ties a run to the classifier that is here now."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from raycert.data import Example
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.sampling import agreement
from raycert.sampling.agreement import Comparison
from raycert.sampling.inputs import Read
from raycert.sampling.noise import FRESH_SEEDS, perturbation_of
from raycert.sampling.sampler import Sampler
from raycert.sampling.trials import Trial, spot_checks, whole_checks
from raycert.sampling.winners import NON_FINITE
from raycert.work import Piece, Replay, block_rows

# Moved votes that pass unexplained. Rounding on other hardware may reverse a rare one.
SLACK = 5

_ROUNDS = 8
# A worker may be far slower than the one that stored the votes, so time limits the replay too.
_ENOUGH_DRAWS, _ENOUGH_SECONDS = 20_000, 10.0
_MOST_SECONDS = 120.0


@dataclass(frozen=True)
class Replayer:
    sampler: Sampler
    read: Read
    measure: Measure
    seed: int
    torch_versions: Collection[str]  # all that the run has sampled with
    fresh_seed: int = 0

    def repeats_noise(self, device_name: str) -> bool:
        """Whether this sampler draws the very noise that the named device drew."""
        if self.measure.exhaustive:
            return True  # it must: another seed would make it another classifier
        sampler = self.sampler
        is_same_device = device_name == sampler.device_name
        if perturbation_of(self.measure, sampler.dim, sampler.device).same_on_every_device:
            # In a reduced precision, devices differ by more than their own rounding shows.
            return is_same_device or sampler.precision == "float32"
        if not is_same_device:
            return False
        # A GPU's noise comes from torch, which does not promise the same in every version.
        releases = {version.partition("+")[0] for version in self.torch_versions}
        same_torch = releases == {torch.__version__.partition("+")[0]}
        return sampler.device.type == "cpu" or same_torch

    def compare(self, trials: Sequence[Trial], draws_ahead: int) -> list[Comparison]:
        """Leaves out a trial whose example cannot be read, or is no longer what was voted on."""
        same = [trial for trial in trials if self.repeats_noise(trial.stored.device)]
        fresh = [trial for trial in trials if not self.repeats_noise(trial.stored.device)]
        return self._drawn(same, True, draws_ahead) + self._drawn(fresh, False, draws_ahead)

    def differing(
        self, comparisons: Sequence[Comparison], candidates: int, slack: int = SLACK
    ) -> list[Comparison]:
        """The comparisons that show another classifier."""
        if unlikely := agreement.beyond_chance(comparisons, candidates):
            return unlikely
        if not agreement.beyond_rounding(comparisons, slack):
            return []
        # Only now is it worth two more passes a draw to learn how much rounding explains.
        measured = [self._with_unsteady(each) for each in comparisons if each.moved]
        return agreement.beyond_rounding(measured, slack)

    def _drawn(self, trials: list[Trial], same_noise: bool, draws_ahead: int) -> list[Comparison]:
        read = _ReadAsStored(self.read, trials)
        pieces = [self._stored_piece(t) if same_noise else _fresh_piece(t) for t in trials]
        seed = self.seed if same_noise else FRESH_SEEDS + self.fresh_seed
        sampled = self.sampler.sample(read, self.measure, seed, pieces, draws_ahead)
        counts = {tally.piece: tally.by_class for tally in sampled.tallies}
        comparisons = []
        for trial, piece in zip(trials, pieces, strict=True):
            if not read.has_read(trial):
                continue
            if piece in counts:
                comparisons.append(Comparison(trial.stored, counts[piece], same_noise))
            elif same_noise:  # these very draws once gave finite logits
                comparisons.append(
                    Comparison(trial.stored, Counter({NON_FINITE: piece.draws}), True)
                )
        return comparisons

    def _stored_piece(self, trial: Trial) -> Piece:
        # A block's noise depends on its size, so whole blocks are drawn even for a few votes.
        stored, rows = trial.stored, block_rows(self.sampler.dim)
        stop = stored.start + min(stored.n, -(-trial.draws // rows) * rows)
        return Piece(stored.example, stored.stage, stored.start, stop, first=trial.draws)

    def _with_unsteady(self, comparison: Comparison) -> Comparison:
        if NON_FINITE in comparison.again:
            return comparison
        piece = self._stored_piece(Trial(comparison.stored, comparison.again.total()))
        x = torch.tensor(self.read(piece.example).x)
        drawn_on = comparison.stored.device
        unsteady = self.sampler.unsteady_draws(x, self.measure, self.seed, piece, drawn_on)
        return comparison._replace(unsteady=unsteady)


def spot_check(replayer: Replayer, job: Replay) -> tuple[list[Comparison], str | None]:
    """What was compared, and how the classifier differs from that of the votes, if it does."""
    if replayer.measure.exhaustive:
        trials, slack = whole_checks(job.votes, job.draws), 0
    else:
        trials, slack = spot_checks(job.votes, job.draws, replayer.repeats_noise), SLACK
    began = time.monotonic()
    comparisons: list[Comparison] = []
    for first in range(_ROUNDS):
        comparisons += replayer.compare(trials[first::_ROUNDS], job.draws)
        seconds, draws = time.monotonic() - began, sum(c.again.total() for c in comparisons)
        has_enough = seconds > _ENOUGH_SECONDS and draws >= _ENOUGH_DRAWS
        if has_enough or seconds > _MOST_SECONDS:
            break
    differing = replayer.differing(comparisons, job.stored_rows, slack)
    if not differing:
        return comparisons, None
    return (
        comparisons,
        f"on example {differing[0].stored.example}, {agreement.described(differing[0])}",
    )


class _ReadAsStored:
    """Reads examples, but refuses those that have changed since their votes were drawn."""

    def __init__(self, read: Read, trials: Sequence[Trial]) -> None:
        self._read = read
        self._voted_on = {(trial.stored.example, trial.stored.input_digest) for trial in trials}
        self._digests: dict[int, str] = {}

    def __call__(self, index: int) -> Example:
        example = self._read(index)
        if (index, example.digest) not in self._voted_on:
            raise InputError("the example has changed")
        self._digests[index] = example.digest
        return example

    def has_read(self, trial: Trial) -> bool:
        return self._digests.get(trial.stored.example) == trial.stored.input_digest


def _fresh_piece(trial: Trial) -> Piece:
    return Piece(trial.stored.example, trial.stored.stage, 0, trial.draws)
