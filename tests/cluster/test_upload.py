"""What a job takes with it. No Ray is needed: the archive is unpacked here."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image

import raycert
from raycert.cluster import upload as module
from raycert.cluster.upload import Upload, read_uploaded_sweep
from raycert.driver.planning import make_plan
from raycert.sweep.reader import read_sweep
from tests import runs
from tests.cluster import rig
from tests.onnx_files import save_linear
from tests.projects import Project

ALL = {"data.npz", "layers.py", "model.py", "w_0.10.safetensors", "w_0.20.safetensors"}
READS_FILES = """
import pathlib, torch

def build(beside, working, absolute):
    here = pathlib.Path(__file__).parent
    for path in (here / beside, working, absolute, here / "tables/0.5.txt"):
        open(path).close()
    return torch.nn.Linear(4, 2)
"""


@pytest.fixture
def sweep(project):
    return lambda **changes: rig.write_sweep(project / "sweep.yaml", "/kept/run", **changes)


def names(upload, folder):
    return {path.relative_to(folder).as_posix() for path in upload.files}


def plan_on_the_cluster(upload, project, monkeypatch):
    """With the user's own files out of reach."""
    elsewhere = project.with_name("job")
    zipfile.ZipFile(io.BytesIO(upload.archive())).extractall(elsewhere)
    project.rename(project.with_name("gone"))
    monkeypatch.chdir(elsewhere)
    return make_plan(read_uploaded_sweep(), download=False)


def assert_same_plan(file, upload, project, monkeypatch):
    here = make_plan(read_sweep(file), download=False)
    there = plan_on_the_cluster(upload, project, monkeypatch)
    assert [cell.id for cell in there.cells] == [cell.id for cell in here.cells]
    assert there.examples == here.examples
    assert there.sweep.certify == here.sweep.certify


def test_exactly_the_named_files_travel(sweep, project, monkeypatch):
    (project / ".env").write_text("SECRET=1")
    (project / "unused.py").touch()
    file = sweep(train={"dataset": {"path": "absent.npz"}})
    upload = Upload(file)
    assert names(upload, project) == ALL
    assert upload.archive() == Upload(file).archive()
    assert_same_plan(file, upload, project, monkeypatch)


def test_a_sweep_built_in_python_travels_alike(sweep, project, monkeypatch):
    file = sweep(certify={"radii": {"linf": ["1/255"], "l1.5": {"to": 1, "step": 0.1}}})
    monkeypatch.chdir(project)
    upload = Upload(raycert.Sweep(**json.loads(file.read_text())))
    assert names(upload, project) == ALL
    assert_same_plan(file, upload, project, monkeypatch)


def test_yaml_aliases_denoisers_and_links(project, monkeypatch):
    (project / "clean.py").write_text("import torch\nbuild = torch.nn.Identity\n")
    (project / "link.npz").symlink_to("data.npz")
    file = project / "sweep.yaml"
    file.write_text(
        "output: ~/run\ndataset: {path: link.npz}\nnoise: {measure: gaussian, sigma: 0.1}\n"
        "models:\n"
        "  0.5: &base {build: 'model.py:build', weights: w_0.10.safetensors, normalize: none,\n"
        "    denoiser: &clean {build: 'clean.py:build'}}\n"
        "  b: {<<: *base, clamp: true, denoiser: *clean}\n",
        encoding="utf-16",
    )
    upload = Upload(file)
    assert names(upload, project) == {
        *("link.npz", "clean.py", "layers.py", "model.py", "w_0.10.safetensors")
    }
    assert_same_plan(file, upload, project, monkeypatch)


def test_an_empty_class_folder_keeps_its_index(sweep, project, monkeypatch):
    for name in ("ant", "bee", "cat"):
        (project / "images" / name).mkdir(parents=True)
    (project / "images/.env").touch()
    for name in ("ant", "cat"):
        Image.new("L", (2, 3)).save(project / f"images/{name}/é 1.png")
    (project / "classes.txt").write_text("cat\nbee\nant\n")
    file = sweep(dataset={"path": "images", "class_map": "classes.txt"})
    upload = Upload(file)
    data = {"images/ant/é 1.png", "images/cat/é 1.png", "classes.txt"}
    assert names(upload, project) == ALL - {"data.npz"} | data
    assert (
        f"uploaded{project}/images/bee/" in zipfile.ZipFile(io.BytesIO(upload.archive())).namelist()
    )
    assert_same_plan(file, upload, project, monkeypatch)


