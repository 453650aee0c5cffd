"""`units` and `fixed`, against a linear model whose exact radii are known.

Its boundary stays where it is under any symmetric noise. So the exact l_q radius is the margin over
the dual norm of the free weights, each times its unit.
"""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import raycert
from raycert import InputError
from raycert.attack.adversary import Adversary
from raycert.cluster.upload import Upload
from raycert.maths.measures import MEASURES, Gaussian
from raycert.sampling.noise import perturbation_of, perturbed
from raycert.sampling.sampler import Sampler
from raycert.sweep.reader import read_sweep
from raycert.sweep.unit_names import units_name
from raycert.work import Piece
from tests.projects import Project, counts
from tests.runs import raycert as command
from tests.test_docs import blocks

W, UNITS = np.array([0.05, -2.0, -0.00004]), (10.0, 0.0, 20_000.0)
ROWS = [[44, 0, 40_000.5], [30, 1, 2_000], [61, 1, 9_000], [25, 0, 52_000], [70, 0, 65_000]]
LOANS = pd.DataFrame(ROWS, columns=["age", "member", "income"])
LOANS["defaulted"] = np.where(LOANS @ W > 0, "yes", "no")
KEYS = {"y": "defaulted", "units": {"age": 10, "income": 20000}, "fixed": ["member"]}
THREAT = "an attacker may change age by up to 5, or income by up to 10,000"
NAME = "age=10, member=fixed, income=20000"


def exact_radii(dual):
    return np.abs(np.array(ROWS) @ W) / np.linalg.norm(W * UNITS, dual)


def project_of(folder, frame=LOANS, **keys):
    project = Project(folder, w=W.tolist())
    frame.to_csv(project.folder / "loans.csv", sep=";", decimal=",", index=False)
    project.sweep["dataset"] = {"path": "loans.csv"} | KEYS | keys
    return project.change(certify={"radii": {"l2": [0, 0.5]}, "certificates": "neyman_pearson"})


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    project = project_of(tmp_path_factory.mktemp("loans"))
    radii = {"l2": [0, 0.5], "linf": [0.25]}
    project.run = project.submit(sampling={"n": 100_000}, certify={"radii": radii})
    return project


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_radii_lie_just_under_the_exact_ones(loans, norm):
    found = loans.run.certificates.to_pandas().query("norm == @norm")
    # The l2 ball holds the linf ball whose radius is less by the root of the FREE dimension.
    ratios = found["radius"] / (exact_radii(2) / (2**0.5 if norm == "linf" else 1))
    assert found["correct"].all()
    assert ratios.between(0.96, 1).all(), ratios
    [cell] = loans.run.cells.to_pylist()
    assert (cell["dim"], cell["feature_units"], cell["units"]) == (2, list(UNITS), NAME)


def test_a_ball_of_noise_has_the_dimension_of_the_free_features(tmp_path):
    """With one free feature, uniform noise certifies a linear model's exact radius."""
    project = project_of(tmp_path, fixed=["member", "income"])
    noise = [{"measure": "uniform_l2", "std": 2}]  # in one dimension, an interval of +-2 sqrt(3)
    run = project.submit(noise=noise, sampling={"n": 100_000})
    assert run.cells["scale"].to_pylist() == [pytest.approx(2 * 3**0.5)]
    ratios = run.certificates["radius"].to_numpy() / (np.abs(np.array(ROWS) @ W) / 0.5)
    assert ((ratios > 0.95) & (ratios < 1)).all(), ratios


@pytest.mark.parametrize("name", MEASURES)
def test_noise_is_the_measures_own_on_the_free_features(name):
    units = (1.0, 0.0, 1.0) if name == "split" else (3.0, 0.0, 0.5)
    x = torch.tensor([[0.2, 0.123, 0.8]]).expand(64, 3)
    noisy = perturbed(x, MEASURES[name](0.5, units=units), 0)
    plain = perturbed(x[:, ::2], MEASURES[name](0.5), 0) - x[:, ::2]
    assert torch.equal(noisy[:, 1], x[:, 1])
    assert torch.allclose((noisy - x)[:, ::2], plain * torch.tensor(units[::2]), atol=1e-6)


