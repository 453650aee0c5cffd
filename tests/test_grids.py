"""Exact noise and splitting noise, from the sweep file through every command."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from raycert import InputError, open_run
from tests.projects import Project, counts
from tests.runs import raycert
from tests.verify.test_verify import edit

PLAIN = {"measure": "gaussian", "sigma": 0.25}
EXACT = PLAIN | {"levels": 255}
SPLIT = {"measure": "split", "std": [0.1, 0.3]}
ON_THE_GRID = "inputs and attacks are whole multiples of 1/255"

# Class 1 from level 128 of the first value on. The others do not count.
EDGE = """
import torch

def build(w):
    layer = torch.nn.Linear(len(w), 2)
    layer.weight.data, layer.bias.data = torch.tensor([[0.0] * len(w), w]), torch.tensor([0, -0.5])
    return layer
"""
FIRST = np.array([0, 20, 60, 100, 110, 150, 160, 200, 240, 255], np.uint8)

LOW_BITS = """
import torch

class build(torch.nn.Module):
    '''Class 1 where every value could be a float32 sum with the image `w` as one term.'''

    def __init__(self, w):
        super().__init__()
        self.image = torch.tensor(w) / 255

    def forward(self, y):
        fits = ((y - self.image) + self.image == y).all(1).float()
        return torch.stack([1 - fits, fits], 1)
