"""The checks that the driver makes once before sampling, so that no worker has to."""

import math
from typing import NamedTuple

import numpy as np

from raycert.data.examples import NO_LABEL, Examples, Indices, Labels
from raycert.data.shards import TOLERATED_SHARE, refuse_overlapping
from raycert.data.skew import describe_skew
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

_TOLERATED_COPIES = 2
_MIN_IMAGE_VALUES = 64  # smaller grids, such as game boards, repeat by nature
_MAX_IMAGES_TRIED = 32


class Survey(NamedTuple):
    labels: Labels  # of the planned examples, as are the digests
    digests: list[str]
    files: int  # that the whole dataset is read from, or 0 for a builder
    size: int  # of the whole dataset
    skew: str | None  # a warning that the subset is no sample of the whole dataset
    copies: str | None  # a warning that many planned images are exact copies
    gaps: str | None  # a warning that a shard may be missing
    is_8_bit: bool  # as for `Examples`


def survey(spec: Dataset, examples: Examples, indices: Indices) -> Survey:
    """Describe the planned examples at `indices`. InputError if files are damaged or repeated."""
    examples.storage.check()
    labels, digests = examples.survey(indices)
    refuse_overlapping(examples.storage.shards, indices, digests)
    return Survey(
        labels,
        digests,
        files=examples.storage.files,
        size=examples.size,
        skew=describe_skew(spec, examples, indices, labels),
        copies=_describe_copies(examples, indices, labels, digests),
        gaps=examples.storage.gaps,
        is_8_bit=examples.is_8_bit,
    )


def _describe_copies(
    examples: Examples, indices: Indices, labels: Labels, digests: list[str]
) -> str | None:
    """How many of the planned images repeat another, if they are more than a few."""
    has_images = len(examples.shape) == 3 and math.prod(examples.shape) >= _MIN_IMAGE_VALUES
    if not has_images or len(set(digests)) == len(digests):
        return None
    rows_of: dict[str, list[int]] = {}
    for row in np.flatnonzero(labels != NO_LABEL).tolist():
        rows_of.setdefault(digests[row], []).append(row)
    groups = sorted((rows for rows in rows_of.values() if len(rows) > 1), key=len, reverse=True)
    # Empty files share a digest but are no images. Decoding is slow, so only some are tried.
    tried, untried = groups[:_MAX_IMAGES_TRIED], groups[_MAX_IMAGES_TRIED:]
    groups = [rows for rows in tried if _is_readable(examples, indices[rows[0]])] + untried
    copies = sum(len(rows) - 1 for rows in groups)
    if copies <= max(_TOLERATED_COPIES, TOLERATED_SHARE * len(indices)):
        return None
    original, copy = indices[groups[0][:2]]
    return (
        f"{copies:,} of the {len(indices):,} images are exact copies of others (example {copy} "
        f"repeats example {original}), which overstates the confidence: remove the copies"
    )


def _is_readable(examples: Examples, index: int) -> bool:
    try:
        examples.read(index)
    except InputError:
        return False
    return True
