"""What the driver asks of a worker, and what comes back. Plain data, with no torch in it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raycert.errors import RaycertError
from raycert.store import schemas
from raycert.store.schemas import StageRow
from raycert.sweep.behaviour import Behaviour, Fingerprint
from raycert.sweep.cells import Cell
from raycert.sweep.model import Arithmetic


def block_rows(d: int) -> int:
    """Draws in one block of noise. Changing this changes the votes of every seed."""
    return 1 << min(10, max(0, (2**21 // d).bit_length() - 1))


class CellError(RaycertError):
    """The cell's model or data cannot be used, so trying another of its examples is pointless."""


class Piece(NamedTuple):
    """Draws `start` to `stop` of one stage.

    `start` is a multiple of `block_rows`, and so is `stop` unless the stage ends there.
    """

    example: int
    stage: int
    start: int
    stop: int
    first: int | None = None  # for a replay: only this many of its first draws vote

    @property
    def draws(self) -> int:
        return self.first or self.stop - self.start


class Pieces(Sequence[Piece]):
    """Those of a unit, as the driver has them: it has no time to make an object of each."""

    def __init__(self, rows: NDArray[np.int64]) -> None:
        self.rows = rows  # example, stage, start, stop

    @property
    def draws(self) -> int:
        return int((self.rows[:, 3] - self.rows[:, 2]).sum())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Any) -> Any:
        return self._each[at]

    @cached_property
    def _each(self) -> tuple[Piece, ...]:
        return tuple(Piece(*row) for row in self.rows.tolist())


class Tally(NamedTuple):
    """The votes of one piece."""

    piece: Piece
    label: int
    input_digest: str
    classes: list[int]  # rising; only those that got votes
    counts: list[int]
    seconds: float  # its share of the unit's sampling time

    @property
    def by_class(self) -> Counter[int]:
        return Counter(dict(zip(self.classes, self.counts, strict=True)))

    def as_row(self, cell_id: str, device: str) -> StageRow:
        piece = self.piece
        counted = self.label, piece.draws, self.classes, self.counts, self.input_digest
        return StageRow(
            cell_id, piece.example, piece.stage, *counted, self.seconds, device, piece.start
        )


class Tallies(Sequence[Tally]):
    """Those of a unit, as columns. That is how they travel, and how the driver takes them in."""

    SCHEMA = pa.schema(
        [(name, pa.int64()) for name in Piece._fields]
        + [schemas.VOTES.field(name) for name in Tally._fields[1:]]
    )

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Tallies":
        if isinstance(tallies, Tallies):
            return tallies
        rows = [(*tally.piece, *tally[1:]) for tally in tallies]
        columns = [[row[at] for row in rows] for at in range(len(cls.SCHEMA))]
        return cls(pa.record_batch(columns, schema=cls.SCHEMA))

    @classmethod
    def as_parts(cls, answers: Sequence["Sampled"], cell_id: str) -> pa.Table:
        """What `Tally.as_row` gives for each tally."""
        batches = [cls.of(sampled.tallies).batch for sampled in answers]
        joined = pa.concat_batches(batches)
        columns = dict(zip(joined.schema.names, joined.columns, strict=True))
        answer = np.arange(len(answers)).repeat([len(batch) for batch in batches])
        return schemas.from_columns(
            schemas.PARTS,
            len(joined),
            **columns,
            cell_id=cell_id,
            n=pc.coalesce(columns["first"], pc.subtract(columns["stop"], columns["start"])),
            device=pa.array([sampled.device for sampled in answers]).take(answer),
        )

    @property
    def draws(self) -> int:
        return int(self.batch["counts"].flatten().to_numpy().sum())

    @property
    def seconds(self) -> float:
        return float(self.batch["seconds"].to_numpy().sum())

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, at: Any) -> Any:
        return self._each[at]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.batch.serialize().to_pybytes(),)

    @cached_property
    def _each(self) -> list[Tally]:
        rows = zip(*self.batch.to_pydict().values(), strict=True)
        width = len(Piece._fields)
        return [Tally(Piece(*row[:width]), *row[width:]) for row in rows]


def _unpacked(content: bytes) -> Tallies:
    return Tallies(pa.ipc.read_record_batch(pa.py_buffer(content), Tallies.SCHEMA))


