"""The pages on models and data, run as printed: on stand-ins, and on real models and data."""

import gzip
import json
import re
import runpy
import shutil
import struct
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch import nn

import raycert
from raycert.data import open_dataset
from raycert.errors import InputError
from raycert.sampling.models import load_classifier
from raycert.sampling.models.architectures import DnCNN, LeNet
from raycert.sweep.expand import cells
from raycert.sweep.reader import read_sweep
from tests import runs
from tests.support import ROOT

pytestmark = pytest.mark.slow

PAGE = "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("models", "data"))
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
DEBIAN = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture(autouse=True)
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name, text in FILES.items():
        Path(name).write_text(text)
    shutil.copy(ROOT / "jobs/resnet.py", ".")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def submit(name, n=8, alpha=0.001):
    with Path(name).open("a") as file:
        file.write(f"sampling: {{n0: 1, n: {n}}}\nresources: {{batch_size: 8}}\n")
        file.write(f"certify: {{alpha: {alpha}, certificates: neyman_pearson}}\n")
    run = raycert.submit(name, inline=True)
    assert run.complete
    return run


def test_the_page_has_no_example_that_is_not_run_here():
    assert PAGE.count("```") == 2 * len(FILES)
    sweeps = {f"{name}.yaml" for name in ("own", "denoised", "sensors", "photos", "table")}
    assert FILES.keys() == sweeps | {"export.py", "table.py"}


def test_a_builder_file_on_an_npz():
    np.savez("cifar10_test.npz", x=np.full((2, 32, 32, 3), 9, np.uint8), y=[3, 8])
    network = nn.DataParallel(runpy.run_path("resnet.py")["resnet"](3))
    torch.save({"state_dict": network.state_dict()}, "resnet20_clean.th")
    assert set(submit("own.yaml").certificates["label"].to_pylist()) == {3, 8}


def test_a_denoiser_for_each_noise_level_on_a_named_set():
    for folder in ("data", "checkpoints"):
        Path(folder).mkdir()
    Path("data/t10k-images-idx3-ubyte").write_bytes(struct.pack(">4i16464x", 2051, 21, 28, 28))
    Path("data/t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2i21x", 2049, 21))
    torch.save(nn.Sequential(nn.Identity(), LeNet()).state_dict(), "checkpoints/lenet.pth.tar")
    for std in ("0.25", "0.50"):
        torch.save({"state_dict": DnCNN(1, 3, 8).state_dict()}, f"checkpoints/dncnn_{std}.pth.tar")
    edit("denoised.yaml", "build: dncnn,", "build: dncnn, args: {depth: 3, width: 8},")  # for speed
    rows = submit("denoised.yaml").certificates.to_pylist()
    assert {(row["std"], row["example"]) for row in rows} == {
        (0.25, 0),
        (0.25, 20),
        (0.5, 0),
        (0.5, 20),
    }


def test_an_exported_program_votes_alike_on_parquet_and_on_a_builders_table():
    runpy.run_path("export.py")
    x, y = np.random.default_rng(0).uniform(-3, 3, (6, 4)), np.arange(6) % 3
    pq.write_table(pa.table({"readings": x.tolist(), "state": y}), "sensors.parquet")
    np.savetxt("sensors.csv", np.column_stack([x, y]), delimiter=",", header="a,b,c,d,state")
    one, other = (
        submit(name, n=200).votes.select(["example", "stage", "input_digest", "classes", "counts"])
        for name in ("sensors.yaml", "table.yaml")
    )
    order = [("example", "ascending"), ("stage", "ascending")]
    assert len(one) == 12
    assert one.sort_by(order) == other.sort_by(order)


