"""Real Ray nodes and a real S3 server on loopback, and sweeps small enough for them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from raycert import submit
from raycert.cluster.local import private_environment, short_temp_folder

BIN = Path(sys.executable).parent
NODE_SCRIPT = Path(__file__).with_name("loopback_node.py")
LEAPING_CLOCK = Path(__file__).with_name("leaping_clock.py")
# Tests wait for events. This only ends one that is stuck, so no busy machine may reach it.
STUCK_SECONDS = 600
# A node gives its agents only seconds to choose ports, and does not wait for those that are given.
AGENT_PORTS = (
    "dashboard-agent-listen",
    "dashboard-agent-grpc",
    "metrics-export",
    "runtime-env-agent",
)
EXAMPLES, DIM = 12, 6
MODEL = """
import itertools, os, pathlib, time
from layers import Net

def build():
    return Net()

def troubled(trouble, folder):
    # Misbehaves for as long as `folder` holds a file that is named after its trouble.
    flag, batches = pathlib.Path(folder, trouble), itertools.count()
    if trouble == "unloadable" and flag.exists():
        raise RuntimeError("no such layer")

    def before_forward(module, inputs):
        if trouble == "poison" and flag.exists() and (inputs[0][:, 0] > 50).any():
            os._exit(1)
        if trouble == "hang" and flag.exists():
            flag.unlink()
            time.sleep(3600)
        if trouble == "slow" and flag.exists():
            # Ever slower, so that the run cannot end however long the test takes.
            time.sleep(0.04 * 1.005 ** next(batches))

    net = Net()
    net.register_forward_pre_hook(before_forward)
    return net
"""
LAYERS = f"""
import torch

class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__({DIM}, 3)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, what, pause=0.05):
    deadline = time.monotonic() + STUCK_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


def descendants(pid):
    children = []
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            children += map(int, (thread / "children").read_text().split())
    return [found for child in children for found in (child, *descendants(child))]


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def command_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    return ""


def actors_of(node):
    return [pid for pid in descendants(node.pid) if command_of(pid).startswith("ray::Actor")]


class ThisHost:
    """Where a node runs, unless it is given a `network.Host`."""

    address = "127.0.0.1"
    enter = ()  # what comes before a command that is to run there

    def __init__(self, folder):
        self.folder = folder


class Cluster:
    """A head with no CPUs of its own, and the worker nodes that a test adds."""

    def __init__(self, folder, variables, host=None):
        self.folder, self.nodes = folder, []
        self.host = host or ThisHost(folder)  # the head's
        self.port, self.dashboard_port = free_port(), free_port()
        self.url = f"http://{self.host.address}:{self.dashboard_port}"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "AWS_"))}
        self.env = inherited | private_environment(folder) | variables
        self.env |= {"RAY_GRAFANA_HOST": "DISABLED", "OMP_NUM_THREADS": "1"}
        # Every process is told which cluster is meant, so that none finds another on this machine.
        self.env["RAY_ADDRESS"] = f"{self.host.address}:{self.port}"

    def start_head(self, dashboard):
        flags = [f"--dashboard-port={self.dashboard_port}", f"--dashboard-host={self.host.address}"]
        return self._start(
            self.host,
            *("--head", f"--port={self.port}", "--num-cpus=0"),
            *(f"--ray-client-server-port={free_port()}", f"--include-dashboard={dashboard}"),
            *flags * dashboard,
        )

    def add_node(self, cpus=1, gpus=0, host=None, **variables):
        flags = f"--address={self.env['RAY_ADDRESS']}", f"--num-cpus={cpus}", f"--num-gpus={gpus}"
        node = self._start(host or self.host, *flags, variables=variables)
        node.kind = cpus, gpus, variables
        return node

    def keep(self, *cpus):
        """Have worker nodes with these CPUs and no others, reusing those that are there."""
        kept = []
        for count in cpus:
            fitting = (n for n in self.nodes[1:] if n.kind == (count, 0, {}) and n not in kept)
            kept.append(next(fitting, None) or self.add_node(count))
        for node in self.nodes[1:]:
            if node not in kept:
                self.drain_node(node)
        return kept

    def kill_node(self, node):
        """All of its processes at once, as a pre-emption does."""
        kill([node.pid, *descendants(node.pid)])
        node.wait()
        self.nodes.remove(node)

    def drain_node(self, node):
        """So that the head knows at once that it has gone."""
        family = descendants(node.pid)
        node.terminate()
        node.wait()
        kill(pid for pid in family if Path(f"/proc/{pid}").exists())
        self.nodes.remove(node)

    def _start(self, host, *flags, variables=None):
        ray = [BIN / "ray"] if "--head" in flags else [sys.executable, "-P", NODE_SCRIPT]
        command = [*host.enter, *ray, "start", "--block", *flags]
        command += [f"--node-ip-address={host.address}", f"--temp-dir={host.folder}"]
        command += ['--resources={"TPU": 0}', f"--object-store-memory={2**27}"]
        command += [f"--{name}-port={free_port()}" for name in AGENT_PORTS]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--include-log-monitor=False"]
        env = self.env | {"PYTHONUNBUFFERED": "1"} | (variables or {})
        del env["RAY_ADDRESS"]
        node = Process(command, self.folder / f"{free_port()}.log", env=env, cwd=self.folder)
        node.host = host
        self.nodes.append(node)
        node.await_text("Ray runtime started")
        return node


