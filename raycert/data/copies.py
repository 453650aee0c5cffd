"""Images that are there twice, and would count as independent evidence."""

import math

import numpy as np

from raycert.data.examples import NO_LABEL, Examples, Indices, Labels
from raycert.errors import InputError

_STRAY_SHARE = 0.01  # public test sets repeat a few of their images
_STRAY_COUNT = 2
_MIN_IMAGE_VALUES = 64  # smaller grids, such as game boards, repeat by nature
_MAX_IMAGES_TRIED = 32


def describe_copies(
    examples: Examples, indices: Indices, labels: Labels, digests: list[str]
) -> str | None:
    """How many of the planned images repeat another, if they are more than a stray few."""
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
    if copies <= max(_STRAY_COUNT, _STRAY_SHARE * len(indices)):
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
