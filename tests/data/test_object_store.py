"""Every source at an s3:// URI, on a local mock, gives what it gives on a disk."""

import gzip
import os
import struct
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from raycert.data import open_dataset
from raycert.data.files import Listing
from raycert.locations import StoreError
from raycert.sweep.dataset import Dataset
from tests.cluster import rig

pytestmark = pytest.mark.slow

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 4), dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder whose files are also in the bucket `data`."""
    folder = tmp_path_factory.mktemp("data")
    np.savez(folder / "plain.npz", x=PIXELS, y=[2, 0, 1])
    np.savez_compressed(folder / "packed.npz", x=PIXELS, y=[2, 0, 1])
    for index, name in enumerate(["a cat", "élan", "élan/.hidden"]):
        (folder / "images" / name).mkdir(parents=True)
        Image.fromarray(PIXELS[index]).save(folder / "images" / name / "0.PNG")
    (folder / "map.csv").write_text("élan,4\na cat,7", encoding="utf-8")
    (folder / "shards").mkdir()
    for index in range(2):
        table = pa.table({"x": (PIXELS[index] / 255).tolist(), "y": [index] * 4})
        pq.write_table(table, folder / f"shards/{index}.parquet")
    images = struct.pack(">4i", 2051, 3, 4, 4) + PIXELS.tobytes()
    (folder / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (folder / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2i3B", 2049, 3, 2, 0, 1))

    server = rig.S3()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.variables.items():
            patch.setenv(name, value)
        server.start()
        client = server.client()
        client.create_bucket(Bucket="data")
        for path in filter(os.path.isfile, folder.rglob("*")):
            key = path.relative_to(folder).as_posix()
            client.put_object(Bucket="data", Key=key, Body=path.read_bytes())
        yield folder
        server.stop()


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ({"path": "{}/plain.npz"}, [2, 0, 1]),
        ({"path": "{}/packed.npz"}, [2, 0, 1]),
        ({"path": "{}/images/", "class_map": "{}/map.csv"}, [7, 4]),
        ({"path": "{}/shards"}, [0] * 4 + [1] * 4),
        ({"name": "mnist", "root": "{}"}, [2, 0, 1]),
    ],
)
def test_a_bucket_reads_like_a_disk(folder, keys, labels):
    def at(root, options=""):
        located = {
            key: value.format(root) + options * ("{" in value) for key, value in keys.items()
        }
        return open_dataset(Dataset(**located))

    remote, local = at("s3://data", "?region=us-east-1"), at(folder)
    found, digests = remote.survey(range(remote.size))
    assert found.tolist() == labels
    assert digests == local.survey(range(local.size))[1]
    np.testing.assert_array_equal(remote.read(1).x, local.read(1).x)
    assert remote.survey([1, 0, 1])[1] == [digests[1], digests[0], digests[1]]
    with remote.prefetching([1, 0]) as read:
        for index in (1, 0):
            np.testing.assert_array_equal(read(index).x, local.read(index).x)


def test_images_are_requested_together(folder, monkeypatch):
    both_waiting, open_file = threading.Barrier(2, timeout=60), Listing.open

    def open_together(self, name):
        both_waiting.wait()
        return open_file(self, name)

    monkeypatch.setattr(Listing, "open", open_together)
    examples = open_dataset(Dataset(path="s3://data/images"))
    assert examples.survey([0, 1])[0].tolist() == [0, 1]
    with examples.prefetching([1, 0]) as read:
        assert [read(1).label, read(0).label] == [1, 0]


def test_an_outage_is_not_taken_for_a_corrupt_image(folder, monkeypatch):
    def unreachable(self, name):
        raise StoreError("out of reach")

    examples = open_dataset(Dataset(path="s3://data/images"))
    monkeypatch.setattr(Listing, "open", unreachable)
    for attempt in (lambda: examples.read(0), lambda: examples.survey([0])):
        with pytest.raises(StoreError):
            attempt()
