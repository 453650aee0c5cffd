"""Sweeps sent to a real head through the Jobs API."""

import json
import re
import signal
import subprocess
from importlib import metadata

import numpy as np
import pytest

import raycert as api
from raycert.cluster.head import Head
from tests import runs
from tests.cluster import rig
from tests.onnx_files import save_linear

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture
def head(cluster, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_MODE", raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN", cluster.env["RAY_AUTH_TOKEN"])
    return Head(cluster.url)


def test_a_job_gives_a_local_runs_votes_and_table(
    cluster, head, raycert, project, bucket, s3_server
):
    cluster.keep(2)
    (project / ".gitignore").write_text("*\n")
    (project / "sweeps").mkdir()
    weights = "../w_{std:.2f}.safetensors"
    # A worker must build this one before the driver has finished with the uploaded files.
    save_linear(project / "m.onnx", np.eye(rig.DIM, 3), external="m.onnx.data")
    outside = {
        "dataset": {"path": "../data.npz"},
        "models": {
            "linear": rig.model(build="../model.py:build", weights=weights),
            "onnx": {"build": "../m.onnx"},
        },
    }
    sweep = rig.write_sweep(project / "sweeps/sweep.yaml", f"{bucket}/my run", **outside)
    nowhere = f"http://127.0.0.1:{rig.free_port()}"

    # The client has no way to the output, and Ray's variables point elsewhere.
    client = raycert(
        *("submit", sweep, "--address", cluster.url),
        RAY_ADDRESS=nowhere,
        RAY_API_SERVER_ADDRESS=nowhere,
        AWS_ENDPOINT_URL=nowhere,
    )
    models = {"linear": rig.model(), "onnx": {"build": "m.onnx"}}
    local = api.submit(rig.write_sweep(project / "local.yaml", "run", models=models), inline=True)
    client.ends_with(0)

    assert rig.votes_of(api.open_run(f"{bucket}/my run")) == rig.votes_of(local)
    assert "Certified accuracy" in client.out
    assert f"raycert report '{bucket}/my run'" in client.out
    assert "right clean" in client.log
    assert "right clean" not in client.out

    name = re.search(r"Started job (\S+)", client.log)[1]
    public = json.dumps(head.job(name)) + head.log(name) + client.log + client.out
    s3 = s3_server.client()
    for stored in s3.list_objects_v2(Bucket=bucket[5:])["Contents"]:
        public += (
            s3.get_object(Bucket=bucket[5:], Key=stored["Key"])["Body"].read().decode("latin1")
        )
    assert cluster.env["RAY_AUTH_TOKEN"] not in public
    assert cluster.env["AWS_SECRET_ACCESS_KEY"] not in public

    # From Python, and with all the votes stored, the job only derives its tables.
    content = json.loads((project / "local.yaml").read_text())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        built = api.Sweep(**content | {"output": f"{bucket}/my run"})
    run = api.submit(built, address=cluster.url)
    assert run.complete
    assert run.accuracy.equals(local.accuracy)


def test_a_check_as_a_job_gives_the_verdict_of_one_here(cluster, raycert, project, tmp_path):
    cluster.keep(2)
    rig.write_project(project, examples=60)
    asked = "--norm", "l2", "--radius", "2/255", "--min-accuracy", "99.9%", "--scale", 0.2, "--json"
    sizes = {"in_features": rig.DIM, "out_features": 3}
    models = {"linear": rig.model(build="torch.nn:Linear", args=sizes)}
    there = rig.write_sweep(project / "sweep.yaml", tmp_path / "run", models=models)
    client = raycert("check", there, *asked, "--address", cluster.url)
    here = runs.raycert("check", rig.write_sweep(project / "here.yaml", "run"), *asked, "--inline")
    assert here.exit_code == 1
    printed = client.ends_with(1).out, here.stdout
    job, local = ([f["why"] for f in json.loads(text)["findings"]] for text in printed)
    assert job == local
    assert "of a random 26 of the 60" in job[0]
    assert job[0] in raycert("check", there, *asked, "--address", "auto").ends_with(1).out


def test_a_job_outlives_its_client_and_stops_on_request(cluster, head, raycert, project, tmp_path):
    no_node_has = {"cpus_per_worker": 64}
    models = {"planned without a worker": rig.model(build="lenet")}
    output = tmp_path / "the run"
    sweep = rig.write_sweep(project / "sweep.yaml", output, models=models, resources=no_node_has)

    detached = raycert("submit", sweep, "--address", cluster.url, "--detach").ends_with(0)
    name = re.search(r"Started job (\S+)", detached.log)[1]
    assert f"raycert status '{tmp_path}/the run'" in detached.out

    leaving, staying = (raycert("submit", sweep, "--address", cluster.url) for _ in range(2))
    leaving.await_text("Waiting up to 900 s for a node with 64 CPU and 0 GPU free")
    staying.await_text(f"already running, as job {name}")
    leaving.send_signal(signal.SIGINT)
    assert f"Job {name} is still running" in leaving.ends_with(130).log
    assert head.job(name)["status"] == "RUNNING"

    stop = re.search(r"Stop it: +(.*)", detached.out)[1]
    env = cluster.env | {"PATH": f"{rig.BIN}:{cluster.env['PATH']}"}
    subprocess.run(stop, shell=True, env=env, check=True, capture_output=True)
    assert f"Job {name} was stopped" in staying.ends_with(143).log
    [attempt] = (output / "attempts").iterdir()
    assert json.loads(attempt.read_text())["outcome"] == "interrupted"


def test_the_jobs_own_error_and_exit_code_come_back(cluster, raycert, project, tmp_path):
    absent = {"path": str(tmp_path / "only-there.npz")}
    sweep = rig.write_sweep(project / "sweep.yaml", tmp_path / "run", dataset=absent)
    log = raycert("submit", sweep, "--address", cluster.url).ends_with(2).log
    assert "only-there.npz is not uploaded, so every node must have it" in log
    assert re.search(r"Error: on the cluster: .*sweep.yaml, line 3: dataset: .* not exist", log)
    assert log.count("does not exist") == 1


def test_another_version_on_the_cluster_is_named(head, project, tmp_path, monkeypatch):
    installed = metadata.version("raycert")
    monkeypatch.setattr(metadata, "version", lambda name: "99.0")
    sweep = rig.write_sweep(project / "sweep.yaml", tmp_path / "run")
    with pytest.raises(api.InputError, match=f"has raycert {installed} .* from raycert 99.0: inst"):
        api.submit(sweep, address=head.address)


def test_a_wrong_or_missing_token_gets_its_remedy(head, project, tmp_path, monkeypatch):
    sweep = rig.write_sweep(project / "sweep.yaml", tmp_path / "run")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "stale")
    with pytest.raises(api.InputError, match=r"rejects this machine's token: .*get-auth-token"):
        api.submit(sweep, address=head.address)
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    with pytest.raises(api.InputError, match=r"asks for a token: .*get-auth-token"):
        api.submit(sweep, address=head.address)


def test_the_token_may_lie_in_rays_file(cluster, head, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text(f"\ufeff{cluster.env['RAY_AUTH_TOKEN']}\r\n")
    assert len(Head(cluster.url + "/").jobs()) == len(head.jobs())


def test_rays_other_port_is_no_head(cluster, head):
    with pytest.raises(api.RaycertError, match=r"no Ray head answers .* dashboard port"):
        Head(f"http://127.0.0.1:{cluster.port}").jobs()
