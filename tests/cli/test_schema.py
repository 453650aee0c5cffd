"""An independent validator, given `raycert schema`, agrees with raycert about sweeps."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from raycert import Sweep
from raycert.errors import InputError
from tests.runs import raycert
from tests.support import ROOT

BASE = {
    "output": "run",
    "dataset": {"path": "data.npz"},
    "models": {"net": {"build": "lenet"}},
    "noise": {"measure": "gaussian", "sigma": 1},
}


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(raycert("schema").stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def with_keys(section, keys):
    if section == "net":
        return BASE | {"models": {"net": BASE["models"]["net"] | keys}}
    return BASE | {section: BASE.get(section, {}) | keys}


def test_every_sweep_in_the_project_is_valid(validator):
    texts = [file.read_text() for file in ROOT.glob("jobs/*.yaml")]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    sweeps = [text for text in texts if "\nmodels:" in text and "\ndataset:" in text]
    assert len(sweeps) > 5
    for text in sweeps:
        validator.validate(YAML(typ="safe").load(text))


@pytest.mark.parametrize(
    ("section", "keys"),
    [
        ("noise", {"sigma": ["2/255", 0.5]}),
        ("sampling", {"n": "1e5", "n0": "1_000"}),
        ("certify", {"certificates": "tv", "radii": {"l1": 1, "l2": {"to": 1, "step": "1/4"}}}),
        ("dataset", {"x": ["age", 3], "y": 0, "fixed": "age", "units": {"age": "1e3"}}),
        ("dataset", {"fixed": [2], "units": ["1e3", 2]}),
        ("dataset", {"units": "std"}),
        ("net", {"normalize": "cifar10", "files": "a.npy", "classes": [1, 2]}),
        ("net", {"normalize": {"mean": 0.5}, "weights": "a.pt", "ignore_keys": "loss.*"}),
    ],
)
def test_it_takes_each_form_that_raycert_takes(validator, section, keys):
    Sweep(**with_keys(section, keys))
    validator.validate(with_keys(section, keys))


@pytest.mark.parametrize(
    ("section", "keys"),
    [
        ("noise", {"measure": "gausian"}),
        ("noise", {"sigma": 0}),
        ("noise", {"sigma": []}),
        ("sampling", {"n": "many"}),
        ("sampling", {"n": 10**10}),
        ("sampling", {"draws": 1}),
        ("certify", {"alpha": 0.5}),
        ("certify", {"radii": {"l2": {"to": 1}}}),
        ("net", {"normalize": "cifar"}),
    ],
)
def test_it_refuses_what_raycert_refuses(validator, section, keys):
    with pytest.raises(InputError):
        Sweep(**with_keys(section, keys))
    assert not validator.is_valid(with_keys(section, keys))
