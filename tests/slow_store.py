"""An S3 store on loopback that answers as late as a distant one: SeaweedFS, behind a proxy."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from pyarrow import fs

LOOPBACK = "127.0.0.1"
BUCKET = "bucket"
START_SECONDS = 90
VARIABLES = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def slow_store(seconds=0.05):
    """Meanwhile, this process and its children reach `s3://bucket` with this delay.

    Yields a file system that reaches it at once, to fill it with. Needs `weed` on the PATH.
    """
    with seaweedfs() as port, delayed(port, seconds) as slow_port:
        own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        endpoint = {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{slow_port}"}
        with patch.dict(os.environ, own | VARIABLES | endpoint, clear=True):
            yield _with_bucket(port)


@contextmanager
def seaweedfs():
    """Yields the port of its S3 gateway."""
    servers = "master", "volume", "filer", "s3"
    names = [f"{server}.port{kind}" for server in servers for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *("weed", "server", "-s3", f"-dir={folder}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=32"),
            *("-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock"),
            f"-filer.localSocket={folder}/filer.sock",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        variables = {"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder} | VARIABLES
        with _running(command, cwd=folder, env=variables, **quiet):
            yield ports["s3.port"]


@contextmanager
def delayed(port, seconds):
    """Yields a port that leads to `port`, where all that is sent arrives `seconds` late.

    The proxy has its own process, so it does not slow the one that is measured.
    """
    with socket.create_server((LOOPBACK, 0), backlog=1024) as listener:
        arguments = listener.fileno(), port, seconds
        command = [sys.executable, "-P", str(Path(__file__)), *map(str, arguments)]
        with _running(command, pass_fds=[listener.fileno()]):
            yield listener.getsockname()[1]


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.kill()


def _free_ports(count):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _with_bucket(port):
    """Once the store takes a write."""
    direct = fs.S3FileSystem(
        endpoint_override=f"http://{LOOPBACK}:{port}",
        region=VARIABLES["AWS_DEFAULT_REGION"],
        allow_bucket_creation=True,
        allow_delayed_open=True,
    )
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            direct.create_dir(BUCKET)
            with direct.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(bytes(2**20))  # a small one would not wait for the volume server
            return direct
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


async def _relay(reader, writer, seconds):
    """Each chunk is timed from its own arrival, so a long request is delayed once."""
    arrived = asyncio.Queue()

    async def receive():
        with suppress(ConnectionError):
            while chunk := await reader.read(1 << 20):
                arrived.put_nowait((time.monotonic() + seconds, chunk))
        arrived.put_nowait(None)

    async def send():
        while next_up := await arrived.get():
            due, chunk = next_up
            await asyncio.sleep(due - time.monotonic())
            writer.write(chunk)
        writer.close()

    await asyncio.gather(receive(), send())


async def _serve(listener, port, seconds):
    async def connect(from_client, to_client):
        # asyncio sets this only on sockets of its own. Without it, an answer may wait 40 ms more.
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_store, to_store = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(
            _relay(from_client, to_store, seconds), _relay(from_store, to_client, 0)
        )

    server = await asyncio.start_server(connect, sock=listener, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    descriptor, port, seconds = sys.argv[1:]
    asyncio.run(_serve(socket.socket(fileno=int(descriptor)), int(port), float(seconds)))
