import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import raycert
from raycert.data import open_dataset
from raycert.sweep.reader import read_sweep
from tests.driver.test_revisions import Clinic
from tests.projects import Project
from tests.runs import raycert as command
from tests.sampling.test_arithmetic import NORMED
from tests.support import ROOT

DENOISER = "\ndef denoiser():\n    torch.manual_seed(2)\n    return nn.Conv2d(3, 3, 3, padding=1)\n"
BRIGHTNESS = """
import torch
class Bright(torch.nn.Module):
    def forward(self, x):
        return torch.stack([1 - x.mean((1, 2, 3)), x.mean((1, 2, 3))], 1)
"""


def votes(run):
    return run.votes.select(["example", "stage", "classes", "counts"]).to_pylist()


def evaluated_again(project, images, labels, **choice):
    g = raycert.load(project.output, seed=0, **choice)
    n = project.sweep["sampling"]["n"]
    return g.evaluate((g.prepare(images), labels), project.sweep["certify"]["radii"], n=n)


def test_a_denoiser_in_reduced_precision_gives_the_stored_votes(tmp_path):
    project = Project(tmp_path, model=NORMED + DENOISER)
    project.save_data(
        np.random.default_rng(0).integers(0, 255, (9, 6, 6, 3), "u1"), np.arange(9) % 3
    )
    del project.sweep["dataset"]["bounds"]
    model = {"build": "model.py:build", "denoiser": {"build": "model.py:denoiser"}, "clamp": True}
    project.sweep["models"] = {"net": model | {"precision": "bfloat16", "normalize": "cifar10"}}
    run = project.submit(sampling={"scheme": "adaptive", "n": 3000})
    assert any(len(row["classes"]) > 1 for row in votes(run))
    again = evaluated_again(project, project.x, project.y)
    assert votes(again) == votes(run)
    assert again.cells.select(["precision", "arithmetic"]) == run.cells.select(
        ["precision", "arithmetic"]
    )


def test_the_resnet_gives_the_stored_votes_until_its_weights_change(tmp_path, shared_data):
    project = Project(tmp_path)
    with np.load(shared_data / "cifar10_test_first1000.npz") as stored:
        project.save_data(stored["x"][:4], stored["y"][:4])
    del project.sweep["dataset"]["bounds"]
    weights = shutil.copyfile(shared_data / "models/resnet20_noise_0.25.pth.tar", tmp_path / "w.pt")
    model = {"build": "cifar_resnet20", "weights": "w.pt", "normalize": "cifar10"}
    project.sweep["models"] = {"resnet20": model}
    run = project.submit(sampling={"scheme": "adaptive", "n": 128})
    assert votes(evaluated_again(project, project.x, project.y)) == votes(run)

    saved = torch.load(weights)
    saved["state_dict"]["1.fc.bias"][0] += 1e-3
    torch.save(saved, weights)
    with pytest.raises(raycert.InputError, match="not those that the run certified"):
        raycert.load(project.output)


@pytest.mark.parametrize("model", [{}, {"files": "limit.json"}], ids=["by replay", "by hash"])
def test_a_changed_model_is_refused(tmp_path, model):
    clinic = Clinic(tmp_path, **model)
    clinic.submit()
    assert raycert.load(clinic.output).predict([[30.0], [41.0]]).tolist() == [0, 1]
    with pytest.raises(raycert.InputError, match="run certified"):
        raycert.load(clinic.set_limits(38.3).output)


def test_a_sweep_that_would_prepare_inputs_otherwise_is_refused(tmp_path):
    project = Project(tmp_path)
    project.submit()
    with pytest.raises(raycert.InputError, match="'bounds' is not what the run certified"):
        raycert.load(project.output, sweep=project.change(dataset={"bounds": [0, 255]}).file)


@pytest.mark.slow
def test_it_needs_neither_the_test_set_nor_ray_nor_other_cells_files(tmp_path):
    clinic = Clinic(tmp_path, files="{scale}.txt")
    for name in ("0.5.txt", "1.0.txt"):
        (tmp_path / name).touch()
    clinic.submit(noise=[{"measure": "gaussian", "sigma": [0.5, 1]}])
    with pytest.raises(raycert.InputError, match="several cells"):
        raycert.load(clinic.output)
    (tmp_path / "data.npz").unlink(), (tmp_path / "0.5.txt").unlink()
    script = "import raycert, sys; print(raycert.load('run', scale=1), 'ray' in sys.modules)"
    ended = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stdout == "Smoothed(fever, measure='gaussian', scale=1.0, alpha=0.001) False\n"
    assert "model.py:Fever, the code" in ended.stderr
    assert "no vote was replayed" in ended.stderr


