import shlex
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from raycert import open_run
from raycert.data import open_dataset
from raycert.demo import FILES, NAMES, write_demo
from raycert.sweep.dataset import Dataset
from tests.runs import raycert

pytestmark = pytest.mark.slow

DEBIAN = "/usr/share/datasets/fashion-mnist"


def shorten(folder, limit):
    write_demo(folder)
    sweep = folder / "sweep.yaml"
    sweep.write_text(sweep.read_text().replace("limit: 200", f"limit: {limit}"))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "it's [here]"
    shorten(folder, 24)
    result = raycert("demo", folder, "--inline")
    assert result.exit_code == 0
    return folder, result


def test_the_table_teaches_what_the_sweep_says(demo):
    folder, result = demo
    assert "with your sweep.yaml" in result.stderr
    rows = open_run(folder / "run").accuracy.to_pandas()
    table = rows.set_index(["norm", "radius", "measure", "certificate"]).certified_accuracy
    table = table.sort_index()
    assert len(table["l2", 0.0]) == 6
    assert table["l2", 0.0].min() > 0.7
    assert table["l1", 0.6, "uniform_linf"].min() == table["l1", 0.6].max()
    assert table["l2", 0.25, "uniform_linf"].max() == 0
    assert list(table["l2", 1.0].loc[lambda s: s > 0].index) == [("gaussian", "neyman_pearson")]


def test_again_it_samples_nothing_and_restores_only_what_is_missing(demo):
    folder, first = demo
    votes, edited = open_run(folder / "run").votes, (folder / "sweep.yaml").read_text()
    (folder / "model.py").unlink()
    assert raycert("demo", folder, "--inline").stdout == first.stdout
    assert open_run(folder / "run").votes == votes
    assert (folder / "sweep.yaml").read_text() == edited


def test_the_next_commands_run_as_printed(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [line for line in demo[1].stdout.splitlines() if line.startswith("  raycert ")]
    commands = {words[1]: words[1:] for words in map(shlex.split, lines)}
    assert list(commands) == ["report", "check", "attack", "submit"]
    shorter = {"attack": ["--examples", "1"], "submit": ["--inline"]}
    for name, words in commands.items():
        assert raycert(*words, *shorter.get(name, [])).exit_code == 0, words


@pytest.mark.long
def test_an_attack_breaks_no_certificate_until_they_are_inflated(demo, tmp_path):
    run = shutil.copytree(demo[0] / "run", tmp_path / "run")
    honest = raycert("attack", run, "--examples", 6, "--norm", "l2")
    assert honest.exit_code == 0
    assert "Broke 0 of" in honest.stdout
    for file in (run / "certificates").iterdir():
        table = pq.read_table(file).to_pandas()
        table.assign(radius=2 * table.radius).to_parquet(file)
    inflated = raycert("attack", run, "--examples", 12, "--norm", "l2", "--measure", "gaussian")
    assert inflated.exit_code == 1
    assert "FAILED" in inflated.stdout


def test_a_sweep_of_the_users_own_is_neither_replaced_nor_run(tmp_path):
    (tmp_path / "sweep.yaml").write_text("mine")
    for place in (tmp_path, tmp_path / "sweep.yaml"):
        result = raycert("demo", place)
        assert result.exit_code == 2
        assert "name another" in result.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"sweep.yaml": "mine"}


def test_the_shipped_files_are_all_written_and_small(tmp_path):
    assert write_demo(tmp_path) == []
    assert {f.name for f in tmp_path.iterdir()} == {f.name for f in FILES.glob("*.*")} == set(NAMES)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1_500_000


def test_the_images_are_fashion_mnists_first():
    if not (FILES / DEBIAN).is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    whole = open_dataset(Dataset(name="fashion_mnist", root=DEBIAN))
    shipped = open_dataset(Dataset(path=FILES / "fashion-mnist.npz"))
    assert shipped.survey(np.arange(shipped.size))[1] == whole.survey(np.arange(500))[1]
