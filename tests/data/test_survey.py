"""What the driver learns about a dataset before it samples."""

import numpy as np

from raycert.data import open_dataset, survey
from raycert.sweep.dataset import Dataset


def surveyed(**keys):
    spec = Dataset(**keys)
    examples = open_dataset(spec)
    return survey(spec, examples, spec.subset(examples.size))


def saved(folder, labels, x=None):
    x = np.random.default_rng(0).random((len(labels), 4)) if x is None else x
    np.savez(folder / "data.npz", x=x, y=labels)
    return str(folder / "data.npz")


def test_a_survey_describes_the_subset_and_the_whole(tmp_path):
    found = surveyed(path=saved(tmp_path, [0, 1, 2] * 10), every=7)
    assert found.labels.tolist() == [0, 1, 2, 0, 1]
    assert len(set(found.digests)) == 5
    assert (found.files, found.size, found.skew, found.copies) == (1, 30, None, None)


def test_the_head_of_sorted_data_is_no_sample(tmp_path):
    assert surveyed(path=saved(tmp_path, np.repeat([0, 1, 2], 130)), stop=140).skew == (
        "the examples kept by 'stop' are no sample of the dataset, as class 0 is 92.9% of 140 "
        "examples kept but 0% of 250 left out: remove 'stop', and choose examples at random "
        "with 'sample'"
    )
