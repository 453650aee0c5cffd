"""What a verdict rests on, and what keeps a cell from having one whatever its votes say."""

import os
from collections.abc import Iterator
from contextlib import suppress

import pyarrow.compute as pc

from raycert import locations
from raycert.analysis.results import Results
from raycert.analysis.versions import NO_TENSORS, Version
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
        if cell.copies:
            return "Many of the log's examples are copies, and it does not say which."
        return "The log's examples are no sample of their dataset." if cell.skewed else None
    if results.pending:
        return (
            "A later submit did not take the run over, so these votes may be a former model's: "
            "submit again."
        )
    if results.has_unchecked_votes:
        return "The run holds votes that its latest submit did not check: submit again."
    if cell.cell_id in results.failed_cells:  # its earlier votes may be void too
        return "The latest submit failed on this whole cell."
    if cell.early_checks and _has_unknown_label(results, cell):  # which its looks may never reach
        return "The dataset has a label that the model lacks."
    if cell.skew:
        return (
            "The examples are no sample of the dataset, so they say nothing about the rest of it."
        )
    return None


def _has_unknown_label(results: Results, cell: CellRecord) -> bool:
    largest: int = pc.max(results.store.plan(cell.plan)["label"]).as_py()
    return cell.num_classes is not None and largest >= cell.num_classes


def grounds(results: Results, cell: CellRecord | LogRecord) -> str:
    """Names the model, the data and the submit, so that a verdict cannot be taken for another's."""
    if isinstance(cell, LogRecord):
        return f"It rests on the log {cell.file} (sha256 {cell.file_sha256[:_HASH_DIGITS]})."
    data = counted(cell.examples, "example")
    if cell.dataset_size is not None:
        no_files = "memory" if results.manifest.in_memory else "a builder"
        files = counted(cell.dataset_files, "file") if cell.dataset_files else no_files
        data += f" of the {cell.dataset_size:,} in {files}"
    submitted = results.manifest.submitted or "an unknown time"
    return f"It rests on the submit of {submitted}: {_hashes(cell)}; {data}."


def of_baseline(version: Version) -> str:
    place = f"{version.run.store.location}@{version.cell.cell_id}"
    return f"The baseline is {version.cell.title} in {place}: {_hashes(version.cell)}."


def _hashes(cell: CellRecord) -> str:
    hashes = [("weights", cell.weights_sha256), ("code", cell.code_sha256)]
    hashes += [("int8 model", cell.int8_sha256)]
    hashes += [(file.name, file.sha256) for file in cell.files]
    named = [
        f"{name} sha256 {sha256[:_HASH_DIGITS]}"
        for name, sha256 in hashes
        if sha256 and sha256 != NO_TENSORS
    ]
    return ", ".join(named) or "no weights"


def changes_since(results: Results) -> Iterator[str]:
    """Warnings that the files here are no longer those that were certified.

    They change no verdict: a run may rightly outlive its files, as a baseline does.
    """
    manifest, here = results.manifest, results.store.location
    made_at = manifest.sweep.get("output", here)
    if not locations.is_uri(here) and os.path.realpath(made_at) != os.path.realpath(here):
        yield (
            f"WARNING: this run was made as {made_at}, and is about the files that its sweep named "
            "there, not about any beside this copy."
        )
    for location, sha256 in manifest.local_files.items():
        with suppress(InputError, OSError):  # absent here, as on another machine
            if named_files.hashed(location).sha256 != sha256:
                yield (
                    f"WARNING: {location} has changed since that submit, so this is about its "
                    "former content: submit again for the present one."
                )
