"""A rewrite that ends its worker, on a real Ray."""

import pytest

import raycert as api
from tests.cluster import rig

pytestmark = [pytest.mark.xdist_group("ray"), pytest.mark.long]

ENDS_WHEN_TRACED = """
import os, torch
from layers import Net

class Fragile(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head = torch.nn.Linear(Net().in_features, 3)

    def forward(self, x):
        if isinstance(x, torch.fx.Proxy):
            os._exit(1)
        return self.head(x)

def build():
    if "RAY_RAYLET_PID" in os.environ:  # a worker, for which any job is then worth tuning
        from raycert.sampling.tuning import Tuner
        Tuner._repays = lambda *_: True
    return Fragile()
"""


def test_workers_on_every_node_leave_it_out(cluster, raycert, project):
    cluster.keep(1, 1)
    (project / "model.py").write_text(ENDS_WHEN_TRACED)
    sweep = rig.write_sweep(
        project / "sweep.yaml",
        "run",
        models={"fragile": {"build": "model.py:build"}},
        noise={"measure": "gaussian", "sigma": 0.1},
    )
    expected = rig.undisturbed(sweep)

    driver = raycert("submit", sweep, "--address", "auto")
    driver.ends_with(0)
    assert driver.log.count("the worker died") == 1
    assert "while it tried the speed-up 'folded, in compiled kernels'" in driver.log
    assert rig.votes_of(api.open_run(project / "run")) == expected
