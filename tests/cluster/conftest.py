import itertools
import logging
import os
import uuid

import pytest

from tests.cluster import rig


@pytest.fixture(scope="session")
def s3_server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = rig.S3()
    yield server
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A new bucket's URI, which this process and the cluster can reach."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    s3_server.start()
    name = f"b{uuid.uuid4().hex[:8]}"
    s3_server.client().create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def cluster(s3_server):
    """One head for all tests. A test that runs anything says which nodes: `cluster.keep`."""
    with rig.cluster(dashboard=True, **s3_server.variables) as made:
        yield made


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "it's a $project"
    rig.write_project(folder)
    return folder


@pytest.fixture
def raycert(cluster, tmp_path):
    """Starts the command with the cluster's environment. Keywords change that; None unsets."""
    started, numbers = [], itertools.count()

    def start(*args, **changes):
        env = {name: value for name, value in (cluster.env | changes).items() if value is not None}
        started.append(rig.raycert(*args, env=env, log=tmp_path / f"{next(numbers)}.log"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
