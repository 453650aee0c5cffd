"""The driver's one look at a dataset, with the checks that are too costly for every worker."""

from typing import NamedTuple

from raycert.data.copies import describe_copies
from raycert.data.examples import Examples, Indices, Labels
from raycert.data.shards import refuse_overlapping
from raycert.data.skew import describe_skew
from raycert.sweep.dataset import Dataset


class Survey(NamedTuple):
    labels: Labels  # of the planned examples, as are the digests
    digests: list[str]
    files: int  # that the whole dataset is read from, or 0 for a builder
    size: int  # of the whole dataset
    skew: str | None  # a warning that the subset is no sample of the whole dataset
    copies: str | None  # a warning that many planned images are exact copies


def survey(spec: Dataset, examples: Examples, indices: Indices) -> Survey:
    """Describe the planned examples at `indices`. InputError if files are damaged or repeated."""
    source = examples.source
    source.check()
    labels, digests = examples.survey(indices)
    refuse_overlapping(source.shards, indices, digests)
    return Survey(
        labels,
        digests,
        source.files,
        examples.size,
        skew=describe_skew(spec, examples, indices, labels),
        copies=describe_copies(examples, indices, labels, digests),
    )
