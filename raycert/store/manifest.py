"""What a run is about: its cells, their planned examples, and the questions put to them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from raycert.store.schemas import FORMAT
from raycert.sweep.behaviour import Behaviour
from raycert.sweep.certify import Certify


class CellRecord(BaseModel):
    """A row of `cells`, and what is needed to find the cell's votes again."""

    model_config = ConfigDict(frozen=True)

    cell_id: str = Field(pattern=r"^[0-9a-f]{16}$")
    current: bool = True  # False once the latest sweep no longer names the cell
    dataset: str
    model: str
    weights_sha256: str | None
    measure: str
    scale: float
    std: float
    dim: int
    num_classes: int | None = None
    scheme: Literal["fixed", "adaptive"]
    n0: int | None
    n: int
    seed: int
    precision: str
    examples: int
    clean_accuracy: float | None = None
    noisy_accuracy: float | None = None
    disagreement: float | None = None
    warnings: tuple[str, ...] = ()

    plan: str = Field(pattern=r"^[0-9a-f]{16}$")  # names the table of planned examples
    state: str | None = None  # see `Cell`
    behaviour: Behaviour | None = None


class LogRecord(BaseModel):
    """A row of `cells` for an imported log, which has radii and no votes. None: not known."""

    model_config = ConfigDict(frozen=True)

    cell_id: str = Field(pattern=r"^[0-9a-f]{16}$")
    current: bool = True
    dataset: str | None
    model: str
    measure: str | None
    scale: float | None
    std: float | None
    scheme: Literal["imported"] = "imported"
    n: None = None
    examples: int
    warnings: tuple[str, ...] = ()

    norm: str
    alpha: float | None
    file: str
    file_sha256: str

    # What an exported log records about the run that it came from.
    open_ball: bool = False  # a radius certifies only what is under it
    lower_bounds: bool = False  # more draws could raise the radii, so no gate may fail on them
    skewed: bool = False  # the examples are no sample of the dataset, so no gate may pass
    outdated: bool = False  # a later submit was refused, or failed on this cell: likewise


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    cells: tuple[CellRecord, ...]
    certify: Certify  # what the derived tables answer
    sampled_for: Certify  # what adaptive sampling stopped for; `raycert certify` leaves it alone
    sweep: dict[str, Any]  # the latest sweep, resolved
    logs: tuple[LogRecord, ...] = ()  # a run holds cells or imported logs, never both

    @property
    def current(self) -> list[CellRecord]:
        return [cell for cell in self.cells if cell.current]
