import pytest

from raycert.sweep import expand
from raycert.sweep.reader import read_sweep
from tests.support import ROOT

JOBS = ROOT / "jobs"
SWEEPS = sorted(file for file in JOBS.rglob("*.yaml") if "apiVersion:" not in file.read_text())


def read(file):
    """Data and checkpoints are not in the repository. Code must be."""
    return read_sweep(file, may_be_absent=lambda key, _: key != "build")


@pytest.mark.parametrize("file", SWEEPS, ids=lambda file: str(file.relative_to(JOBS)))
def test_every_sweep_is_valid(file):
    sweep = read(file)
    assert list(expand.variants(sweep, 3072))
    assert [read(other).output for other in SWEEPS].count(sweep.output) == 1


@pytest.mark.parametrize(("name", "d"), [("figure3-fashion", 784), ("figure3-cifar10-full", 3072)])
def test_each_cell_of_figure_3_has_its_own_model(name, d):
    variants = expand.variants(read(JOBS / "paper" / f"{name}.yaml"), d)
    assert len({variant.model.weights for variant in variants}) == 15
