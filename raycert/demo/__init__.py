"""A small real sweep that needs no download. jobs/make_demo.py makes its data and weights."""

import os
from pathlib import Path

from raycert.errors import InputError
from raycert.newfile import make_folder, write_new

FILES = Path(__file__).parent / "files"
NOTICE = "fashion-mnist-licence.txt"
NAMES = (NOTICE, "fashion-mnist.npz", "model.py", "cnn.safetensors", "sweep.yaml")


def write_demo(folder: Path) -> list[str]:
    """Add the demo's files that `folder` lacks, and name those that its user has changed."""
    make_folder(folder)
    present = [name for name in NAMES if os.path.lexists(folder / name)]
    changed = [n for n in present if (folder / n).read_bytes() != (FILES / n).read_bytes()]
    # The notice is written first, so without it these are no edits: they are someone's own work.
    if changed and NOTICE not in present:
        raise InputError(
            f"{folder} has a {changed[0]} of its own: name another folder for the demo"
        )
    for name in NAMES:
        if name not in present:
            write_new(folder / name, (FILES / name).read_bytes())
    return changed
