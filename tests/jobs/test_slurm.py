"""jobs/slurm.sh on two nodes, each with a /tmp of its own. Slurm, Ray and raycert are stand-ins."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.cluster.rig import STUCK_SECONDS, until
from tests.support import ROOT

pytestmark = pytest.mark.slow

STAND_INS = {
    # Like the real one, it kills its tasks outright when it is told to end.
    "srun": """
        while [[ $1 == --* ]]; do shift; done
        trap 'kill -KILL $(jobs -p); wait; exit 137' TERM
        NODE=first "$@" &
        NODE=second "${@//\\/tmp\\/raycert-/$PWD/second/raycert-}" &
        wait
    """,
    # Like the real one, it makes the head's folder on each node, and opens it to every user.
    "ray": """
        [[ $* =~ --temp-dir=([^ ]+) ]] && echo "${BASH_REMATCH[1]}" >temp-dir
        folder=$(<temp-dir)
        [[ $NODE == second ]] && folder=$PWD/second/${folder#/tmp/}
        mkdir -p "$folder" && chmod 777 "$folder"
        own=$(grep -o '.*/raycert-[^/]*' <<<"$folder")
        echo "${NODE:-head} $(stat -c %a "$own") $RAY_worker_niceness $own" >>nodes
        echo Ray runtime started
        exec sleep 600
    """,
    "raycert": """
        trap 'touch stored; exit 143' TERM
        touch submitted
        until [[ -s exit-code ]]; do sleep 0.05; done
        exit "$(<exit-code)"
    """,
    "python": f'exec "{sys.executable}" -S "$@"',
}


@pytest.fixture
def job(tmp_path):
    if sys.platform != "linux":
        pytest.skip("Slurm runs on Linux")
    (tmp_path / "second").mkdir()
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!{shutil.which('bash')}\n{body}")
        (tmp_path / name).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "RAYCERT_HEAD_IP": "127.0.0.1",
        "SLURM_JOB_ID": "1",
        "SLURM_CPUS_ON_NODE": "1",
    }
    (tmp_path / "nodes").touch()
    command = ["bash", ROOT / "jobs/slurm.sh", "sweep.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as process:
        yield process
        process.terminate()


@pytest.mark.parametrize("exit_code", [3, 143], ids=["the submit ends", "time is up"])
def test_every_node_has_a_private_folder_until_the_job_ends(job, tmp_path, exit_code):
    def nodes():
        return sorted(line.split() for line in (tmp_path / "nodes").read_text().splitlines())

    def has_started():
        assert job.poll() is None
        return len(nodes()) == 3 and (tmp_path / "submitted").exists()

    until(has_started, "the nodes")
    if exit_code == 143:
        job.send_signal(signal.SIGTERM)
    else:
        (tmp_path / "exit-code").write_text(str(exit_code))
    assert job.wait(STUCK_SECONDS) == exit_code
    assert (tmp_path / "stored").exists() == (exit_code == 143)
    expected = [[name, "700", "0"] for name in ("first", "head", "second")]
    assert [node[:3] for node in nodes()] == expected
    assert [node[3] for node in nodes() if os.path.lexists(node[3])] == []
