"""`train --address auto` on a real head and a real worker node."""

import pytest

from tests.training.project import CODE, Project

pytestmark = pytest.mark.slow

DYING = """
def dying(model, batch):
    import os
    mortal = pathlib.Path(__file__).with_name("mortal")
    if mortal.exists() and batch.progress > 0.5:
        mortal.unlink()
        os._exit(1)
    return plain(model, batch)
"""


@pytest.mark.long
def test_tasks_outlive_a_death_and_a_failure_and_give_the_local_weights(cluster, raycert, tmp_path):
    project = Project(tmp_path)
    (tmp_path / "code.py").write_text(CODE + DYING)
    models = {"a": {"train": {"recipe": "smoothadv"}}, "b": {"train": {"loss": "code.py:dying"}}}
    expected = project.train(models)
    files = [tmp_path / f"made/{name}.pt" for name in models]
    for file in files:
        file.unlink()
    (tmp_path / "mortal").touch()
    cluster.keep(1)
    sweep = project.write({"bad": {"train": {"loss": "code.py:broken"}}} | models)
    driver = raycert("train", sweep, "--address", "auto").ends_with(2)
    assert sorted(driver.out.splitlines()) == list(map(str, files))
    assert {file.stem: file.read_bytes() for file in files} == expected
    assert "b.pt: Resuming after epoch 1." in driver.log
    assert "models.bad: cannot be trained" in driver.log.splitlines()[-1]
