"""The driver's memory and time on a folder of 50,000 JPEG files, and on a million short vectors.

Each survey runs in a fresh process, whose peak memory is compared with that after its imports.
"""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raycert.data import open_dataset
from raycert.sweep.dataset import Dataset


def write_folder(folder, count):
    """ImageNet's layout. The files are links to one a class, so that they need no disk."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (100, 125, 3), dtype=np.uint8))
    coarse.resize((500, 375)).save(content := io.BytesIO(), "JPEG", quality=85)
    for index in range(count):
        path = folder / f"n{index // 50:08}" / f"ILSVRC2012_val_{index:08}.JPEG"
        if index % 50 == 0:
            path.parent.mkdir(parents=True)
            (original := path).write_bytes(content.getvalue())
        else:
            os.link(original, path)
    return count * len(content.getvalue())


def write_vectors(folder, count):
    x, y = np.random.default_rng(0).random((count, 8), dtype=np.float32), np.arange(count) % 10
    np.savez(folder / "vectors.npz", x=x, y=y)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), 8), "y": y})
    pq.write_table(table, folder / "vectors.parquet")


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def survey(keys):
    before, start = peak_mib(), time.process_time()
    examples = open_dataset(Dataset(**keys))
    _, digests = examples.survey(np.arange(examples.size))
    return len(digests), time.process_time() - start, before, peak_mib()


def apart(function, *args):
    """Writing happens apart too, because a new process inherits its parent's peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = apart(write_folder, folder / "images", options.images)
        apart(write_vectors, folder, options.vectors)
        print(f"the images hold {size / 2**20:,.0f} MiB")
        framing = {"resize": 256, "crop": 224}
        for path, keys in (("images", framing), ("vectors.npz", {}), ("vectors.parquet", {})):
            count, seconds, before, after = apart(survey, {"path": folder / path, **keys})
            print(
                f"{path:16} {count:>9,} examples in {seconds:4.1f} CPU s; peak {after:.0f} MiB, "
                f"{after - before:.0f} MiB more than after the imports ({after / before:.2f}x)"
            )


if __name__ == "__main__":
    main()
