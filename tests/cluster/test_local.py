"""`raycert submit` on the private Ray that it starts and stops itself."""

import os
import re
import shutil
import signal
import subprocess
import sys
import uuid

import duckdb
import pandas as pd
import psutil
import pytest

import raycert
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


def marked_processes(mark):
    """All that a submit started, wherever they were re-parented to."""
    found = psutil.process_iter(["environ"])
    return [p for p in found if (p.info["environ"] or {}).get("TEST_MARK") == mark]


def start_and_await_votes(project, environment):
    before = project.stored_rows()
    process = project.start(env=environment)
    rig.until(lambda: project.stored_rows() > before or process.poll() is not None, "votes")
    return process


def test_kills_and_worker_counts_change_no_vote_and_leave_no_process(project):
    expected = counts(project.submit(output="inline"))
    mark, hold = uuid.uuid4().hex, project.folder / "hold"
    environment = os.environ | {"TEST_MARK": mark, "HOLD": str(hold)}
    hold.touch()

    for workers, number, code in ((2, signal.SIGKILL, -9), (1, signal.SIGTERM, 143)):
        project.change(output="run", resources={"workers": workers})
        process = start_and_await_votes(project, environment)
        assert len(marked_processes(mark)) > 3
        for table in ("cells", "votes", "certificates", "accuracy"):
            assert "cell_id" in pd.read_parquet(project.output / table)
            assert "cell_id" in duckdb.read_parquet(f"{project.output / table}/*").columns
        process.send_signal(number)
        _, errors = process.communicate(timeout=rig.STUCK_SECONDS)
        assert process.returncode == code, errors
        rig.until(lambda: not marked_processes(mark), "every process to end")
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


def test_a_ray_that_does_not_start_gets_a_message(tmp_path, monkeypatch):
    def time_out(**settings):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", time_out)
    ended = run_command("submit", Project(tmp_path).file)
    assert (ended.exit_code, "or use --inline" in ended.stderr) == (1, True)
