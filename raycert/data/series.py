"""Whether the names of a folder's shards show that one is missing."""

import itertools
import re
from collections.abc import Iterable

from raycert.errors import InputError
from raycert.sweep.dataset import SPLIT_WORDS

# test-00001-of-00002, part_1_of_2, 1of2
_WITH_TOTAL = re.compile(r"(?P<stem>.*?)(?P<number>\d+)[-_. ]?of[-_. ]?(?P<total>\d+)", re.I)
# 0003, part.3, test-3, data_3. After another word, a number may well be a class, a site or a month.
_SERIES_WORDS = "|".join(["part", "shard", "chunk", "data", *SPLIT_WORDS])
_WITHOUT_TOTAL = re.compile(
    rf"(?P<stem>(.*/)?|(.*[^a-z])?({_SERIES_WORDS})[-_. ]?)(?P<number>\d+)\.(parquet|pq)", re.I
)


def refuse_incomplete(folder: str, shards: Iterable[str]) -> None:
    with_total: dict[tuple[str, int], set[int]] = {}
    without_total: dict[str, set[int]] = {}
    for name in shards:
        if match := _WITH_TOTAL.match(name.rpartition("/")[2]):
            series = match["stem"], int(match["total"])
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


def _first_missing(numbers: set[int], first: int) -> int:
    return next(number for number in itertools.count(first) if number not in numbers)


def _incomplete(folder: str, found: str) -> InputError:
    return InputError(
        f"{folder} has {found}, so part of the dataset is missing: fetch the rest or, to certify "
        "one shard alone, give its file as 'path'"
    )
