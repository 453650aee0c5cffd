"""A head, two workers, an S3 store and a user's laptop, each on a host of its own."""

import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from tests.cluster import rig
from tests.cluster.hosts.network import Network

BUCKET = "runs"
WORKER_CPUS = {"worker-a": 2, "worker-b": 1}


class Seaweed(rig.S3):
    """SeaweedFS. What it has stored outlasts a kill."""

    def __init__(self, host, log):
        super().__init__(host.address)
        self.host, self._log = host, log

    def start(self):
        flags = [f"-ip={self._address}", f"-ip.bind={self._address}", f"-dir={self.host.folder}"]
        flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
        flags += ["-s3", f"-s3.port={self._port}", "-s3.port.grpc=18333", "-s3.port.iceberg=0"]
        command = [*self.host.enter, shutil.which("weed"), "server", *flags]
        self._server = rig.Process(command, self._log, env=os.environ | self.variables)
        rig.until(self._stores, "the store", pause=0.25)

    def stop(self):
        self._server.kill()
        self._server.wait()

    def _stores(self):
        assert self._server.poll() is None, self._server.log
        with suppress(OSError, BotoCoreError, ClientError):
            socket.create_connection((self._address, self._port), 1).close()
            client = self.client()
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")


class Site:
    def __init__(self, folder):
        self.folder, self.network = folder, Network(folder)
        self.laptop = self.network.add_host("laptop")
        self.workers = [self.network.add_host(name) for name in WORKER_CPUS]
        self.store = Seaweed(self.network.add_host("store"), folder / "weed.log")
        self.cluster = rig.Cluster(folder, self.store.variables, self.network.add_host("head"))
        self._submits = 0
        with ThreadPoolExecutor() as beside:
            storing = beside.submit(self.store.start)
            self.start_ray()
        storing.result()

    def start_ray(self):
        self.cluster.start_head(dashboard=True)
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._start_worker, self.workers))

    def _start_worker(self, host):
        self.cluster.add_node(WORKER_CPUS[host.name], host=host)

    def send(self, sweep):
        """`raycert submit` on the laptop, which has the file `sweep` in its home."""
        self._submits += 1
        path = sweep.relative_to(self.laptop.outside(self.laptop.folder))
        return rig.raycert(
            *("submit", path, "--address", self.cluster.url),
            env={name: value for name, value in self.cluster.env.items() if name != "RAY_ADDRESS"},
            log=self.folder / f"submit-{self._submits}.log",
            program=(*self.laptop.enter, sys.executable, "-m", "raycert"),
        )
