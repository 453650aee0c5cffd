from dataclasses import replace

import pytest

from raycert.sampling.models import load_classifier
from raycert.sweep.expand import cells
from raycert.sweep.sweep import Sweep


@pytest.fixture
def cell_of(tmp_path):
    def cell(shape=(3, 32, 32), bounds=(0, 1), features=None, names=None, **model):
        sweep = Sweep(
            output=tmp_path / "run",
            dataset={"path": tmp_path / "unused.npz", "bounds": bounds},
            models={"model": model},
            noise={"measure": "gaussian", "sigma": 0.25},
        )
        return replace(cells(sweep, shape)[0], feature_names=features, class_names=names)

    return cell


@pytest.fixture
def load(cell_of):
    return lambda *args, **model: load_classifier(cell_of(*args, **model))


@pytest.fixture
def builder(tmp_path):
    """Writes a builder that returns the given expression, and gives its `build` value."""

    def write(returned, above=""):
        path = tmp_path / f"net{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(
            f"import torch\nfrom torch import nn\n{above}\ndef build(**args): return {returned}\n"
        )
        return f"{path}:build"

    return write