def test_a_run_of_format_1_loads_and_repeats_its_certificates():
    folder = ROOT / "tests/store/format-1"
    g = raycert.load(folder / "fixed", measure="gaussian", sweep=folder / "fixed.yaml", seed=3)
    stored = raycert.open_run(folder / "fixed")
    [cell] = [row for row in stored.cells.to_pylist() if row["measure"] == "gaussian"]
    rows = stored.certificates.to_pandas().query("measure == 'gaussian'").drop_duplicates("example")
    found = g.certify(g.prepare(np.load(folder / "data.npz")["x"]), cell["n"], n0=cell["n0"])
    assert found["p_lower"].to_pylist() == rows.p_lower.tolist()


@pytest.fixture
def photos(tmp_path):
    project, generator = Project(tmp_path, model=BRIGHTNESS), np.random.default_rng(0)
    for name, low in {"=night": 0, "day": 160}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number, size in enumerate([(20, 30), (33, 17)]):
            pixels = generator.integers(low, low + 90, (*size, 3), "u1")
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    project.sweep["dataset"] = {"path": "photos", "resize": 12, "crop": 8}
    project.sweep["models"] = {"bright": {"build": "model.py:Bright"}}
    project.submit()
    return project


def test_images_are_prepared_as_the_dataset_did(photos):
    g, file = raycert.load(photos.output), photos.folder / "photos/day/1.png"
    expected = torch.from_numpy(open_dataset(read_sweep(photos.file).dataset).read(3).x)[None]
    pixels = np.array(Image.open(file))
    forms = file, [str(file)], file.read_bytes(), [Image.open(file)], pixels, pixels[None], expected
    assert all(torch.equal(g.prepare(form), expected) for form in forms)
    with pytest.raises(raycert.InputError, match="make them with 'prepare'"):
        g.predict(torch.zeros(1, 3, 9, 9))
    with pytest.warns(UserWarning, match="far outside"):
        g.predict(expected * 255)
    with pytest.raises(raycert.InputError, match="outside the bounds"):
        g.prepare(expected * 255)
    with pytest.raises(raycert.InputError, match="not an image"):
        g.prepare(photos.file)


def table(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), sep="\t")


def test_the_command_labels_images_by_name_and_certifies_them(photos):
    folder, file = photos.folder / "photos/=night", photos.folder / "photos/day/0.png"
    pd.DataFrame({"image": [{"bytes": file.read_bytes()}]}).to_parquet(
        photos.folder / "new.parquet"
    )
    found = table(command("predict", photos.output, folder, file, photos.folder / "new.parquet"))
    assert found["class"].tolist() == [0, 0, 1, 1]
    assert found["name"].tolist() == ["'=night", "'=night", "day", "day"]
    found = table(command("predict", photos.output, file, "--radius", 0.5, "--n", "1e3"))
    assert (found["certified"].tolist(), found["l2_radius"][0] > 0.5) == (["yes"], True)


@pytest.mark.parametrize(
    "name", ["x.npy", "x.npz", "x.csv", "excel.csv", "bare.csv", "wide.parquet", "lists.parquet"]
)
def test_the_command_labels_arrays_and_tables(tmp_path, name):
    project = Project(tmp_path)
    project.submit()
    x = np.array([[2.5, 0, 0, 1], [-2.5, 0, 1, 0]], "f4")
    frame = pd.DataFrame(x, columns=list("abcd")).assign(Label=[7, 7])
    np.save(tmp_path / "x.npy", x), np.savez(tmp_path / "x.npz", features=x, y=[7, 7])
    frame.to_csv(tmp_path / "x.csv", index=False), frame.to_parquet(tmp_path / "wide.parquet")
    excel = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "excel.csv").write_text(f"New loans 2026\r\n\r\n{excel};;;;\r\n", "utf-8-sig")
    np.savetxt(tmp_path / "bare.csv", x, delimiter=",")
    pd.DataFrame({"x": list(x)}).to_parquet(tmp_path / "lists.parquet")
    assert table(command("predict", project.output, tmp_path / name))["class"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n", "has 3 columns"),
        ("a,b,c,d\n1,2,3,4\n1,,3,4\n", "row 3, column 'b': it is blank"),
        ("a,b,c,d\n1,2,3,400\n", "outside the bounds"),
        ("a,b,c,d\n", "no row of numbers"),
    ],
)
def test_the_command_names_a_tables_mistake(tmp_path, text, message):
    project = Project(tmp_path)
    project.submit()
    (tmp_path / "new.csv").write_text(text)
    found = command("predict", project.output, tmp_path / "new.csv")
    assert (found.exit_code, message in found.stderr, found.stdout) == (2, True, "")