class Process(subprocess.Popen):
    """A process whose stderr, and stdout unless that is kept apart, can be read while it runs."""

    def __init__(self, command, log, apart=False, **options):
        self._log, self._out = log, log.with_suffix(".out") if apart else log
        with self._log.open("ab") as errors, self._out.open("ab") as output:
            super().__init__(command, stdout=output, stderr=errors, **options)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def out(self):
        return self._out.read_text()

    def await_text(self, text):
        until(lambda: self.poll() is not None or text in self.log, repr(text))
        assert text in self.log, self.log

    def ends_with(self, code):
        assert self.wait(STUCK_SECONDS) == code, self.log + self.out
        assert "Traceback" not in self.log, self.log
        return self


@contextmanager
def cluster(dashboard=False, **variables):
    with short_temp_folder() as folder:
        made = Cluster(folder, variables)
        try:
            made.start_head(dashboard)
            yield made
        finally:
            for node in made.nodes[::-1]:
                made.kill_node(node)


def raycert(*args, env, log, program=(BIN / "raycert",)):
    command = [*map(str, program), *map(str, args)]
    # A shell that runs tests in the background hands on an ignored SIGINT.
    reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    return Process(command, log, apart=True, env=env, preexec_fn=reset)


class S3:
    """moto's server, behind a port that can be closed and opened again."""

    def __init__(self, address="127.0.0.1"):
        self._address, self._port = address, free_port()
        self._server = None
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{address}:{self._port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "a-secret-that-must-not-travel",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        from moto.server import ThreadedMotoServer

        if not self._server:
            self._server = ThreadedMotoServer(self._address, self._port, verbose=False)
            self._server.start()

    def stop(self):
        if self._server:
            self._server._server.shutdown()
            self._server._server.server_close()
            self._server = None

    def client(self):
        import boto3

        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        session = boto3.Session(*map(self.variables.get, names), region_name="us-east-1")
        return session.client("s3", endpoint_url=self.variables["AWS_ENDPOINT_URL"])


def write_project(folder, examples=EXAMPLES):
    """Data, a builder with a sibling module, and weights for two noise levels."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    x = random.uniform(0.1, 0.9, (examples, DIM)).astype("float32")
    weight = random.normal(size=(3, DIM)).astype("float32")
    bias = -weight.sum(1) / 2
    np.savez(folder / "data.npz", x=x, y=(x @ weight.T + bias).argmax(1))
    (folder / "model.py").write_text(MODEL)
    (folder / "layers.py").write_text(LAYERS)
    save_file({"weight": weight, "bias": bias}, folder / "w_0.10.safetensors")
    save_file({"weight": 2 * weight, "bias": 2 * bias}, folder / "w_0.20.safetensors")
    shutil.copy(folder / "w_0.20.safetensors", folder / "w_0.50.safetensors")  # never named


def model(**changes):
    weights = "w_{std:.2f}.safetensors"
    return {"build": "model.py:build", "weights": weights, "normalize": "none"} | changes


def troubled(trouble, folder, **changes):
    """A model that has this trouble until the file `folder / trouble` is removed."""
    (folder / trouble).touch()
    args = {"trouble": trouble, "folder": str(folder)}
    return model(build="model.py:troubled", args=args, **changes)


def undisturbed(sweep, *flags):
    """The votes of the same sweep in this process, with its troubles away for the while."""
    content = json.loads(sweep.read_text()) | {"output": "undisturbed", "resources": {}}
    copy = sweep.with_name("undisturbed.yaml")
    copy.write_text(json.dumps(content))
    for flag in flags:
        flag.unlink()
    run = submit(copy, inline=True)
    for flag in flags:
        flag.touch()
    assert run.complete
    return votes_of(run)


def write_sweep(path, output, **changes):
    content = {
        "output": str(output),
        "dataset": {"path": "data.npz"},
        "models": {"linear": model()},
        "noise": {"measure": "gaussian", "sigma": [0.1, 0.2]},
        "sampling": {"n0": 20, "n": 500},
        "certify": {"radii": {"l2": [0, 0.1]}},
        "resources": {"batch_size": 256},
    }
    path.write_text(json.dumps(content | changes, indent=1))
    return path


def votes_of(run):
    """Without what may differ between two runs: the time and the device."""
    table = run.votes.drop_columns(["seconds", "device"])
    return sorted(table.to_pylist(), key=lambda row: (row["cell_id"], row["example"], row["stage"]))
