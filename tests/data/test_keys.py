"""The `dataset` section's own checks."""

import pytest
from pydantic import ValidationError

from raycert.sweep.dataset import Dataset


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "exactly one of"),
        ({"path": "a", "build": "a.py:make"}, "exactly one of"),
        ({"name": "mnist"}, "add 'root'"),
        ({"name": "mnist", "root": ".", "split": "validation"}, "no validation split"),
        ({"name": "mnist", "root": ".", "layout": "hwc"}, "'layout' has no meaning with 'name'"),
        ({"path": "a", "root": "."}, "'root' has no meaning with 'path'"),
        ({"path": "a", "args": {"n": 1}}, "'args' has no meaning with 'path'"),
        ({"build": "a.py:make", "split": "train"}, "'split' has no meaning with 'build'"),
        ({"build": "cifar10"}, "use 'name'"),
        ({"build": "torchvision:CIFAR10"}, "use 'name'"),
        ({"path": "a", "bounds": [1, 0]}, "lowest value and then the highest"),
        ({"path": "a", "resize": 224, "crop": 256}, "no larger than 'resize'"),
        ({"path": "a", "resize": 100_000}, "8192"),
        ({"path": "a", "channels": 4}, "1 for greyscale or 3 for RGB"),
        ({"path": "a", "start": 5, "stop": 5}, "larger than 'start'"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Dataset(**keys)


@pytest.mark.parametrize("keys", [{"name": "SVHN", "root": "."}, {"path": "a"}, {"build": "a:b"}])
def test_a_section_written_out_in_full_reads_back(keys):
    section = Dataset(**keys)
    assert Dataset(**section.model_dump(mode="json")) == section
