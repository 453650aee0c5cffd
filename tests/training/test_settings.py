"""Seeds, a model's own `train`, and a user's loss."""

import re

import numpy as np
import pytest
import torch

from raycert import InputError, Sweep
from raycert.sweep.reader import read_sweep
from raycert.sweep.train import RECIPES
from tests.runs import raycert
from tests.support import ROOT
from tests.training.project import save_points

SEEDED = {"weights": "made/s{seed}.pt", "seeds": [3, 4]}


def test_the_noise_recipe_gives_the_weights_that_the_release_before_recipes_gave(project):
    noise = [{"measure": "gaussian", "sigma": 0.25}, {"measure": "laplace", "b": 0.5}]
    project.train({"a": {}}, {"seed": 5}, noise=noise)
    found = torch.cat([t.flatten() for t in torch.load(project.folder / "made/a.pt").values()])
    expected = [0.211973, -0.344227, 0.831161, 0.267925, 0.381210, -0.329247]
    assert found.tolist() == pytest.approx(expected, abs=1e-5)


def test_each_seed_is_trained_as_train_seed_would(project):
    made = project.train({"s": SEEDED, "four": {"train": {"seed": 4}}}, {"seed": 9})
    assert made["s3"] != made["s4"] == made["four"]


def test_a_models_settings_are_laid_over_the_sweeps(project):
    save_points(project.folder / "other.npz", 16, 2)
    own = {"dataset": {"path": "other.npz"}, "recipe": "noise", "learning_rate": 0.1}
    shared = {"recipe": "consistency", "args": {"lam": 2}, "learning_rate": 0.5}
    made = project.train({"a": {}, "b": {"train": own}, "c": {"train": {"epochs": 3}}}, shared)
    assert made["b"] == project.train({"alone": {}}, own)["alone"]
    assert made["a"] == made["c"] != made["b"]


def test_a_stored_sweep_keeps_a_models_key_that_is_at_its_default(project):
    sweep = read_sweep(project.write({"a": {"train": {"epochs": 10}}}), lambda *_: True)
    stored = Sweep(**sweep.model_dump(mode="json", exclude_defaults=True))
    assert stored.train.under(stored.models["a"].train).epochs == 10


def test_every_recipe_trains_a_model_of_its_own_which_certifies_without_the_loss(project):
    models = {name: {"train": {"recipe": name}} for name in RECIPES}
    assert len(set(project.train(models).values())) == len(RECIPES)
    models["noise"]["train"] = {"loss": "elsewhere.py:loss"}
    assert raycert("submit", project.write(models), "--inline").exit_code == 0


def test_a_users_loss_is_what_is_minimised(project):
    pulled = {"loss": "code.py:pulled", "args": {"to": 0.75}, "epochs": 10, "batch_size": 2}
    made = project.train(
        {"a": {}, "b": {"train": {"loss": "code.py:plain"}}, "c": {"train": pulled}}
    )
    assert made["a"] == made["b"]
    bias = torch.load(project.folder / "made/c.pt")["bias"]
    assert bias.tolist() == pytest.approx([0.75, 0.75], abs=0.01)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"recipe": "consistancy"}, "models.b.train.recipe: .* did you mean 'consistency'"),
        ({"recipe": "smoothadv", "loss": "code.py:plain"}, "remove one of them"),
        ({"recipe": "smoothadv", "args": {"epsilom": 1}}, "b.train.args: .*mean 'epsilon'"),
        ({"recipe": "consistency", "args": {"copies": 1}}, "copies: must be greater"),
        ({"args": {"lam": 1}}, "the recipe 'noise' takes none"),
        ({"loss": "code.py"}, "name a function, as in"),
        ({"loss": "consistency"}, "or choose a 'recipe'"),
        ({"loss": "absent.py:loss"}, "b.train.loss: cannot read .*absent.py"),
        ({"loss": "code.py:plane"}, "did you mean 'plain'"),
        ({"loss": "code.py:pulled"}, "missing a required argument: 'to'"),
        ({"augment": True}, "models.b.train.augment: moves images"),
    ],
)
def test_a_mistake_is_refused_before_any_model_is_trained(project, train, message):
    with pytest.raises(InputError, match=message):
        project.train({"a": {}, "b": {"train": train}})
    assert not (project.folder / "made").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"train": {"loss": "code.py:detached"}}, "must return a tensor of one number"),
        ({"train": {"loss": "code.py:broken"}}, r"no attribute 'labels' at .*code.py, line \d+"),
        ({"train": {"dataset": {"path": "test.npz"}}}, "models.a.train.dataset: it holds 4 of"),
        ({"train": {"epochs": 1}, "weights": None}, "'train' says how to make 'weights'"),
        (SEEDED | {"train": {"seed": 1}}, "remove 'train.seed'"),
        ({"seeds": [0, 1], "args": {"n": "{seed}"}}, r"'a \(seed 0\)', which has another seed"),
    ],
)
def test_a_model_that_cannot_be_trained_so_is_refused(project, model, message):
    with pytest.raises(InputError, match=message):
        project.train({"a": model})


@pytest.mark.parametrize("is_there", [False, True])
def test_two_recipes_cannot_share_a_file(project, is_there):
    if is_there:
        project.train({"a": {}})
    with pytest.raises(InputError, match="is also the file of 'a', which has another 'train'"):
        project.train({"a": {}, "b": {"weights": "made/a.pt", "train": {"recipe": "smoothadv"}}})


def test_a_url_is_refused_with_the_way_that_works(project):
    result = raycert("train", project.write({"a": {}}), "--address", "http://127.0.0.1:1")
    assert (result.exit_code, "with --address auto" in result.stderr) == (2, True)


def test_the_manuals_loss_trains(project):
    page = (ROOT / "docs/train-and-attack.md").read_text()
    [code] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (project.folder / "mine.py").write_text(code)
    own = [{"loss": "mine.py:loss", "args": {"weight": weight}} for weight in (0, 2)]
    made = project.train({"a": {}, "b": {"train": own[0]}, "c": {"train": own[1]}})
    assert made["a"] == made["b"] != made["c"]


def test_a_network_with_too_few_outputs_is_refused(project):
    np.savez(project.folder / "train.npz", x=np.eye(3, 2, dtype=np.float32), y=[0, 1, 2])
    with pytest.raises(InputError, match="one logit for each class"):
        project.train({"a": {}})
