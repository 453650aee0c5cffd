"""Two versions of a model, set against each other example by example."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from raycert.analysis.changes import changes
from raycert.analysis.compare import Pair
from raycert.analysis.curves import Curve
from raycert.analysis.versions import Version, partners, why_not_comparable
from raycert.schemes import Ints
from raycert.sweep.certify import BEST

_PAIRED = "difference", "ci_low", "ci_high", "p_value"


def difference_of(
    old: Sequence[Version], new: Sequence[Version], chosen: Collection[str]
) -> dict[str, Any]:
    """What `raycert diff --json` prints, for the new cells with `chosen` ids. Its keys are public.

    Both sides answer at the new cells' radii, by their certificates.
    """
    matched = partners([each.cell for each in new], [each.cell for each in old], chosen)
    is_narrowed = len(chosen) < len(new)
    new = [version for version in new if version.cell.cell_id in chosen]
    by_id = {version.cell.cell_id: version for version in old}
    return {
        "cells": [
            _of_cell(by_id[matched[version.cell.cell_id].cell_id], version)
            for version in new
            if version.cell.cell_id in matched
        ],
        "only_old": [_names(v) for v in old if not is_narrowed and v.cell not in matched.values()],
        "only_new": [_names(v) for v in new if v.cell.cell_id not in matched],
    }


def _of_cell(old: Version, new: Version) -> dict[str, Any]:
    reason = why_not_comparable(old.found, new.found)
    return {
        "old": _names(old),
        "new": _names(new),
        "changes": [change._asdict() for change in changes(old, new)],
        "unpaired": reason,
        "differences": [] if reason else list(_differences(old, new)),
    }


def _names(version: Version) -> dict[str, Any]:
    cell = version.cell
    return {"run": version.run.store.location, "cell_id": cell.cell_id, "title": cell.title}


def _differences(old: Version, new: Version) -> Iterator[dict[str, Any]]:
    for curve in new.found.curves():
        grid = new.found.certify.radii[curve.norm]
        # Noise with one certificate has its own name for it, which other noise does not know.
        name = BEST if new.found.scheme.is_certain else curve.certificate
        asked = {"certificates": (name,), "radii": {curve.norm: grid}}
        theirs = old.asked(old.found.certify.model_copy(update=asked)).found
        (baseline,) = theirs.judged_like(new.found).curves()
        # Quick examples finish first, so those of an unfinished run are no sample.
        is_whole = not curve.missing and not baseline.missing
        paired = [d._asdict() for d in Pair(curve, baseline).differences(grid)] if is_whole else []
        in_both = np.intersect1d(curve.examples, baseline.examples)
        entries = zip(baseline.entries(grid), curve.entries(grid), strict=True)
        for at, (before, after) in enumerate(entries):
            was, now = (_certified(c, after.radius, in_both) for c in (baseline, curve))
            yield {
                "certificate": curve.certificate,
                "norm": curve.norm,
                "radius": after.radius,
                "examples": curve.cell.examples,
                "examples_done": len(in_both),
                "old_certified": before.certified,
                "new_certified": after.certified,
                **{key: paired[at][key] if paired else None for key in _PAIRED},
                "lower_bound": before.lower_bound or after.lower_bound,
                "gained": sorted(now - was),
                "lost": sorted(was - now),
            }


def _certified(curve: Curve, radius: float, among: Ints) -> set[int]:
    return set(np.intersect1d(curve.examples[curve.holds(radius)], among).tolist())
