"""Reading datasets from SeaweedFS, with 50 ms added to each request. Needs `weed` on the PATH.

Every survey and read is compared with that of the same files on a disk.
"""

import argparse
import io
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raycert.data import open_dataset, survey
from raycert.sweep.dataset import Dataset
from tests.slow_store import BUCKET, slow_store

CLASSES = 100
SURVEY_SECONDS = 30  # for 5,000 images
READS = 128  # as in one unit of a worker


def write_datasets(folder, count, side):
    """Returns each dataset's keys. The images differ in their last bytes, and so in digest."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (side // 5, side // 5, 3), dtype=np.uint8))
    coarse.resize((side, side)).save(jpeg := io.BytesIO(), "JPEG", quality=85)
    images = [jpeg.getvalue() + b"%d" % index for index in range(count)]
    labels = random.integers(0, CLASSES, count)
    names = [f"images/n{label:03}/{index}.jpg" for index, label in enumerate(labels)]
    for name, content in zip(names, images, strict=True):
        (folder / "listed" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "listed" / name).write_bytes(content)
    rows = (f"{name},{label}\n" for name, label in zip(names, labels, strict=True))
    (folder / "listed/labels.csv").write_text("file,label\n" + "".join(rows))
    table = pa.table({"image": images, "label": labels})
    pq.write_table(table, folder / "images.parquet", 100, compression="none")  # as Hugging Face
    x = random.integers(0, 256, (count, 32, 32, 3), dtype=np.uint8)
    np.savez(folder / "plain.npz", x=x, y=labels)
    np.savez_compressed(folder / "packed.npz", x=x, y=labels)
    print(f"{count:,} images of {len(images[0]) / 1000:.0f} kB")
    return {
        "class folders": {"path": "listed/images"},
        "labels.csv": {"path": "listed"},
        "Parquet": {"path": "images.parquet"},
        ".npz, 1 in 50": {"path": "plain.npz", "every": 50},
        "packed .npz": {"path": "packed.npz"},
    }


def upload(folder, store):
    def put(path):
        with store.open_output_stream(f"{BUCKET}/{path.relative_to(folder)}") as stream:
            stream.write(path.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, filter(Path.is_file, folder.rglob("*"))))


def measure(root, keys):
    """What was found, and the seconds to open and survey, of the CPU for that, and for a read."""
    spec = Dataset(**keys | {"path": f"{root}/{keys['path']}"})
    start, cpu_start = time.perf_counter(), time.process_time()
    examples = open_dataset(spec)
    indices = spec.subset(examples.size)
    found = survey(spec, examples, indices)
    surveyed, cpu = time.perf_counter(), time.process_time() - cpu_start
    unit = indices[-READS:].tolist()
    with examples.prefetching(unit) as read:
        digests = [read(index).digest for index in unit]
    each = (time.perf_counter() - surveyed) / len(unit)
    return (found.labels.tolist(), found.digests, digests), surveyed - start, cpu, each


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--side", type=int, default=400, help="of an image, in pixels")
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as name, slow_store() as store:
        datasets = write_datasets(Path(name), options.images, options.side)
        upload(Path(name), store)
        for title, keys in datasets.items():
            expected, *_ = measure(name, keys)
            found, seconds, cpu, each = measure(f"s3://{BUCKET}", keys)
            print(
                f"{title:14} surveyed in {seconds:5.1f} s ({cpu:4.1f} CPU s); a read takes "
                f"{1000 * each:5.1f} ms; {'as' if found == expected else 'NOT as'} on a disk",
                flush=True,
            )
            failed |= found != expected or seconds >= SURVEY_SECONDS
    sys.exit(failed)


if __name__ == "__main__":
    main()