"""


def eight_bits(folder, *noise):
    project = Project(folder, model=EDGE)
    project.save_data(np.stack([FIRST, FIRST[::-1], FIRST // 2, FIRST * 0], 1), FIRST // 128)
    certify = {"radii": {"l1": [0, 0.1, 0.3], "l2": [0.1]}}
    return project.change(dataset={"bounds": [0, 1]}, noise=list(noise), certify=certify)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = eight_bits(tmp_path_factory.mktemp("grids"), PLAIN, EXACT, SPLIT)
    project.submit()
    return project.output


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def said(*arguments, exit_code=0):
    result = raycert(*arguments)
    assert result.exit_code == exit_code, result.output
    return " ".join(result.output.split())


@pytest.mark.slow
def test_a_classifier_that_reads_low_bits_gets_a_false_radius_only_without_levels(tmp_path):
    image = np.random.default_rng(0).integers(1, 250, 256, dtype=np.uint8)
    project = Project(tmp_path, w=image.tolist(), model=LOW_BITS)
    project.save_data(np.stack([image, image + 1]), [1, 1])
    distance = 16 / 255

    def claims(noise):
        rows = project.submit(
            dataset={"bounds": [0, 1]}, noise=[noise | {"sigma": 0.5}]
        ).certificates
        return set(rows["prediction"].to_pylist()), min(rows["radius"].to_pylist())

    predictions, radius = claims(PLAIN)
    assert (predictions, radius > 5 * distance) == ({0, 1}, True)
    predictions, radius = claims(EXACT)
    assert (len(predictions), radius > 5 * distance) == (1, True)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (PLAIN | {"levels": 0}, r"line \d+: noise\[0\].levels: .* from 1 to 65535, not 0"),
        (PLAIN | {"levels": 2.5}, r"noise\[0\].levels: 2.5 is not a whole number"),
        (PLAIN | {"levels": True}, r"noise\[0\].levels: .* not a usable number"),
        (EXACT | {"sigma": 128}, r"line \d+: noise\[0\]: .* use 'levels: 1'"),
        (
            {"measure": "uniform_l2", "std": 1, "levels": 255},
            r"noise\[0\]: .* cannot have 'levels'",
        ),
        ({"measure": "split", "sigma": 1}, r"noise\[0\]: give split its size as 'std'"),
        ({"measure": "split"}, r"noise\[0\]: give split its size as 'std'"),
        ({"measure": "split", "std": 0.1, "levels": 1}, r"noise\[0\]: .* needs a std between"),
        (PLAIN | {"levels": 256}, r"dataset: example 0 does not suit .* multiple of 1/256: round"),
        (SPLIT | {"levels": 100}, r"dataset: example 0 does not suit split std=0.3 levels=100"),
    ],
)
def test_a_mistake_is_refused_before_any_vote(tmp_path, noise, message):
    project = eight_bits(tmp_path, noise)
    project.save_data(project.x[1:], project.y[1:])
    with pytest.raises(InputError, match=message):
        project.submit()
    assert project.stored_rows() == 0


def test_split_needs_bounds_of_0_and_1(tmp_path):
    project = eight_bits(tmp_path, SPLIT).change(dataset={"bounds": [0, 255]})
    assert "dataset.bounds: split noise needs [0, 1]" in said("plan", project.file, exit_code=2)


@pytest.mark.slow
def test_a_stray_input_off_the_grid_fails_alone(tmp_path):
    project = eight_bits(tmp_path, EXACT)
    x = np.tile(project.x, (30, 1)).astype(np.float32) / 255
    x[1, 2] = 0.5  # the plan looks at every third example
    project.save_data(x, np.tile(project.y, 30))
    raycert("submit", project.change(sampling={"n": 10}).file, "--inline")
    [failure] = pq.read_table(project.output / "failures").to_pylist()
    assert (failure["example"], "multiple of 1/255" in failure["reason"]) == (1, True)


@pytest.mark.parametrize(
    ("noise", "bounds", "divisor", "advice"),
    [
        ([PLAIN, SPLIT], [0, 1], None, "add 'levels: 255' to the gaussian noise"),
        ([PLAIN], [0, 255], None, "add 'levels: 1' to the gaussian noise"),
        ([PLAIN], [0, 1], 256, None),
        ([PLAIN, EXACT, SPLIT, {"measure": "uniform_l2", "r": 1}], [0, 1], None, None),
    ],
)
def test_plan_suggests_levels_where_they_apply(tmp_path, noise, bounds, divisor, advice):
    project = eight_bits(tmp_path, *noise).change(dataset={"bounds": bounds})
    project.save_data(project.x / divisor if divisor else project.x, project.y)
    told = said("plan", project.file)
    assert advice in told if advice else "add 'levels" not in told


def test_split_counts_each_vote_once_and_its_radius_is_the_distance_to_the_flip(tmp_path):
    project = eight_bits(tmp_path, {"measure": "split", "std": 0.25})
    levels = np.arange(256, dtype=np.uint8)
    project.save_data(np.stack([levels] * 4, 1), levels // 128)
    run = project.submit(certify={"radii": {"l1": 0}})
    assert set(run.votes["n"].to_pylist()) == {220}  # floor(2 sqrt(3) x 0.25 x 255)
    rows = run.certificates.to_pandas().sort_values("example")
    assert set(rows.certificate) == {"exact"}
    predictions, steps = rows.prediction.to_numpy(), rows.radius.to_numpy() * 255
    to_flip = [np.abs(np.flatnonzero(predictions != predictions[v]) - v).min() for v in range(256)]
    assert (steps <= to_flip).all()
    assert steps[100:156] == pytest.approx(to_flip[100:156])


@pytest.mark.slow
@pytest.mark.parametrize("noise", [EXACT, {"measure": "split", "std": 3.5}], ids=["exact", "split"])
def test_votes_do_not_depend_on_the_batch_or_on_the_spelling_of_the_grid(tmp_path, noise):
    project = eight_bits(tmp_path, noise)
    expected = [vote["counts"] for vote in counts(project.submit())]
    project.save_data(project.x * np.float32(1 / 255), project.y)
    again = project.submit(output="again", resources={"batch_size": 77})
    assert [vote["counts"] for vote in counts(again)] == expected


def test_one_sweep_holds_them_beside_other_noise(original):
    status = json.loads(raycert("status", original, "--json").stdout)
    assert [cell["draws"] for cell in status["cells"]] == [3200, 3200, 880, 2650]
    rows = json.loads(raycert("report", original, "--format", "json").stdout)["accuracy"]
    assert {(row["measure"], row["levels"], row["certificate"]) for row in rows} == {
        *(
            ("gaussian", levels, name)
            for levels in (None, 255)
            for name in ("tv", "neyman_pearson")
        ),
        ("split", 255, "exact"),
    }


@pytest.mark.parametrize("form", ["terminal", "markdown", "latex"])
def test_tables_name_the_grid(original, form):
    assert ON_THE_GRID in said("report", original, "--format", form)
    assert ON_THE_GRID not in said("report", original, "--format", form, "--levels", 0)


@pytest.mark.slow
@pytest.mark.parametrize("figure", ["curves", "envelope", "p_lower"])
def test_figures_can_show_unanimous_exact_votes(original, tmp_path, figure):
    assert max(open_run(original).certificates["p_lower"].to_pylist()) == 1
    plot = tmp_path / "figure.pdf"
    said("report", original, "--measure", "split", "--plot", plot, "--figure", figure)
    assert plot.read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_the_page_names_the_grid(original, tmp_path):
    said("report", original, "--norm", "l1", "--html", tmp_path / "page.html")
    assert ON_THE_GRID in (tmp_path / "page.html").read_text()


def test_check_makes_no_allowance_for_alpha_under_split(original):
    # With 10 of 10 right, the bound at 95% is 0.05^(1/10) = 74.1%.
    question = "check", original, "--norm", "l1", "--radius", 0, "--min-accuracy", 0.74
    assert "at least 74.1%" in said(*question, "--std", 0.1, "--alpha", 0.1)
    assert "10 of 10" in said(*question, "--levels", 0, "--alpha", 0.1, exit_code=3)


def test_logs_carry_the_grid_and_the_certainty(original, tmp_path):
    said("export", original, "--norm", "l1", "--output", tmp_path / "logs")
    said("import", *(tmp_path / "logs").iterdir(), "--output", tmp_path / "imported")
    cells = open_run(tmp_path / "imported").cells.to_pylist()
    assert sorted((cell["measure"], cell["levels"] or 0) for cell in cells) == [
        ("gaussian", 0),
        ("gaussian", 255),
        *[("split", 255)] * 2,
    ]
    question = "--norm", "l1", "--radius", 0, "--min-accuracy", 0.74, "--std", 0.1
    told = said("check", tmp_path / "imported", *question)
    assert ("at least 74.1%" in told, ON_THE_GRID in told) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "precision", "repeats"),
    [(EXACT, "float32", True), (EXACT, "bfloat16", False), (SPLIT, "bfloat16", True)],
)
def test_verify_replays_another_devices_noise(tmp_path, noise, precision, repeats):
    project = eight_bits(tmp_path, noise)
    project.submit(models={"linear": project.sweep["models"]["linear"] | {"precision": precision}})
    edit(project.output / "votes", lambda _: {"device": "NVIDIA H100"})
    assert ("fresh draws" not in said("verify", project.output, "--all")) == repeats


@pytest.mark.slow
def test_another_devices_votes_are_held_to_rounding(run):
    def moving(count):
        def change(row):
            if row["n"] != 300 or len(row["counts"]) < 2:
                return {}
            return {"counts": [row["counts"][0] - count, row["counts"][1] + count]}

        return change

    [cell] = [cell for cell in open_run(run).cells.to_pylist() if cell["levels"] and cell["n0"]]
    edit(run / "votes", lambda _: {"device": "NVIDIA H100"})
    for count, exit_code in [(1, 0), (7, 1)]:
        edit(run / "votes", moving(count), cell_id=cell["cell_id"], example=3)
        said("certify", run)
        said("verify", run, "--all", exit_code=exit_code)


@pytest.mark.slow
def test_attack_breaks_nothing_and_finds_the_true_accuracy(original):
    told = said("attack", original, "--norm", "l1", "--steps", 3)
    distances = np.where(FIRST < 128, 128 - FIRST, FIRST - 127) / 255
    truth = " ".join(f"{100 * np.mean(distances >= radius):.1f}" for radius in (0, 0.1, 0.3))
    assert (told.count(f"under attack {truth}"), ON_THE_GRID in told) == (4, True)


@pytest.mark.slow
def test_one_split_radius_that_is_one_level_too_large_fails(run):
    [cell] = [cell for cell in open_run(run).cells.to_pylist() if cell["std"] == 0.3]
    where = {"cell_id": cell["cell_id"], "example": 4, "norm": "l1"}
    flags = "--norm", "l1", "--measure", "split", "--steps", 3
    assert "no more than exact certificates allow" in said("attack", run, *flags)
    edit(run / "certificates", lambda row: {"radius": row["radius"] + 1 / 255}, **where)
    assert "broke 1 of 10 examples, where exact" in said("attack", run, *flags, exit_code=1)


@pytest.mark.slow
def test_train_makes_one_checkpoint_for_a_noise_with_and_without_levels(tmp_path):
    project = eight_bits(tmp_path, PLAIN, EXACT, {"measure": "split", "std": 0.25})
    x = np.random.default_rng(1).random((512, 4), np.float32)  # off the grid, which training allows
    np.savez(tmp_path / "train.npz", x=x, y=(x[:, 0] > 0.5).astype(int))
    model = {"build": "model.py:build", "args": {"w": [0.0] * 4}, "weights": "{measure}-{std}.pt"}
    model["normalize"] = "none"
    train = {"dataset": {"path": "train.npz"}, "batch_size": 16}
    said("train", project.change(models={"linear": model}, train=train).file)
    assert {file.name for file in tmp_path.glob("*.pt")} == {"gaussian-0.25.pt", "split-0.25.pt"}
    assert min(project.submit().cells["clean_accuracy"].to_pylist()) >= 0.8


@pytest.mark.gpu
def test_a_cpu_verifies_a_gpus_votes_and_the_reverse(tmp_path):
    for here, there in [(1, 0), (0, 1)]:
        project = eight_bits(tmp_path / str(here), EXACT, SPLIT)
        run = project.submit(resources={"gpus_per_worker": here})
        assert set(run.votes["device"].to_pylist()) == {
            torch.cuda.get_device_name() if here else "cpu"
        }
        project.change(resources={"gpus_per_worker": there})
        assert "(100.00%)." in said("verify", project.output, "--all", "--sweep", project.file)
        said("attack", project.output, "--sweep", project.file, "--examples", 3)
