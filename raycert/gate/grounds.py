"""What a verdict rests on, and what keeps a cell from having one whatever its votes say."""

from collections.abc import Iterator
from contextlib import suppress

from raycert import locations
from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.report.wording import counted
from raycert.store.manifest import CellRecord, LogRecord
from raycert.sweep import named_files

_HASH_DIGITS = 12


def obstacle(results: Results, cell: CellRecord | LogRecord) -> str | None:
    """Why the cell's results may not be about the user's model, or about inputs like theirs."""
    if isinstance(cell, LogRecord):
        if cell.outdated:
            return "The log was exported after a submit that was refused or failed."
        return "The log's examples are no sample of their dataset." if cell.skewed else None
    if results.pending:
        return (
            "A later submit did not take the run over, so these votes may be a former model's: "
            "submit again."
        )
    if cell.cell_id in results.failed_cells:  # its earlier votes may be void too
        return "The latest submit failed on this whole cell."
    if cell.skew:
        return (
            "The examples are no sample of the dataset, so they say nothing about the rest of it."
        )
    return None


def grounds(results: Results, cell: CellRecord | LogRecord) -> str:
    """Names the model, the data and the submit, so that a verdict cannot be taken for another's."""
    if isinstance(cell, LogRecord):
        return f"It rests on the log {cell.file} (sha256 {cell.file_sha256[:_HASH_DIGITS]})."
    hashes = [("weights", cell.weights_sha256), *((file.name, file.sha256) for file in cell.files)]
    model = ", ".join(
        f"{name} sha256 {(sha256 or 'unknown')[:_HASH_DIGITS]}" for name, sha256 in hashes
    )
    data = counted(cell.examples, "example")
    if cell.dataset_size is not None:
        files = counted(cell.dataset_files, "file") if cell.dataset_files else "a builder"
        data += f" of the {cell.dataset_size:,} in {files}"
    submitted = results.manifest.submitted or "an unknown time"
    return f"It rests on the submit of {submitted}: {model}; {data}."


def replaced_files(cells: list[CellRecord | LogRecord]) -> Iterator[str]:
    """A warning for each local file of a model that is no longer what was certified.

    It changes no verdict: a run may rightly outlive its files, as a baseline does.
    """
    certified: dict[str, str | None] = {}
    for cell in cells:
        if isinstance(cell, CellRecord):
            certified |= {cell.weights_file: cell.weights_sha256} if cell.weights_file else {}
            certified |= {file.location: file.sha256 for file in cell.files}
    for location, sha256 in certified.items():
        with suppress(InputError, OSError):  # absent here, as on another machine
            if not locations.is_uri(location) and named_files.hashed(location).sha256 != sha256:
                yield (
                    f"WARNING: {location} has changed since that submit, so this verdict is about "
                    "its former content: submit again to sign off the present one."
                )
