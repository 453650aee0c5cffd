"""`raycert submit` on a private Ray whose actors sample on a real GPU."""

import signal

import numpy as np
import psutil
import pytest
from scipy import stats

import raycert
from tests.cluster import rig
from tests.projects import LINEAR, Project, counts

pytestmark = pytest.mark.gpu

SIGMA, DRAWS = 0.5, 20_000
EDGE = 50  # a draw whose second coordinate is beyond this is poison

# The logits are 0 and the first coordinate, with no rounding, so every engine gives the same votes.
WATCHED = f"""
import os, pathlib, time

class Watched(torch.nn.Module):
    def __init__(self, folder):
        super().__init__()
        self.layer, self.folder = build([1.0, 0, 0, 0]), pathlib.Path(folder)

    def forward(self, x):
        if x.is_cuda:
            (self.folder / f"{{os.getpid()}}.worker").touch()
        if (self.folder / "hold").exists():
            time.sleep(0.02)
        # Poison reads out of bounds, which spoils the GPU for its whole process.
        index = (x[:, 1] > {EDGE}).long() * 1000
        return self.layer(x) * torch.ones(1, 1, device=x.device)[index]
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, 40, model=LINEAR + WATCHED).change(
        models={"linear": {"build": "model.py:Watched", "args": {"folder": str(tmp_path)}}},
        noise=[{"measure": "gaussian", "sigma": SIGMA}],
        sampling={"n": DRAWS},
        resources={"gpus_per_worker": 1, "workers": 1, "batch_size": 256},
    )


@pytest.fixture
def start(project):
    started = []

    def submit(**resources):
        started.append(project.change(output="run", resources=resources).start())
        return started[-1]

    yield submit
    for driver in started:
        driver.terminate()
        driver.wait()


def workers_of(driver, project):
    """The driver's living actors that have had a batch on the GPU."""
    assert driver.poll() is None, driver.communicate()
    family = psutil.Process(driver.pid).children(recursive=True)
    return [process for process in family if (project.folder / f"{process.pid}.worker").exists()]


def ends_with(driver, code):
    _, log = driver.communicate(timeout=rig.STUCK_SECONDS)
    assert driver.returncode == code, log
    return log


@pytest.mark.parametrize(("share", "workers"), [(1, 1), (0.25, 4)])
def test_actors_on_a_gpu_give_the_votes_of_an_inline_run(project, start, share, workers):
    expected = counts(project.submit(output="inline"))
    (project.folder / "hold").touch()
    driver = start(gpus_per_worker=share, workers=workers)
    rig.until(lambda: len(workers_of(driver, project)) == workers, "every actor to sample")
    (project.folder / "hold").unlink()
    ends_with(driver, 0)

    run = raycert.open_run(project.output)
    assert counts(run) == expected
    assert "cpu" not in run.votes["device"].to_pylist()
    estimates = [row for row in expected if row["n"] == DRAWS]
    assert len(estimates) == len(project.x)
    for row in estimates:
        votes = dict(zip(row["classes"], row["counts"], strict=True))
        truth = stats.norm.cdf(project.x[row["example"], 0] / SIGMA)
        assert stats.binomtest(votes.get(1, 0), DRAWS, truth).pvalue > 1e-6


def test_a_killed_actor_hands_its_gpu_on_and_changes_no_vote(project, start):
    expected = counts(project.submit(output="inline"))
    (project.folder / "hold").touch()
    driver = start()
    project.wait_for_votes(driver)
    [worker] = workers_of(driver, project)
    worker.send_signal(signal.SIGKILL)
    (project.folder / "hold").unlink()

    assert "the worker died" in ends_with(driver, 0)
    assert counts(raycert.open_run(project.output)) == expected


def test_an_input_that_spoils_the_gpu_fails_alone(project, start):
    x = np.array(project.x[:4])
    x[2, 1] = EDGE - 4 * SIGMA  # 16 of its draws are expected there: too few for the preflight
    project.change(sampling={"n": 500_000}).save_data(x, project.y[:4])
    ends_with(start(), 1)

    run = raycert.open_run(project.output)
    [failure] = run.failures.to_pylist()
    assert failure["example"] == 2
    assert "device-side assert" in failure["reason"]
    assert set(run.votes["example"].to_pylist()) == {0, 1, 3}
