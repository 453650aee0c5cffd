"""Every way in which a sweep names a file, read by actors on hosts that have only the upload."""

import json

import numpy as np
from PIL import Image

import raycert
from tests.cluster import rig
from tests.cluster.hosts.site import BUCKET

OUTPUT = f"s3://{BUCKET}/uploads"
READER = """
import json, pathlib, torch

def build(beside, absolute):
    here = pathlib.Path(__file__).parent
    files = here / beside, pathlib.Path(absolute), here / "listed/third.json"
    layer = torch.nn.Linear(12, 3, bias=False)
    layer.weight.data = torch.tensor([json.loads(file.read_text()) for file in files])
    return torch.nn.Sequential(torch.nn.Flatten(), layer)
"""


def check(site):
    folder = site.laptop.outside(site.laptop.folder / "uploads")
    absolute = site.folder / "second.json"  # only here and on the laptop
    random = np.random.default_rng(0)
    for index in range(6):
        (images := folder / "images" / f"class {index % 3}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (2, 2, 3), np.uint8)).save(images / f"{index}.png")
    first, second, third = (json.dumps(row) for row in random.normal(size=(3, 12)).tolist())
    for path, text in {
        folder / "code/reader.py": READER,
        folder / "code/first.json": first,
        absolute: second,
        site.laptop.outside(absolute): second,
        folder / "code/listed/third.json": third,
    }.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    reader = {
        "build": "code/reader.py:build",
        "args": {"beside": "first.json", "absolute": str(absolute)},
        "files": ["code/listed"],
        "normalize": "none",
    }
    sweep = rig.write_sweep(
        folder / "sweep.yaml", OUTPUT, dataset={"path": "images"}, models={"reader": reader}
    )
    client = site.send(sweep)
    expected = rig.undisturbed(sweep)
    assert "on node" not in client.ends_with(0).log, client.log
    assert rig.votes_of(raycert.open_run(OUTPUT)) == expected
    print(f"A job's uploaded files give a local run's {len(expected)} rows of votes.", flush=True)