@pytest.mark.long
def test_a_published_clean_resnet_has_its_accuracy_and_is_warned_of(shared_data):
    shutil.copy(shared_data / "cifar10_test_first1000.npz", "cifar10_test.npz")
    shutil.copy(shared_data / "models/resnet20_clean.th", ".")
    sweep = read_sweep("own.yaml")
    examples = open_dataset(sweep.dataset)
    classifier = load_classifier(*cells(sweep, examples.shape))
    x, labels, _ = zip(*map(examples.read, range(1000)), strict=True)
    votes = torch.cat([classifier(part).argmax(1) for part in torch.tensor(np.stack(x)).split(25)])
    assert np.mean(votes.numpy() == labels) == pytest.approx(0.915, abs=0.002)

    edit("own.yaml", "noise:", "sampling: {n: 10}\nresources: {batch_size: 32}\nnoise:")
    said = runs.raycert("plan", "--probe", "own.yaml").stdout
    assert "probably not trained for this noise" in " ".join(said.split())


@pytest.fixture
def hub_model():
    cached = huggingface_hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip("needs a cached hub model: hf download timm/resnet18.a1_in1k model.safetensors")


@pytest.mark.long
def test_hub_weights_certify_a_flat_folder_of_photographs(shared_data, hub_model):
    edit("photos.yaml", "path: photos", f"path: '{shared_data}/imagenet'")
    edit("photos.yaml", ", class_map: imagenet_class_index.json", "")
    edit("photos.yaml", "sigma: 0.1", "sigma: 0.02")
    rows = submit("photos.yaml", n=2, alpha=0.3).certificates.to_pylist()
    assert sorted(row["label"] for row in rows) == list(range(0, 1000, 50))
    assert sum(row["correct"] and row["radius"] > 0 for row in rows) >= 14


@pytest.mark.long
def test_hub_weights_on_a_subset_of_imagenets_class_folders(shared_data, hub_model):
    index = {"0": ["n01440764", "tench"], "950": ["n07747607", "orange"]}
    Path("imagenet_class_index.json").write_text(json.dumps(index))
    for wnid, word in index.values():
        Path("photos", wnid).mkdir(parents=True)
        shutil.copy(shared_data / f"imagenet/{wnid}_{word}.JPEG", f"photos/{wnid}")
    edit("photos.yaml", "resize: 256, crop: 224", "resize: 40, crop: 32")  # for speed
    rows = submit("photos.yaml", n=2, alpha=0.3).certificates.to_pylist()
    assert sorted(row["label"] for row in rows) == [0, 950]


def hub_classifier(build):
    Path("hub.yaml").write_text(FILES["table.yaml"].replace("sensors.pt2", build))
    return load_classifier(*cells(read_sweep("hub.yaml"), (3, 224, 224)))


@pytest.mark.long
def test_hub_weights_bring_their_normaliser_and_keep_their_head(hub_model):
    normalizer = hub_classifier("'timm:resnet18.a1_in1k'").normalizer
    assert normalizer.std.flatten().tolist() == pytest.approx([0.229, 0.224, 0.225])
    with pytest.raises(InputError, match="remove 'num_classes'"):
        hub_classifier("'timm:resnet18.a1_in1k', args: {num_classes: 10}")


def test_hub_weights_that_cannot_be_fetched_are_one_message(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="cannot fetch the weights"):
        hub_classifier("'timm:test_resnet'")


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_unpacked_is_certified():
    for file in DEBIAN.glob("t10k*.gz"):
        Path(file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    # The nearest class mean, which gets about two thirds right.
    examples = open_dataset(read_fashion("").dataset)
    x, labels, _ = map(np.array, zip(*map(examples.read, range(1000, 3000)), strict=True))
    means = torch.tensor(np.stack([x[labels == label].mean(0).ravel() for label in range(10)]))
    torch.save({"weight": means, "bias": -means.square().sum(1) / 2}, "means.pt")
    read_fashion(", weights: means.pt, normalize: none")
    rows = submit("fashion.yaml", n=50).certificates.to_pylist()
    assert len(rows) == 100
    assert 55 <= sum(row["correct"] for row in rows) <= 80


def read_fashion(model_keys):
    Path("linear.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 10))"
    )
    Path("fashion.yaml").write_text(
        "output: run\ndataset: {name: fashion_mnist, root: ., limit: 100}\n"
        f"models: {{means: {{build: 'linear.py:build'{model_keys}}}}}\n"
        "noise: {measure: gaussian, sigma: 0.1}\n"
    )
    return read_sweep("fashion.yaml")
