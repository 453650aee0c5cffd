"""The paper's script, from the data to the figures, on sweeps that are cut down to seconds."""

import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from ruamel.yaml import YAML

from jobs.paper import __main__ as script
from raycert.data import open_dataset
from raycert.demo import FILES
from raycert.sweep.reader import read_sweep

pytestmark = pytest.mark.slow

PLANE = """
import torch

def build():
    layer = torch.nn.Linear(784, 2)
    return torch.nn.Sequential(torch.nn.Flatten(), layer)
"""


@pytest.fixture
def small(tmp_path, monkeypatch):
    """The sweeps keep their noise and questions, and get two classes of the demo's images."""
    images = np.load(FILES / "fashion-mnist.npz")
    keep = np.isin(images["y"], [1, 9])  # trousers and boots, which a plane separates
    np.savez(tmp_path / "images.npz", x=images["x"][keep], y=images["y"][keep] // 9)
    (tmp_path / "model.py").write_text(PLANE)
    for file in script.HERE.glob("*.yaml"):
        sweep = YAML().load(file)
        sweep["dataset"] = {"path": "images.npz", "stop": 6}
        sweep["train"] = {"dataset": {"path": "images.npz", "start": 6}, "epochs": 3}
        sweep["sampling"] = {"n0": 10, "n": 100}
        for model in sweep["models"].values():
            model.update(build="model.py:build", normalize="mnist")
        YAML().dump(sweep, tmp_path / file.name)
    monkeypatch.setattr(script, "HERE", tmp_path)
    monkeypatch.setattr(script, "DEBIAN_FASHION_MNIST", tmp_path / "absent")
    monkeypatch.delenv("RAYCERT_TEST_DATA", raising=False)
    return tmp_path


@pytest.mark.parametrize("flags", [[], ["--full"]])
@pytest.mark.long
def test_it_trains_certifies_and_draws(small, flags):
    arguments = ["--inline", "--output", str(small / "out"), *flags]
    result = CliRunner().invoke(script.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    assert ("Leaving out figure3-resnet20.yaml" in result.stderr) == (not flags)
    # At r = sigma the ball's cut-off is sqrt(d) times earlier, and at equal deviation no earlier.
    row = next(line for line in result.stdout.splitlines() if "| 0.25 |" in line)
    ball, _, ball_at_equal_deviation, _ = re.findall(r"\(([\d.]+)x\)", row)
    assert (ball, ball_at_equal_deviation) == ("28.0", "1.0")
    assert "for pA under 0.9204" in result.stdout
    for name in ("paper-figure2.png", "paper-figure3.png"):
        with Image.open(small / "out" / name) as figure:
            assert len(figure.getcolors()) > 20


def test_third_party_files_go_where_the_sweeps_look(tmp_path, monkeypatch, shared_data):
    for file in script.HERE.glob("*.yaml"):
        shutil.copy(file, tmp_path)
    monkeypatch.setattr(script, "HERE", tmp_path)
    assert script._prepare(shared_data)
    for name in ("figure3-resnet20", "figure2-mnist"):
        sweep = read_sweep(tmp_path / f"{name}.yaml")
        assert open_dataset(sweep.dataset).size in (1000, 10_000)