@dataclass(frozen=True)
class Identify:
    """Build a cell's model. Answered by its `Identity`."""

    cell: Cell


@dataclass(frozen=True)
class TakeFingerprint:
    """Run a cell's model in float32 on a CPU. Answered by `Fingerprinted`."""

    cell: Cell
    examples: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Calibrate:
    """Make a cell's int8 model. Answered by `Calibrated`."""

    cell: Cell
    inputs: NDArray[np.float32]  # to calibrate on, yet without noise
    examples: tuple[int, ...]  # for the float32 model's fingerprint


@dataclass(frozen=True)
class Replay:
    """Draw some of a cell's stored votes again. Answered by `Replayed`."""

    cell: Cell
    votes: tuple[StageRow, ...]  # to choose from
    draws: int  # to spend
    stored_rows: int  # from which `votes` were chosen
    are_planned: bool  # if so, the driver has just read these examples
    torch_versions: frozenset[str]  # that have drawn votes for the run


@dataclass(frozen=True)
class Probe:
    """Try a cell on a few examples. Answered by a `Preflight`."""

    cell: Cell
    examples: tuple[int, ...]
    draws_ahead: int  # as in `Unit`


@dataclass(frozen=True)
class TryPrecision:
    """Time a cell, and compare its votes with float32's. Answered by `PrecisionTried`."""

    cell: Cell
    examples: tuple[int, ...]
    draws_ahead: int  # as in `Unit`
    hopeless_rate: float  # below which it is not tuned


@dataclass(frozen=True)
class Unit:
    """A bounded piece of sampling. Answered by `Sampled`."""

    cell: Cell
    pieces: Sequence[Piece]  # those of one example stand together
    draws_ahead: int  # roughly what this worker has yet to draw from this classifier


class FromHub(NamedTuple):
    """What a model hub says of a classifier."""

    commits: tuple[str | None, ...] = ()  # for each of its networks
    class_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Identity:
    state: str  # as in `Cell`
    behaviour: Behaviour
    written: frozenset[str] = frozenset()  # files in `args` that the model changes, such as a log
    from_hub: FromHub = FromHub()  # noqa: RUF009 (it is immutable)


@dataclass(frozen=True)
class Fingerprinted:
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Calibrated:
    model: bytes  # an ONNX file
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Replayed:
    draws: int
    difference: str | None  # how the votes differ, if they show another classifier
    fingerprint: Fingerprint | None


@dataclass(frozen=True)
class Preflight:
    num_classes: int | None  # None for a model that gives labels, and does not say which
    examples: int
    clean_accuracy: float
    noisy_accuracy: float
    disagreement: float | None  # share of noisy votes unlike float32's; None at float32
    warnings: tuple[str, ...]
    draws_per_second: float
    batch_size: int
    engine: str  # how the model is run, in a few words
    device: str
    arithmetic: Arithmetic | None = None
    fingerprint: Fingerprint | None = None
    notes: tuple[str, ...] = ()  # about speed: unlike warnings, they do not bear on the results
    knows_classes: bool = False  # whether its classes were matched with the dataset's by name


@dataclass(frozen=True)
class PrecisionTried:
    draws_per_second: float
    untuned_rate: float
    draws: int  # that were compared with float32's
    differing: int


@dataclass(frozen=True)
class Sampled:
    tallies: Sequence[Tally]
    failures: dict[int, str]  # example: why none of its pieces in this unit has a tally
    device: str

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampled, (Tallies.of(self.tallies), self.failures, self.device)


Job = Identify | TakeFingerprint | Calibrate | Replay | Probe | TryPrecision | Unit
Answer = Identity | Fingerprinted | Calibrated | Replayed | Preflight | PrecisionTried | Sampled


@dataclass(frozen=True)
class Lost:
    """A job raised, hung or lost its worker. It may go better elsewhere."""

    reason: str


class Outcome(NamedTuple):
    job: Job
    result: Answer | CellError | Lost


class Pool(Protocol):
    """Workers, in this process or on Ray."""

    @property
    def size(self) -> int:
        """How many workers there are, or are about to be."""

    def step(self, next_job: Callable[[str | None], Job | None]) -> list[Outcome]:
        """Give idle workers a job each, and return what ends within a moment.

        `next_job` is told the `classifier_id` that the worker holds.
        """
