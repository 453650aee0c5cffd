"""`--address auto` on a real head and real worker nodes that misbehave."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import raycert as api
from tests.cluster import chaos, rig

pytestmark = pytest.mark.xdist_group("ray")

ONE_LEVEL = {"measure": "gaussian", "sigma": 0.1}
AUTO = "--address", "auto"


@pytest.mark.long
def test_troubles_stay_with_their_own_inputs_and_cells(cluster, project, tmp_path, request):
    data = dict(np.load(project / "data.npz"))
    data["x"][2, 0] = 100
    np.savez(project / "data.npz", **data)
    troubles = "poison", "hang", "unloadable"
    shutil.copy(project / "w_0.10.safetensors", project / "unmounted.safetensors")
    models = {name: rig.troubled(name, project) for name in troubles}
    sweep = rig.write_sweep(
        project / "sweep.yaml",
        "run",
        dataset={"path": "data.npz", "bounds": [0, 100], "limit": 6},
        models=models | {"unmounted": rig.model(weights="unmounted.safetensors")},
        noise=ONE_LEVEL,
        resources={"workers": 1, "batch_size": 256, "call_timeout": 400},
    )
    expected = rig.undisturbed(sweep, *(project / name for name in troubles))

    cluster.keep()  # so that the weights go after planning, and before any worker can load them
    program = sys.executable, "-P", rig.LEAPING_CLOCK, project / "hang", 400
    driver = rig.raycert(
        "submit", sweep, *AUTO, env=cluster.env, log=tmp_path / "driver.log", program=program
    )
    request.addfinalizer(driver.kill)
    driver.await_text("Joined the Ray cluster")
    (project / "unmounted.safetensors").rename(project / "away")
    cluster.keep(2)
    driver.ends_with(1)

    run = api.open_run(project / "run")
    failed = {(row["model"], row["example"]): row["reason"] for row in run.failures.to_pylist()}
    assert failed.keys() == {("poison", 2), ("unloadable", None), ("unmounted", None)}
    assert "the worker died" in failed["poison", 2]
    assert "no such layer" in failed["unloadable", None]
    assert re.match(
        r"on node \S+ \(127.0.0.1, id \w+\): .*unmounted.safet", failed["unmounted", None]
    )
    assert "no answer within 'call_timeout', 400 s" in driver.log
    done = {row["model"]: row["examples_done"] for row in run.accuracy.to_pylist()}
    assert done == {"poison": 5, "hang": 6, "unloadable": 0, "unmounted": 0}

    (project / "away").rename(project / "unmounted.safetensors")
    for name in ("poison", "unloadable"):
        (project / name).unlink()
    assert rig.votes_of(api.submit(sweep, inline=True)) == expected


def test_absent_gpus_are_awaited_in_the_open_and_not_for_ever(cluster, raycert, project):
    resources = {"gpus_per_worker": 1, "workers": 1000, "wait_timeout": 2}
    sweep = rig.write_sweep(project / "sweep.yaml", "run", resources=resources)
    log = raycert("submit", sweep, *AUTO).ends_with(1).log
    assert "Waiting up to 2 s for a node with 1 CPU and 1 GPU free" in log
    assert "Error: no worker started within 'wait_timeout'" in log


@pytest.mark.long
def test_workers_keep_the_priority_of_their_node(cluster, raycert, project):
    cluster.keep(2)
    noting = f"pathlib.Path({str(project)!r}, f'nice {{os.nice(0)}}').touch()\n"
    (project / "model.py").write_text(rig.MODEL + noting)
    raycert("submit", rig.write_sweep(project / "sweep.yaml", "run"), *AUTO).ends_with(0)
    assert [path.name for path in project.glob("nice *")] == [f"nice {os.nice(0)}"]


@pytest.mark.long
def test_two_drivers_on_one_bucket_outlast_an_outage_and_count_once(
    cluster, raycert, project, bucket, s3_server
):
    cluster.keep(2)
    for name in ("data.npz", "w_0.10.safetensors"):
        s3_server.client().upload_file(str(project / name), bucket[5:], f"in/{name}")
    weights = f"{bucket}/in/w_{{std:.2f}}.safetensors"
    sweep = rig.write_sweep(
        project / "sweep.yaml",
        f"{bucket}/run",
        dataset={"path": f"{bucket}/in/data.npz"},
        models={"linear": rig.troubled("slow", project, weights=weights)},
        noise=ONE_LEVEL,
        sampling={"n": 50_000},
        resources={"workers": 1, "batch_size": 256},
    )
    expected = rig.undisturbed(sweep, project / "slow")

    drivers = [raycert("submit", sweep, *AUTO) for _ in range(2)]
    for driver in drivers:
        driver.await_text("right clean")
    s3_server.stop()
    for driver in drivers:
        driver.await_text("Trying again")
    s3_server.start()
    (project / "slow").unlink()

    for driver in drivers:
        driver.ends_with(0)
    run = api.open_run(f"{bucket}/run")
    assert len(run._results.store.votes()) > len(expected), "they were meant to repeat work"
    assert rig.votes_of(run) == expected


@pytest.mark.long
def test_the_pool_grows_past_a_node_that_cannot_load_and_a_node_that_leaves(
    cluster, raycert, project
):
    cluster.keep(2)
    blind = "if os.getenv('BLIND'): raise FileNotFoundError('/mnt/models')\n"
    (project / "model.py").write_text(rig.MODEL + blind)
    sweep = rig.write_sweep(
        project / "sweep.yaml",
        "run",
        models={"linear": rig.troubled("slow", project)},
        noise=ONE_LEVEL,
        sampling={"n": 100_000},
        resources={"batch_size": 256},
    )
    expected = rig.undisturbed(sweep, project / "slow")

    driver = raycert("submit", sweep, *AUTO)
    driver.await_text("right clean")
    joined = cluster.add_node(BLIND="1")
    driver.await_text("/mnt/models")
    assert re.search(r"on node .*/mnt/models.* Trying another node", driver.log)
    assert "libtorch" not in Path(f"/proc/{driver.pid}/maps").read_text()
    cluster.kill_node(joined)
    (project / "slow").unlink()

    driver.ends_with(0)
    assert rig.votes_of(api.open_run(project / "run")) == expected


@pytest.mark.long
def test_chaos_changes_no_vote(cluster, tmp_path):
    cluster.keep(chaos.NODE_CPUS)
    faults = ["kill_actor", "kill_node", "kill_driver"]
    votes, expected, disturbed = chaos.run(cluster, tmp_path, faults, seed=0, pause=0)
    assert votes == expected
    assert disturbed.jobs_lost >= 2


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        (
            {"RAY_AUTH_TOKEN": "stale"},
            2,
            "does not accept this process: give it the RAY_AUTH_TOKEN",
        ),
        ({"RAY_ADDRESS": "127.0.0.1:{free}"}, 1, "no Ray cluster runs at 127.0.0.1:"),
        ({"RAY_ADDRESS": "http://127.0.0.1:{free}"}, 2, "'auto' follows RAY_ADDRESS"),
    ],
)
def test_a_cluster_that_cannot_be_joined(raycert, project, changes, code, message):
    changes = {name: value.format(free=rig.free_port()) for name, value in changes.items()}
    sweep = rig.write_sweep(project / "sweep.yaml", "run")
    assert message in raycert("submit", sweep, *AUTO, **changes).ends_with(code).log