@pytest.mark.parametrize(
    "noise",
    [{"measure": "split", "std": 0.4}, {"measure": "gaussian", "sigma": 0.4, "levels": 255}],
)
def test_noise_on_a_grid_gives_the_results_of_the_free_features_alone(tmp_path, noise):
    x, results = np.array([[200, 30], [40, 90], [120, 250]]) / 255, []
    for w, keys in [((1.0, -1.0), {}), ((1.0, 0.0, -1.0), {"fixed": 1})]:
        project = Project(tmp_path / str(len(w)), w=w)
        project.save_data(np.insert(x, 1, 0.1234, axis=1) if keys else x, [1, 0, 0])
        run = project.submit(dataset={"bounds": [0, 1], **keys}, noise=[noise])
        results.append(run.certificates.select(["radius", "p_lower"]).to_pylist())
    assert results[0] == results[1]
    assert any(row["radius"] for row in results[0])


def test_within_bounds_a_small_unit_may_move_far(tmp_path):
    """In units of 0.01, a feature can move by 100 within [0, 1]: so l1 radii gain nothing."""
    project = Project(tmp_path, w=(1.0, -1.0))
    project.save_data(np.array([[0.55, 0.5]]), [1])
    run = project.submit(
        dataset={"bounds": [0, 1], "units": 0.01},
        noise=[{"measure": "gaussian", "sigma": 3}],
        certify={
            "radii": {"l1": [0], "l2": [0]},
            "within_bounds": True,
            "certificates": "neyman_pearson",
        },
    )
    radii = run.certificates.to_pandas().groupby("norm")["radius"].max()
    assert 2 < radii["l2"] == pytest.approx(radii["l1"])
    assert run.certificates["tight"].to_numpy().all()
    run = project.submit(dataset={"units": [0.01, 1]})
    assert not run.certificates["tight"].to_numpy().any()


def test_a_table_keeps_the_bounds_that_it_states(tmp_path):
    frame = LOANS.assign(age=LOANS["age"] / 100, income=0)
    project = project_of(tmp_path, frame, bounds=[0, 1], units=0.5)
    project.submit(models={"linear": project.sweep["models"]["linear"] | {"clamp": True}})
    with pytest.raises(InputError, match="outside the bounds"):
        raycert.load(project.output).prepare(LOANS)
    del project.sweep["dataset"]["bounds"]
    with pytest.raises(InputError, match="'bounds' is not what the run certified"):
        raycert.load(project.output, sweep=project.change().file)


@pytest.mark.parametrize(("keys", "width"), [({"bounds": [0, 1]}, 1), ({}, 2e38)])
def test_a_job_has_the_bounds_of_its_table(tmp_path, keys, width):
    project = project_of(tmp_path, LOANS.assign(age=0.5, income=0), **keys)
    sweep = read_sweep(project.change(output=str(tmp_path / "run")).file)
    assert np.ptp(Upload(sweep).sweep.dataset.as_read(is_table=True).bounds) == width


def test_moved_columns_are_told_of_unless_x_orders_them(tmp_path, capsys):
    first = project_of(tmp_path).submit()
    moved = project_of(tmp_path, LOANS.iloc[:, ::-1], x=["age", "member", "income"])
    assert counts(moved.submit()) == counts(first)
    project_of(tmp_path, LOANS.iloc[:, ::-1]).submit()
    assert "other names or another order" in " ".join(capsys.readouterr().err.split())


def test_rounding_is_judged_for_each_feature_in_its_own_unit():
    perturbation = perturbation_of(Gaussian(0.5, units=(1e-3, 0.0, 1e5)), 3, torch.device("cpu"))
    perturbation.check(np.float32([1, 1e30, 1e8]))
    with pytest.raises(InputError, match="value 100 of feature 0"):
        perturbation.check(np.float32([100, 0, 0]))


def test_a_fixed_code_reaches_the_model_unchanged():
    class ByCode(torch.nn.Module):
        def forward(self, x):
            assert (x[:, 1] == 1).all()
            return torch.stack([x[:, 0], x[:, 2]], 1)

    sampler, measure = Sampler(ByCode(), (3,)), Gaussian(0.5, units=UNITS)
    x = torch.tensor([40, 1, 5e5])
    sampler.tune(x, measure, 1000)
    assert sampler.unsteady_draws(x, measure, 0, Piece(0, 0, 0, 100), "cpu") == 0


