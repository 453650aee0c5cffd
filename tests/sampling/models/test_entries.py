"""The checks on an entry of `models`."""

import pytest
from pydantic import ValidationError

from raycert.sweep.model import Model


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"build": "cifar_resnet11"}, "did you mean 'cifar_resnet110'"),
        ({"build": "net.py"}, "name the function"),
        ({"build": "dncnn"}, "is a denoiser"),
        ({"build": "a:b", "denoiser": {"build": "lenet"}}, "is a classifier"),
        ({"build": "lenet", "weights": "w.pt"}, "add 'normalize'"),
        ({"build": "a.pt2", "weights": "w.pt", "normalize": "none"}, "complete as it is"),
        ({"build": "a:b", "allow_pickle": True}, "how to read 'weights'"),
        ({"build": "a:b", "ignore_keys": "loss.*"}, "how to read 'weights'"),
        ({"build": "forest.joblib"}, "add 'allow_pickle: true'"),
        ({"build": "a.onnx", "args": {"a": 1}}, "complete as it is"),
        ({"build": "diffusers:a/b"}, "is a denoiser"),
        ({"build": "a:b", "denoiser": {"build": "transformers:a/b"}}, "is a classifier"),
        ({"build": "transformers:a/b", "weights": "w.pt", "normalize": "none"}, "save_pretrained"),
        ({"build": "transformers:vit-base"}, "OWNER/NAME"),
        ({"build": "a:b", "returns": "logits"}, "did you mean 'logit'"),
        ({"build": "a:b", "logits": True}, "counted from 0"),
        ({"build": "a:b", "classes": [3, 3]}, "at least two"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        Model(**keys)


def test_a_built_in_may_be_typed_as_papers_print_it():
    assert Model(build="WRN-40-2").build == "wrn_40_2"
