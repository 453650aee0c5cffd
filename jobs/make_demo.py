"""Make the data and the weights that `raycert demo` ships: python -m jobs.make_demo [FOLDER]."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from raycert.data import open_dataset
from raycert.demo import FILES, NAMES
from raycert.sweep.dataset import Dataset
from raycert.sweep.reader import read_sweep
from raycert.training.checkpoints import train

IMAGES, WEIGHTS = "fashion-mnist.npz", "cnn.safetensors"
COUNT = 500


@click.command()
@click.argument("folder", default="jobs/data/fashion-mnist", type=click.Path(path_type=Path))
def main(folder: Path) -> None:
    """FOLDER holds Fashion-MNIST's four IDX files, or is to receive them."""
    test = open_dataset(Dataset(name="fashion_mnist", root=str(folder)), download=True)
    inputs, labels, _ = zip(*map(test.read, range(COUNT)), strict=True)
    pixels = (np.concatenate(inputs) * 255).round().astype(np.uint8)
    with TemporaryDirectory() as name:
        work = Path(name)
        for source in set(NAMES) - {IMAGES, WEIGHTS}:
            (work / source).write_bytes((FILES / source).read_bytes())
        (work / "data").symlink_to(folder.absolute())
        np.savez_compressed(work / IMAGES, x=pixels, y=np.array(labels, np.uint8))
        sweep = read_sweep(work / "sweep.yaml", may_be_absent=lambda key, _: key == "weights")
        for made in (work / IMAGES, *train(sweep)):
            (FILES / made.name).write_bytes(made.read_bytes())
            click.echo(FILES / made.name)


if __name__ == "__main__":
    main()