@pytest.mark.parametrize(("q", "dual"), [(1, np.inf), (2, 2), (np.inf, 1)])
def test_the_attack_finds_the_exact_radius(q, dual):
    layer = torch.nn.Linear(3, 2, bias=False)
    layer.weight.data = torch.tensor(np.array([0 * W, W]), dtype=torch.float32)
    generator = torch.Generator().manual_seed(0)
    adversary = Adversary(Sampler(layer, (3,)), Gaussian(0.5, units=UNITS), 10, 1e-4, generator)
    x, radius = torch.tensor(ROWS[2], dtype=torch.float32), exact_radii(dual)[2]
    assert adversary.overturn(x, 1, 0.95 * radius, q) is None
    change = (adversary.overturn(x, 1, 1.1 * radius, q) - x).numpy()
    assert change[1] == 0
    assert radius < np.linalg.norm(change[::2] / UNITS[::2], q) < 1.1 * radius


def said(*words):
    result = command(*words)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_commands_state_the_threat(loans):
    gate = "--norm", "l2", "--radius", 0.5, "--min-accuracy", 0.1
    assert THREAT in said("check", loans.output, *gate)
    assert THREAT in said("attack", loans.output, "--examples", 1, "--norm", "l2")
    report = said("report", loans.output)
    assert THREAT in report
    assert "age by up to 2.5 and income by up to 5,000, all at once" in report
    assert "may not change member" in report
    at_zero = said("check", loans.output, "--norm", "l2", "--radius", 0, "--min-accuracy", 0.1)
    assert "may change nothing" in at_zero
    assert "by up to" not in at_zero
    planned = said("plan", loans.file)
    assert NAME in planned
    assert "from 'defaulted', and the features from 'age', 'member', 'income'" in planned
    assert set(loans.run.accuracy["units"].to_pylist()) == {NAME}


@pytest.mark.slow
def test_figures_name_the_units(loans):
    texts = loans.run.plot().findobj(lambda artist: hasattr(artist, "get_text"))
    assert NAME in " ".join(" ".join(text.get_text() for text in texts).split())


def test_a_log_keeps_its_units(loans, tmp_path):
    said("export", loans.output, "--norm", "l2", "--output", tmp_path / "logs")
    said("import", *(tmp_path / "logs").iterdir(), "--output", tmp_path / "run")
    gate = "--norm", "l2", "--radius", 0.5, "--min-accuracy", 0.1
    assert NAME in said("check", tmp_path / "run", *gate)


def test_runs_in_other_units_are_not_paired(loans, tmp_path):
    other = project_of(tmp_path, units={"age": 1, "income": 1000})
    other.submit(noise=loans.sweep["noise"])
    report = json.loads(command("report", loans.output, other.output, "--format", "json").stdout)
    assert len({row["units"] for row in report["accuracy"]}) == 2
    assert report["differences"] == []


@pytest.mark.slow
def test_a_loaded_classifier_finds_features_by_name(loans, tmp_path):
    smoothed, shuffled = raycert.load(loans.output, seed=0), LOANS.iloc[:, ::-1]
    for rows in (shuffled, shuffled.to_dict("records"), shuffled.to_dict("list"), np.array(ROWS)):
        assert smoothed.prepare(rows).tolist() == ROWS
    assert smoothed.prepare(shuffled.iloc[1]).tolist() == ROWS[1:2]
    ratios = smoothed.certify(shuffled, norm="linf")["radius"] / (exact_radii(2) / 2**0.5)
    assert ((ratios > 0.96) & (ratios < 1)).all(), ratios
    run = smoothed.evaluate((shuffled, [1, 0, 1, 0, 1]), [0.5], n=500)
    assert run.cells.select(["dim", "units"]).to_pylist() == [{"dim": 2, "units": NAME}]
    with pytest.raises(InputError, match="no column 'income'"):
        smoothed.prepare(LOANS.rename(columns={"income": "pay"}))

    shuffled.rename(columns=str.upper).assign(note="x").to_csv(tmp_path / "new.csv")
    shuffled.to_parquet(tmp_path / "new.parquet")
    np.savetxt(tmp_path / "bare.csv", ROWS, delimiter=",")
    result = command("predict", loans.output, *tmp_path.iterdir(), "--radius", 0.5, "--n", 1e4)
    assert (
        pd.read_csv(io.StringIO(result.stdout), sep="\t")["name"].tolist()
        == [*LOANS["defaulted"]] * 3
    )
    assert THREAT in " ".join(result.stderr.split())


