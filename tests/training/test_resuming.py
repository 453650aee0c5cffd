import pytest
import torch

from tests.runs import raycert
from tests.training.project import CODE, save_points

MODELS = {"a": {"build": "code.py:deep"}}
WILD = {"loss": "code.py:wild"}
# Three batches an epoch, so that the two measures' turns do not start afresh with each.
NOISE = [{"measure": "gaussian", "sigma": 0.25}, {"measure": "laplace", "b": 0.5}]


def interrupt(project, progress):
    (project.folder / "stop").write_text(str(progress))
    with pytest.raises(KeyboardInterrupt):
        project.train(MODELS, WILD, noise=NOISE)
    (project.folder / "stop").unlink()


def finished_and_undisturbed(project, models=MODELS, train=WILD, **sections):
    sections = {"noise": NOISE} | sections
    finished = project.train(models, train, **sections)
    assert [file.name for file in (project.folder / "made").iterdir()] == ["a.pt"]
    (project.folder / "made/a.pt").unlink()
    return finished, project.train(models, train, **sections)


@pytest.mark.parametrize("stops", [[0.5], [0.5, 0.9]])
def test_resumed_training_gives_the_undisturbed_weights(project, capsys, stops):
    for progress in stops:
        interrupt(project, progress)
    finished, undisturbed = finished_and_undisturbed(project)
    assert finished == undisturbed
    assert f"Resuming after epoch {len(stops)}." in capsys.readouterr().err


def test_a_half_trained_model_is_no_checkpoint(project):
    interrupt(project, 0.9)
    result = raycert("submit", project.file, "--inline")
    assert (result.exit_code, "a.pt does not exist" in result.stderr) == (2, True)


CHANGES = {
    "learning_rate": lambda _: {"train": WILD | {"learning_rate": 0.2}},
    "seed": lambda _: {"train": WILD | {"seed": 1}},
    "noise": lambda _: {"noise": NOISE[0]},
    "units": lambda _: {"dataset": {"path": "test.npz", "units": 2, "bounds": [0, 1]}},
    "model": lambda _: {"models": {"a": MODELS["a"] | {"normalize": "mnist"}}},
    "examples": lambda folder: save_points(folder / "train.npz", 24, 7),
    "code": lambda folder: (folder / "code.py").write_text(CODE.replace("0.2", "0.3")) and None,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_file_from_other_training_is_not_used(project, capsys, name):
    interrupt(project, 0.5)
    changes = CHANGES[name](project.folder) or {}
    finished, undisturbed = finished_and_undisturbed(project, **changes)
    assert finished == undisturbed
    assert name in capsys.readouterr().err.partition("differs in: ")[2].splitlines()[0]


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.mark.parametrize("damage", ["cut short", "code"])
def test_a_damaged_file_is_not_used_and_runs_no_code(project, capsys, damage):
    interrupt(project, 0.5)
    file = project.folder / "made/.a.pt.resume"
    if damage == "code":
        torch.save(Trap(project.folder / "sprung"), file)
    else:
        file.write_bytes(file.read_bytes()[:1000])
    finished, undisturbed = finished_and_undisturbed(project)
    assert finished == undisturbed
    assert "cannot be read" in capsys.readouterr().err
    assert not (project.folder / "sprung").exists()
