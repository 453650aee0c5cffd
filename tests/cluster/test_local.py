"""`raycert submit` on the private Ray that it starts and stops itself."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import duckdb
import pandas as pd
import psutil
import pytest

import raycert
from raycert.cluster.local import local_ray
from tests.cluster import rig
from tests.projects import LINEAR, Project, counts
from tests.runs import raycert as run_command

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]

# While the file `hold` exists, a worker gets ever slower, so that a signal finds work under way.
HELD = """
import os, time

class Held(torch.nn.Module):
    def __init__(self, w):
        super().__init__()
        self.layer, self.pause = build(w), 0.04

    def forward(self, x):
        if len(x) and os.path.exists(os.environ.get("HOLD", "")):
            time.sleep(self.pause)
            self.pause *= 1.01
        return self.layer(x)
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, 40, model=LINEAR + HELD).change(
        models={"linear": {"build": "model.py:Held", "args": {"w": [1.0, 0, 0, 0]}}},
        sampling={"n": 10_000},
        resources={"batch_size": 256},
    )


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def await_end(processes):
    rig.until(lambda: not any(map(is_alive, processes)), "the processes to end")


def named(processes, pattern):
    return [process for process in processes if re.search(pattern, rig.command_of(process.pid))]


def start_and_await_votes(project, environment):
    before = project.stored_rows()
    process = project.start(env=environment)
    rig.until(lambda: project.stored_rows() > before or process.poll() is not None, "votes")
    return process


def test_kills_and_worker_counts_change_no_vote_and_leave_no_process(project):
    expected = counts(project.submit(output="inline"))
    hold = project.folder / "hold"
    environment = os.environ | {"HOLD": str(hold)}
    hold.touch()

    for workers, number, code in ((2, signal.SIGKILL, -9), (1, signal.SIGTERM, 143)):
        project.change(output="run", resources={"workers": workers})
        process = start_and_await_votes(project, environment)
        family = psutil.Process(process.pid).children(recursive=True)
        [janitor], agents = named(family, r"janitor\.py"), named(family, r"^ray::\w+Agent")
        folder = Path(janitor.cmdline()[-1])
        assert agents
        assert list(folder.glob("session_*"))
        for table in ("cells", "votes", "certificates", "accuracy"):
            assert "cell_id" in pd.read_parquet(project.output / table)
            assert "cell_id" in duckdb.read_parquet(f"{project.output / table}/*").columns
        process.send_signal(number)
        _, errors = process.communicate(timeout=rig.STUCK_SECONDS)
        assert process.returncode == code, errors
        await_end([janitor])
        assert not any(map(is_alive, agents))  # left alone, they would stay for minutes
        await_end(family)
        assert not folder.exists()
        assert not raycert.open_run(project.output).complete

    assert counts(project.submit()) == expected
    assert project.stored_rows() == len(expected)


def test_a_program_can_submit_twice_on_loopback_only_and_keeps_its_environment(project):
    script = """
import os, ray, raycert
before = dict(os.environ)
sweep = raycert.Sweep(**%r)
absent = sweep.resources.model_copy(update={"cpus_per_worker": 9999})
try:
    raycert.submit(sweep.model_copy(update={"resources": absent}))
except raycert.InputError as error:
    print(error)
print(raycert.submit(sweep).complete, ray.is_initialized())
print({name for name in before | dict(os.environ) if before.get(name) != os.environ.get(name)})
"""
    ended = isolated([sys.executable, "-c", script % project.sweep], project)
    refusal, completed, changed = ended.stdout.splitlines()
    assert "asks for 9999 CPU" in refusal
    assert completed == "True False"
    assert counts(raycert.open_run(project.output)) == counts(project.submit(output="inline"))
    assert not re.search("HOME|RAY_AUTH|RAY_USAGE", changed)


def isolated(command, project):
    """Run with loopback as the only interface, and fail on an attempt at any other address."""
    can_isolate = all(map(shutil.which, ["strace", "unshare", "ip"]))
    if not can_isolate or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("needs strace, iproute2 and network namespaces")
    trace, home = project.folder / "trace", project.folder / "home"
    home.mkdir()
    watch = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "trace=connect,bind,sendto", "-o"]
    ended = subprocess.run(
        [
            "unshare",
            "-rn",
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            *watch,
            trace,
            *command,
        ],
        cwd=project.folder,
        env=os.environ | {"HOME": str(home)},
        capture_output=True,
        text=True,
        timeout=rig.STUCK_SECONDS,
    )
    assert ended.returncode == 0, ended.stderr
    calls = [line for line in trace.read_text().splitlines() if "AF_INET" in line]
    assert len(calls) > 10
    # Binding to port 0 without listening is how a library asks for a free port.
    harmless = r'"(::ffff:)?127\.0\.0\.1"|"::1"|bind\(.*port=htons\(0\)'
    assert [line for line in calls if not re.search(harmless, line)] == []
    assert not list(home.glob("*ray*")) + list(home.glob(".ray*"))
    return ended


@pytest.mark.long
def test_a_gpu_that_torch_cannot_use_is_named_and_the_cpus_work(project):
    project.change(resources={"gpus_per_worker": None})
    told = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1, "CPU": 2}', "CUDA_VISIBLE_DEVICES": "999"}
    hold = project.folder / "hold"
    hold.touch()
    process = start_and_await_votes(project, os.environ | told | {"HOLD": str(hold)})
    rig.until(lambda: process.poll() is not None or len(rig.actors_of(process)) == 2, "two actors")
    hold.unlink()
    _, errors = process.communicate(timeout=rig.STUCK_SECONDS)
    assert process.returncode == 0, errors
    assert re.search("Ray counts a GPU, but torch .* no CUDA device, so the CPUs do the", errors)


def test_a_ray_that_does_not_start_gets_a_message_and_keeps_its_logs(tmp_path, monkeypatch):
    def time_out(_temp_dir, **settings):
        logs = Path(_temp_dir, "session_1/logs")
        logs.mkdir(parents=True)
        (logs / "raylet.err").write_text("the cause")
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", time_out)
    ended = run_command("submit", Project(tmp_path).file)
    assert ended.exit_code == 1
    logs = Path(re.search(r"or use --inline. Its logs are in (\S+)", ended.stderr)[1])
    assert (logs / "raylet.err").read_text() == "the cause"
    shutil.rmtree(logs.parent)


def test_ray_gets_only_the_cpus_of_this_process_and_the_users_packages(monkeypatch):
    def user_packages():
        command = [sys.executable, "-c", "import site; print(site.getusersitepackages())"]
        return subprocess.check_output(command)

    seen = []
    monkeypatch.setattr("ray.init", lambda num_cpus, **_: seen.append((num_cpus, user_packages())))
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        with local_ray():
            pass
    finally:
        os.sched_setaffinity(0, cpus)
    assert seen == [(1, user_packages())]