def test_deviations_are_recorded_and_do_not_drift(tmp_path):
    project = project_of(tmp_path, units="std", limit=3)
    first = project.submit()
    expected = [float(f"{LOANS[name].std(ddof=0):.3g}") for name in ("age", "income")]
    assert first.cells["feature_units"].to_pylist() == [[expected[0], 0, expected[1]]]

    project_of(tmp_path, LOANS[:4], units="std", limit=3)
    assert command("verify", project.output).exit_code == 0
    with pytest.raises(InputError, match=r"unit of age from 17\.3 to 14") as refusal:
        project.submit()
    kept = json.loads(re.search(r"'units: (.*?\])'", str(refusal.value).split("write")[1])[1])
    assert counts(project.submit(dataset={"units": kept})) == counts(first)


@pytest.mark.slow
def test_training_adds_noise_in_units_to_columns_found_by_name(tmp_path):
    project = project_of(tmp_path)
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "class Spy(torch.nn.Linear):\n"
        "    def __init__(self):\n"
        "        super().__init__(3, 2)\n"
        "        self.register_buffer('seen', torch.zeros(400, 3))\n"
        "    def forward(self, x):\n"
        "        self.seen[: len(x)] = x\n"
        "        return super().forward(x)\n"
    )
    rows = {"income": 1000, "defaulted": ["yes", "no"] * 200, "member": 1, "age": 40}
    pd.DataFrame(rows).to_csv(tmp_path / "train.csv", index=False)
    project.sweep["models"] = {
        "spy": {"build": "model.py:Spy", "weights": "w.pt", "normalize": "none"}
    }
    project.change(train={"dataset": {"path": "train.csv"}, "epochs": 1, "batch_size": 400})
    said("train", project.file)
    age, member, income = torch.load(tmp_path / "w.pt")["seen"].numpy().T
    assert set(member) == {1}
    assert stats.kstest(age, "norm", (40, 5)).pvalue > 1e-3
    assert stats.kstest(income, "norm", (1000, 10_000)).pvalue > 1e-3

    (tmp_path / "w.pt").unlink()
    pd.DataFrame(rows | {"defaulted": ["yes"] * 400}).to_csv(tmp_path / "train.csv", index=False)
    assert "'yes' gets the number that 'no' has" in command("train", project.file).stderr


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"dataset": {"units": {"agee": 1}}}, "did you mean 'age'"),
        ({"dataset": {"units": {"age": 1, "AGE": 2}}}, "one feature in two ways"),
        ({"dataset": {"units": [1, 2]}}, "lists 2 numbers, but there are 3 features"),
        ({"dataset": {"units": {"age": 0}}}, "belongs under 'fixed'"),
        ({"dataset": {"fixed": [3]}}, "names '3', which is not one of the features"),
        ({"dataset": {"fixed": [0, 1, 2]}}, "names every feature"),
        ({"dataset": {"units": "std", "x": ["age", "member", "one"]}}, "one has a deviation of 0"),
        ({"noise": {"measure": "gaussian", "sigma": 1, "levels": 2}}, "one grid for all features"),
        ({"dataset": {"units": 1}, "noise": {"measure": "split", "std": 1}}, "add 'bounds"),
        ({"certify": {"within_bounds": True}}, "within_bounds: the dataset has no bounds"),
        ({"models": {"linear": {"build": "model.py:build", "clamp": True}}}, "has no bounds"),
    ],
)
def test_refusals(tmp_path, sections, message):
    project = project_of(tmp_path, LOANS.assign(one=1), x=["age", "member", "income"])
    project.sweep["noise"] = sections.get("noise", project.sweep["noise"])
    with pytest.raises(InputError, match=message):
        project.submit(**sections)


def test_a_missing_class_is_not_numbered_over(tmp_path):
    with pytest.raises(InputError, match=r"2 classes, but the table's labels name 1 \(yes\)"):
        project_of(tmp_path, LOANS.query("defaulted == 'yes'")).submit()


def test_many_units_get_a_short_name_of_their_own():
    assert units_name((2.0,) * 99 + (0.0,), None) == "x[99]=fixed, all others=2"
    names = {units_name((*map(float, range(1, 99)), 0.0, last), None) for last in (1.0, 2.0)}
    assert len(names) == 2
    assert all("and 92 more with 1 fixed" in name for name in names)


def test_the_manual_leads_to_its_threat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, language in {"loans.csv": "csv", "risk.py": "python", "loans.yaml": "yaml"}.items():
        (tmp_path / name).write_text(blocks("docs/features.md", language)[0])
    for line in blocks("docs/features.md", "sh")[0].splitlines():
        assert " ".join(blocks("docs/features.md", "text")[0].split()) in said(
            *shlex.split(line)[1:]
        )
    assert raycert.open_run("runs/loans").certificates["correct"].to_numpy().all()