def test_only_the_split_of_a_named_set_travels(sweep, project, monkeypatch):
    raw = project / "data/MNIST/raw"
    raw.mkdir(parents=True)
    for stem in ("t10k", "train"):
        images = struct.pack(">4I", 0x803, 2, 28, 28) + bytes(range(196)) * 8
        (raw / f"{stem}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (raw / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">2I2B", 0x801, 2, 0, 1))
    file = sweep(dataset={"name": "mnist", "root": "data"})
    upload = Upload(file)
    assert [path.name[:4] for path in upload.files if path.parent == raw] == ["t10k", "t10k"]
    assert_same_plan(file, upload, project, monkeypatch)


def test_weights_named_by_a_value_that_depends_on_the_data(sweep, project):
    ball = {"measure": "uniform_l2", "r": 0.2 * np.sqrt(rig.DIM + 2)}  # its std is 0.2
    assert names(Upload(sweep(noise=ball)), project) == ALL - {"w_0.10.safetensors"}
    with pytest.raises(raycert.InputError, match=r"linear.weights: .* depend on the size of an in"):
        Upload(sweep(noise=ball, dataset={"path": "s3://never-asked/data.npz"}))


def test_absolute_paths_that_are_not_here_are_the_clusters(sweep, project):
    models = {
        "far": rig.model(build="/cluster/only/model.py:build", weights="/cluster/only/{std}.pt"),
        "near": rig.model(
            build="installed.there:build", weights=str(project / "w_0.50.safetensors")
        ),
    }
    upload = Upload(sweep(dataset={"name": "cifar10", "root": "/cluster/only"}, models=models))
    assert names(upload, project) == {"w_0.50.safetensors"}
    assert len(upload.left_behind) == 3
    assert upload.sweep.dataset.root == "/cluster/only"
    assert upload.sweep.models["far"].weights == "/cluster/only/{std}.pt"


def test_past_the_limit_a_relative_path_is_refused_and_an_absolute_one_stays(sweep, project):
    with (project / "big.pt").open("wb") as file:
        file.truncate(100 * 2**20)
    with pytest.raises(raycert.InputError, match=r"line 9: .*big.pt takes the upload past .* URI"):
        Upload(sweep(models={"big": rig.model(weights="big.pt")}))
    upload = Upload(sweep(models={"big": rig.model(weights=str(project / "big.pt"))}))
    assert upload.left_behind == [str(project / "big.pt")]


def test_absolute_paths_never_crowd_out_relative_ones(sweep, project, monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 100_000)
    np.savez(project / "data.npz", x=np.zeros((2500, rig.DIM), "f4"), y=np.zeros(2500, "u1"))
    (project / "w.pt").write_bytes(bytes(60_000))
    models = {"linear": rig.model(weights="w.pt")}
    upload = Upload(sweep(dataset={"path": str(project / "data.npz")}, models=models))
    assert upload.left_behind == [str(project / "data.npz")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output": "runs/a"}, "line 2: output: 'runs/a' would land in the job's temporary folder"),
        ({"noise": {"measure": "gaussian", "sigma": 0.3}}, "w_0.30.safetensors does not exist"),
        ({"dataset": {"path": "model.py"}}, "dataset: "),
        ({"dataset": {"path": "data.npz", "start": 99}}, "select none of the dataset's 12"),
        ({"output": "~runs/a"}, "'~runs/a' would land in the job's temporary folder"),
        ({"sampling": {"m": 1}}, "sampling.m: is not a key here"),
    ],
)
def test_mistakes_are_found_before_anything_is_sent(project, changes, message):
    file = rig.write_sweep(project / "sweep.yaml", **{"output": "/kept/run"} | changes)
    result = runs.raycert("submit", file, "--address", f"http://127.0.0.1:{rig.free_port()}")
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--address", "http://127.0.0.1:{free}"], 1, "no Ray head answers at http://127.0.0.1:"),
        (["--address", "127.0.0.1:{free}"], 2, "as in http://HEAD:8265"),
        (["--address", "ray://127.0.0.1:{free}"], 2, "as in http://HEAD:8265"),
        (["--address", ""], 2, "as in http://HEAD:8265"),
        (["--address", "http://me:hunter2@127.0.0.1:{free}"], 2, "may not hold credentials"),
        (["--address", "http://127.0.0.1:{free}", "--inline"], 2, "takes no address"),
        (["--detach"], 2, "use it with --address http://HEAD:8265"),
        (["--detach", "--address", "auto"], 2, "use it with --address http://HEAD:8265"),
    ],
)
def test_addresses_that_lead_nowhere(sweep, flags, code, message):
    result = runs.raycert("submit", sweep(), *(flag.format(free=rig.free_port()) for flag in flags))
    assert result.exit_code == code
    assert message in result.stderr
    assert "hunter2" not in result.output


def test_the_files_that_a_builder_reads_travel(tmp_path, monkeypatch):
    clinic = Project(tmp_path / "project", model=READS_FILES)
    (clinic.folder / "tables").mkdir()
    for name in ("beside.txt", "working.txt", "absolute.txt", "tables/0.5.txt", "unnamed.txt"):
        (clinic.folder / name).write_text("1")
    paths = {"beside": "beside.txt", "working": "project/working.txt"}
    paths["absolute"] = str(clinic.folder / "absolute.txt")
    model = {"build": "model.py:build", "args": paths, "files": "tables/{scale}.txt"}
    clinic.change(output=str(tmp_path / "run"), models={"linear": model})
    monkeypatch.chdir(tmp_path)
    upload = Upload(clinic.file)
    named = {"beside.txt", "working.txt", "absolute.txt", "tables/0.5.txt"}
    assert names(upload, clinic.folder) == {"data.npz", "model.py", *named}

    here = clinic.submit()
    there = plan_on_the_cluster(upload, clinic.folder, monkeypatch)
    assert {file.name for file in there.cells[0].files} == {name.split("/")[-1] for name in named}
    assert raycert.submit(there.sweep, inline=True).accuracy == here.accuracy


def test_a_models_external_weights_and_saved_folder_travel(sweep, project, monkeypatch):
    save_linear(project / "m.onnx", np.eye(4), external="m.data")
    (project / "vit").mkdir()
    (project / "vit/config.json").write_text("{}")
    builds = {"shipped": "m.onnx", "own": "transformers:vit", "hub": "transformers:owner/name"}
    file = sweep(models={name: {"build": build} for name, build in builds.items()})
    upload = Upload(file)
    assert names(upload, project) == {"data.npz", "m.onnx", "m.data", "vit/config.json"}
    assert_same_plan(file, upload, project, monkeypatch)
