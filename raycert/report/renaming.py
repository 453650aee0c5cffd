"""`--rename`: other names for models, datasets and runs, in a report alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from raycert.analysis.source import Source
from raycert.errors import InputError
from raycert.report.wording import some
from raycert.store.manifest import Record


def new_names_of(typed: Iterable[str], cells: Sequence[tuple[str, Record]]) -> dict[str, str]:
    """From `OLD=NEW`. Either side may hold a `=`, so OLD is the longest known name that fits.

    Each of the `cells` comes with its run's name.
    """
    every = (name for run, cell in cells for name in (cell.model, cell.dataset, run) if name)
    known = list(dict.fromkeys(every))
    longest_first = sorted(known, key=len, reverse=True)
    names: dict[str, str] = {}
    for text in typed:
        fitting = (name for name in longest_first if text.startswith(f"{name}="))
        old = next(fitting, text.partition("=")[0])
        new = text[len(old) + 1 :]
        if not new.strip():
            raise InputError(f"--rename {text} gives no new name: write it as OLD=NEW")
        if old not in known:
            raise InputError(
                f"--rename {old}: no model, dataset or run has this name. Choose among: "
                + some(known, most=20)
            )
        if names.setdefault(old, new) != new:
            raise InputError(f"--rename gives '{old}' two names: keep one")
    _refuse_merging(names, cells)
    return names


def _refuse_merging(new_names: Mapping[str, str], cells: Sequence[tuple[str, Record]]) -> None:
    """Two models under one name would be averaged, or share an envelope."""
    for kind in ({run for run, _ in cells}, {cell.model for _, cell in cells}):
        olds: dict[str, str] = {}
        for old in sorted(kind):
            new = new_names.get(old, old)
            if olds.setdefault(new, old) != old:
                raise InputError(
                    f"--rename would call both '{olds[new]}' and '{old}' '{new}': give each a name "
                    "of its own"
                )


def renamed(found: Source, new_names: Mapping[str, str]) -> Source:
    olds = {"model": found.cell.model, "dataset": found.cell.dataset}
    changes = {field: new_names[old] for field, old in olds.items() if old and old in new_names}
    return replace(found, cell=found.cell.model_copy(update=changes)) if changes else found
