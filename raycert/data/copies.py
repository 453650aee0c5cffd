"""Examples that are there twice, and would count as independent evidence."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from raycert.data.examples import NO_LABEL, Examples, Indices, Labels, Shard
from raycert.errors import InputError

_STRAY_SHARE = 0.01  # public test sets repeat a few of their images
_STRAY_COUNT = 2
_MIN_IMAGE_VALUES = 64  # smaller grids, such as game boards, repeat by nature
_MAX_IMAGES_TRIED = 32
_FIRST_ROWS = 16  # fewer rows of discrete values could agree by chance
_TIMES_CHANCE = 10


def describe_copies(
    examples: Examples, indices: Indices, labels: Labels, digests: list[str]
) -> str | None:
    """How many of the planned images repeat another, if they are more than a stray few."""
    if len(examples.shape) != 3 or math.prod(examples.shape) < _MIN_IMAGE_VALUES:
        return None
    rows_of: dict[str, list[int]] = {}
    for row in np.flatnonzero(labels != NO_LABEL).tolist():
        rows_of.setdefault(digests[row], []).append(row)
    groups = sorted((rows for rows in rows_of.values() if len(rows) > 1), key=len, reverse=True)
    # Unreadable files look alike too. Decoding is slow, so only the largest groups are tried.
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


def refuse_copied_shards(
    shards: Sequence[Shard], row_hashes: Callable[[range], list[bytes]]
) -> None:
    """Refuse a shard with which another begins: a second download, or a part of a merged file.

    Only the first rows of each are read, unless those agree.
    """
    by_first_rows: dict[tuple[bytes, ...], list[Shard]] = {}
    for shard in shards:
        if len(shard.rows) < _FIRST_ROWS:
            continue
        first_rows = tuple(row_hashes(shard.rows[:_FIRST_ROWS]))
        if not first_rows:
            continue
        alike = by_first_rows.setdefault(first_rows, [])
        # Sorted discrete data can begin many shards alike, so each meets only the latest.
        if alike:
            count = min(len(shard.rows), len(alike[-1].rows))
            rows = row_hashes(shard.rows[:count])
            if len(set(rows)) > 1 and rows == row_hashes(alike[-1].rows[:count]):
                raise _same_rows(alike[-1], shard)
        alike.append(shard)


def refuse_overlapping_shards(
    shards: Sequence[Shard], indices: Indices, digests: list[str]
) -> None:
    """Refuse two shards that share planned examples, in whatever order.

    Discrete vectors repeat by nature, but then as often within a shard as between two.
    """
    if len(shards) < 2 or len(set(digests)) == len(digests):
        return
    from scipy import sparse

    owners = np.searchsorted([shard.rows.stop for shard in shards], indices, side="right")
    _, contents = np.unique(digests, return_inverse=True)
    occurrences = sparse.csr_array((np.ones(len(indices)), (owners, contents)))
    equal_pairs = (occurrences @ occurrences.T).tocoo()
    sizes = np.bincount(owners)
    equal_within = (equal_pairs.diagonal().sum() - len(indices)) / 2
    pairs_within = (sizes * (sizes - 1)).sum() / 2
    natural_rate = (equal_within + 1) / (pairs_within + 1)

    first, second = equal_pairs.row, equal_pairs.col
    by_chance = natural_rate * sizes[first] * sizes[second]
    stray = _STRAY_SHARE * np.minimum(sizes[first], sizes[second])
    is_overlap = (first < second) & (equal_pairs.data > _TIMES_CHANCE * (by_chance + 1) + stray)
    if is_overlap.any():
        at = is_overlap.argmax()
        raise _same_rows(shards[first[at]], shards[second[at]])


def _same_rows(first: Shard, second: Shard) -> InputError:
    return InputError(
        f"{first.location} and {second.location} hold the same rows, which would count twice: "
        "move one of them out of the folder"
    )
