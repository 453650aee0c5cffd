"""The checks that the driver makes once before sampling, so that no worker has to."""

from typing import NamedTuple

import numpy as np

from raycert.data.class_names import class_names
from raycert.data.examples import NO_LABEL, Examples, Indices, Labels
from raycert.data.shards import TOLERATED_SHARE, refuse_overlapping
from raycert.data.skew import describe_skew
from raycert.data.table_copies import repeat_beyond_chance
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

_TOLERATED_COPIES = 2
_MIN_IMAGE_VALUES = 64  # smaller grids, such as game boards, repeat by nature
_MIN_DISTINCT_VALUES = 32  # as do vectors with fewer, which are short or discrete
_MAX_GROUPS_TRIED = 32


class Survey(NamedTuple):
    labels: Labels  # of the planned examples, as are the digests
    digests: list[str]
    files: int  # that the whole dataset is read from, or 0 for a builder
    size: int  # of the whole dataset
    skew: str | None  # a warning that the subset is no sample of the whole dataset
    copies: str | None  # a warning that many planned examples are exact copies
    gaps: str | None  # a warning that a shard may be missing, or that files are left out
    transparency: str | None  # as for `Examples`
    class_names: dict[int, str]
    is_8_bit: bool  # as for `Examples`
    remarks: tuple[str, ...] = ()  # as for `Storage`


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
        transparency=examples.transparency,
        class_names=class_names(spec, examples),
        is_8_bit=examples.is_8_bit,
        remarks=tuple(examples.storage.remarks()),
    )


def _describe_copies(
    examples: Examples, indices: Indices, labels: Labels, digests: list[str]
) -> str | None:
    """How many of the planned examples repeat another unnaturally, if they are more than a few."""
    if len(set(digests)) == len(digests):
        return None
    equal: dict[str, list[int]] = {}
    for row in np.flatnonzero(labels != NO_LABEL).tolist():
        equal.setdefault(digests[row], []).append(int(indices[row]))
    groups = sorted((group for group in equal.values() if len(group) > 1), key=len, reverse=True)
    is_table = bool(examples.storage.feature_names)
    if not (is_table and repeat_beyond_chance(examples.inputs(indices))):
        groups = _unnatural_groups(examples, groups)
    copies = sum(len(group) - 1 for group in groups)
    if copies <= max(_TOLERATED_COPIES, TOLERATED_SHARE * len(indices)):
        return None
    original, copy = groups[0][:2]
    noun = "rows" if is_table else "images" if len(examples.shape) == 3 else "vectors"
    condition = " unless they are different cases" if is_table else ""
    return (
        f"{copies:,} of the {len(indices):,} {noun} are exact copies of others (example {copy} "
        f"repeats example {original}), which overstates the confidence{condition}: remove the "
        "copies"
    )


def _unnatural_groups(examples: Examples, groups: list[list[int]]) -> list[list[int]]:
    """Reading is slow, so only the first groups are tried, and a sample speaks for the rest."""
    first, rest = groups[:_MAX_GROUPS_TRIED], groups[_MAX_GROUPS_TRIED:]
    found = [group for group in first if _is_unique_by_nature(examples, group[0])]
    sample = rest[:: len(rest) // _MAX_GROUPS_TRIED + 1]
    unnatural = sum(_is_unique_by_nature(examples, group[0]) for group in sample)
    return found + rest if 2 * unnatural >= len(sample) else found


def _is_unique_by_nature(examples: Examples, index: int) -> bool:
    """Whether the example holds too much detail for another to equal it by chance."""
    try:
        x = examples.read(index).x
    except InputError:  # empty files share a digest, but are no copies
        return False
    is_image = x.ndim == 3 and x.size >= _MIN_IMAGE_VALUES
    return is_image or len(np.unique(x)) >= _MIN_DISTINCT_VALUES
