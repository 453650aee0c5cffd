"""A cell's id changes with all that changes its votes, and with nothing else."""

import copy

import pytest

from raycert import InputError, Sweep
from raycert.sweep import expand
from raycert.sweep.dataset import Dataset
from raycert.sweep.model import Model
from raycert.sweep.noise import NoiseEntry
from raycert.sweep.sweep import Sampling
from tests.sweep import dataset_keys, model_keys
from tests.sweep.dataset_keys import NAMED

BASE = {
    "output": "run",
    "dataset": {"path": "a.npz"},
    "models": {"net": {"build": "a.py:build", "weights": "a.pt", "normalize": "none"}},
    "noise": {"measure": "gaussian", "sigma": 0.5},
    "sampling": {},
}
BALL = {"measure": "uniform_l2", "sigma": None}

# For each field: the keys to set in its section.
CHANGES_VOTES = {
    **dataset_keys.CHANGES_VOTES,
    **model_keys.CHANGES_VOTES,
    "noise.measure": BALL | {"r": 0.5},
    "noise.sigma": {"sigma": 1},
    "noise.r": BALL | {"r": 1},
    "noise.b": {"measure": "laplace", "sigma": None, "b": 0.5},
    "noise.std": {"sigma": None, "std": 1},
    "noise.levels": {"levels": 255},
    "sampling.scheme": {"scheme": "adaptive"},
    "sampling.n0": {"n0": 7},
    "sampling.n": {"n": 7},
    "sampling.seed": {"seed": 7},
}
LEAVES_VOTES = {
    **dataset_keys.LEAVES_VOTES,
    **model_keys.LEAVES_VOTES,
    "sweep.output": {"output": "other"},
    "sweep.certify": {"certify": {"alpha": 0.01}},
    "sweep.resources": {"resources": {"batch_size": 3}},
    "sweep.train": {"train": {"epochs": 3}},
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a": "1", "b": "2", "same": "1"}.items():
        (tmp_path / f"{name}.pt").write_text(content)
        (tmp_path / f"{name}.py").write_text(f"def build():\n    return {content}\n")


def cells(**changes):
    sweep = copy.deepcopy(BASE)
    sections = sweep | {"sweep": sweep, "model": sweep["models"]["net"]}
    for name, keys in changes.items():
        sections[name].update(keys)
        for key in [key for key, value in keys.items() if value is None]:
            del sections[name][key]
    return expand.cells(Sweep(**sweep), (16,))


def cell_id(**changes):
    [cell] = cells(**changes)
    return cell.id


def test_every_field_is_on_one_side():
    kinds = {
        "sweep": Sweep,
        "dataset": Dataset,
        "model": Model,
        "noise": NoiseEntry,
        "sampling": Sampling,
    }
    fields = {f"{name}.{field}" for name, kind in kinds.items() for field in kind.model_fields}
    sections = {"sweep.dataset", "sweep.models", "sweep.noise", "sweep.sampling"}
    assert sorted([*CHANGES_VOTES, *LEAVES_VOTES]) == sorted(fields - sections)


@pytest.mark.parametrize("field", CHANGES_VOTES)
def test_changes_the_id(field):
    assert cell_id(**{field.split(".")[0]: CHANGES_VOTES[field]}) != cell_id()


@pytest.mark.parametrize("field", [field for field, keys in LEAVES_VOTES.items() if keys])
def test_leaves_the_id(field):
    assert cell_id(**{field.split(".")[0]: LEAVES_VOTES[field]}) == cell_id()


def test_files_count_by_their_content():
    assert cell_id(model={"weights": "same.pt", "build": "same.py:build"}) == cell_id()
    assert cell_id(dataset=NAMED | {"root": "moved"}) == cell_id(dataset=NAMED)


def test_bounds_count_where_the_model_clamps_to_them():
    clamp = {"clamp": True}
    assert cell_id(model=clamp, dataset={"bounds": [-1, 1]}) != cell_id(model=clamp)


def test_the_same_noise_by_another_name_is_one_cell():
    both = [BASE["noise"], {"measure": "gaussian", "std": [0.5, "1/2"]}]
    assert cell_id(sweep={"noise": both}) == cell_id()


def test_placeholders_are_filled_for_each_cell(tmp_path):
    (tmp_path / "uniform_l2_0.25.pt").touch()
    [cell] = cells(
        model={"weights": "{measure}_{std:.2f}.pt", "args": {"a": ["{std}"], "b": "s{std} {x}"}},
        noise=BALL | {"std": 0.25},
    )
    assert cell.model.weights == str(tmp_path / "uniform_l2_0.25.pt")
    assert cell.model.args == {"a": [0.25], "b": "s0.25 {x}"}
    assert cell.measure.scale == pytest.approx(0.25 * 18**0.5)


def test_each_seed_is_a_cell_with_the_id_that_its_files_give_it(tmp_path):
    (tmp_path / "s00.pt").write_text("1")
    (tmp_path / "s07.pt").write_text("2")
    found = cells(model={"weights": "s{seed:02d}.pt", "seeds": [0, 7]})
    assert [cell.id for cell in found] == [cell_id(), cell_id(model={"weights": "b.pt"})]
    assert [(cell.name, cell.model.seed) for cell in found] == [("net", 0), ("net", 7)]
    assert found[0].title == "net (seed 0), gaussian sigma=0.5"


def test_only_a_model_with_seeds_has_its_seed_filled_in():
    args = {"a": "{seed}", "b": "s{seed}"}
    assert cells(model={"args": args, "seeds": 0})[0].model.args == {"a": 0, "b": "s0"}
    assert cells(model={"args": args})[0].model.args == args


def test_seeds_with_the_same_weights_are_refused(tmp_path):
    for seed in (0, 1):
        (tmp_path / f"s{seed}.pt").write_text("1")
    with pytest.raises(InputError, match="seeds: 0 and 1 have the same weights"):
        cells(model={"weights": "s{seed}.pt", "seeds": [0, 1]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"seeds": [0, 1]}}, "'seeds' would give the same model"),
        ({"model": {"seeds": [1, 1], "weights": "{seed}.pt"}}, "a seed twice"),
        ({"model": {"weights": "{seed}.pt"}}, "only for a model with 'seeds'"),
        ({"model": {"weights": "w{std}.pt"}, "noise": {"sigma": [1, 2]}}, "(?s)w1.0.pt.*w2.0.pt"),
        ({"model": {"weights": "w{sigma}.pt"}}, "only {measure}, {scale} and {std}"),
        ({"model": {"weights": "w{measure:.2f}.pt"}}, "bad format"),
        (
            {"models": {"twin": BASE["models"]["net"]}},
            "models.twin: is the same classifier as 'net'",
        ),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        cells(**changes)


def test_a_larger_sample_keeps_the_smaller_ones_examples():
    small, large = (Dataset(path="a.npz", sample=n).subset(1000) for n in (10, 100))
    assert (len(small), len(large)) == (10, 100)
    assert set(small) < set(large)
    assert set(small) != set(Dataset(path="a.npz", sample=10, seed=1).subset(1000))
    assert list(Dataset(path="a.npz", start=5, stop=50, every=20, limit=2).subset(99)) == [5, 25]
