"""Checks that a folder of shards holds the whole dataset, and each part of it once."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from raycert.data.examples import Indices, Shard
from raycert.errors import InputError
from raycert.sweep.dataset import SPLIT_WORDS

# test-00001-of-00002, part_1_of_2, 1of2
_WITH_TOTAL = re.compile(r"(?P<stem>.*?)(?P<number>\d+)[-_. ]?of[-_. ]?(?P<total>\d+)", re.I)
# 0003, part.3, test-3, data_3. After other words, a number may mean a class, a site or a month.
_SERIES_WORDS = "|".join(["part", "shard", "chunk", "data", *SPLIT_WORDS])
_WITHOUT_TOTAL = re.compile(
    rf"(?P<stem>(.*/)?|(.*[^a-z])?({_SERIES_WORDS})[-_. ]?)(?P<number>\d+)\.(parquet|pq)", re.I
)
# Names in which a gap may be innocent: Spark, for one, writes no file for an empty partition.
_LOOSELY_NUMBERED = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<stem>(.*[^a-z])?(part|shard|chunk)[-_. ]?)(?P<number>\d+)\W",  # part-00003-ID-c000
        rf"(?P<stem>(.*/)?|(.*[^a-z])?({_SERIES_WORDS})[-_. ]?)(?P<number>\d+)\.",  # 3.zstd
        r"(?P<stem>(.*/)?[0-9a-f]{32}-)(?P<number>\d+)\.",  # ID-3, from pyarrow
        r"(?P<stem>(.*?[-_./])??)(?P<number>00\d\d+)[-_.]",  # digits_0003, 000003_0
    )
]
_SPARK_NAME = re.compile(r"(.*/)?part-\d{5}\W")  # Spark always counts from 0
_LEAST_YEAR_OR_OFFSET = 100

_FIRST_ROWS = 16  # of every shard are compared
_CONFIRMING_ROWS = 1000  # are compared if those agree, which discrete values can do by chance
TOLERATED_SHARE = 0.01  # of examples may be copies: public test sets repeat a few
_TIMES_CHANCE = 10  # an overlap is this many times what chance would give


def refuse_incomplete(folder: str, shards: Iterable[str]) -> None:
    """Refuse shards whose numbered names show that one is missing."""
    with_total: dict[tuple[str, int], set[int]] = {}
    without_total: dict[str, set[int]] = {}
    for name in shards:
        parent, slash, file = name.rpartition("/")
        if match := _WITH_TOTAL.match(file):
            series = parent + slash + match["stem"], int(match["total"])
            with_total.setdefault(series, set()).add(int(match["number"]))
        elif match := _WITHOUT_TOTAL.fullmatch(name):
            without_total.setdefault(match["stem"], set()).add(int(match["number"]))

    for (stem, total), numbers in with_total.items():
        first = 1 if total in numbers and 0 not in numbers else 0
        missing = _first_missing(numbers, first)
        if missing < first + total:
            raise _incomplete(folder, f"only {len(numbers)} of the {total} shards '{stem}*'")
    for stem, numbers in without_total.items():
        # Years and row offsets leave most numbers out, and are no count of shards.
        is_count = len(numbers) > 1 and max(numbers) <= 2 * len(numbers)
        missing = _first_missing(numbers, 1)
        if is_count and missing < max(numbers):
            raise _incomplete(folder, f"shard {max(numbers)} of '{stem}*' but no shard {missing}")


def describe_gaps(folder: str, shards: Iterable[str]) -> str | None:
    """A warning for shards that `refuse_incomplete` accepts, if their names suggest a loss."""
    series: dict[tuple[str, int], set[int]] = {}
    for name in shards:
        if _WITH_TOTAL.match(name.rpartition("/")[2]):
            continue  # its series is known to be whole
        matches = (pattern.match(name) for pattern in _LOOSELY_NUMBERED)
        if match := next(filter(None, matches), None):
            first = 0 if _SPARK_NAME.match(name) else 1
            series.setdefault((match["stem"], first), set()).add(int(match["number"]))

    for (stem, first), numbers in series.items():
        is_count = min(numbers - {0}, default=0) < _LEAST_YEAR_OR_OFFSET
        is_series = len(numbers) > 1 or first == 0
        missing = _first_missing(numbers, first)
        if is_count and is_series and missing < max(numbers):
            return (
                f"{folder} has shard {max(numbers)} of '{stem}*' but no shard {missing}, so part "
                "of the dataset may be missing: fetch the rest or, if it is whole, number the "
                "files without gaps"
            )
    return None


def _first_missing(numbers: set[int], first: int) -> int:
    return next(number for number in itertools.count(first) if number not in numbers)


def _incomplete(folder: str, found: str) -> InputError:
    return InputError(
        f"{folder} has {found}, so part of the dataset is missing: fetch the rest or, to certify "
        "one shard alone, give its file as 'path'"
    )


def refuse_copied(shards: Sequence[Shard], row_hashes: Callable[[range], list[bytes]]) -> None:
    """Refuse two shards that begin alike: a second download, or a part of a merged file."""
    if len(shards) < 2:
        return
    latest_with: dict[tuple[bytes, ...], Shard] = {}
    for shard in shards:
        first_rows = tuple(row_hashes(shard.rows[:_FIRST_ROWS]))
        if earlier := latest_with.get(first_rows):
            count = min(len(shard.rows), len(earlier.rows), _CONFIRMING_ROWS)
            rows = row_hashes(shard.rows[:count])
            # Sorted discrete data can fill several shards with one and the same row.
            is_varied = len(set(rows)) > 1
            if is_varied and rows == row_hashes(earlier.rows[:count]):
                raise _same_rows(earlier, shard)
        latest_with[first_rows] = shard


def refuse_overlapping(shards: Sequence[Shard], indices: Indices, digests: list[str]) -> None:
    """Refuse two shards that share many planned examples, in whatever order.

    Discrete vectors repeat by nature, but then as often within a shard as between two.
    """
    if len(shards) < 2:
        return
    contents = np.fromiter((int(digest, 16) for digest in digests), np.uint64, len(digests))
    in_order = np.sort(contents)
    if np.diff(in_order).all():  # no digest is repeated
        return
    from scipy import sparse

    owners = np.searchsorted([shard.rows.stop for shard in shards], indices, side="right")
    places = owners, np.searchsorted(in_order, contents)
    occurrences = sparse.csr_array((np.ones(len(indices)), places))  # of each digest in each shard
    sizes = np.bincount(owners)
    equal_pairs_within = (occurrences.data * (occurrences.data - 1)).sum() / 2
    pairs_within = (sizes * (sizes - 1)).sum() / 2
    natural_rate = (equal_pairs_within + 1) / (pairs_within + 1)

    holds = occurrences.sign()
    shared = sparse.triu(holds @ holds.T, k=1).tocoo()  # digests common to each two shards
    first, second = shared.row, shared.col
    by_chance = natural_rate * sizes[first] * sizes[second]
    tolerated = TOLERATED_SHARE * np.minimum(sizes[first], sizes[second])
    is_overlap = shared.data > _TIMES_CHANCE * (by_chance + 1) + tolerated
    if is_overlap.any():
        at = is_overlap.argmax()
        raise _same_rows(shards[first[at]], shards[second[at]])


def _same_rows(first: Shard, second: Shard) -> InputError:
    return InputError(
        f"{first.location} and {second.location} hold the same rows, which would count twice: "
        "move one of them out of the folder"
    )
