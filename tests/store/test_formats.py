"""Runs that an earlier release wrote keep opening, and keep their votes.

Never regenerate these fixtures: a failure here means that users' stored runs would break.
"""

import json
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import raycert
from tests.projects import counts
from tests.runs import raycert as command

# Their theorems have since been tightened, so their radii may gain.
MAY_GAIN = pc.field("measure").isin(["uniform_l1", "laplace"])
GAINING = {"certificates": "radius", "accuracy": "certified"}
STOPPING_RULES = {"format-1": 1, "format-2": 2}  # by which the adaptive runs stopped


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


@pytest.mark.parametrize("name", ["fixed", "adaptive", "imported"])
def test_it_opens_whole(folder, name):
    run = raycert.open_run(folder / name)
    assert run.complete
    for table in ("cells", "certificates", "accuracy"):
        stored = pq.read_table(folder / name / table).sort_by("cell_id")
        found = getattr(run, table).select(stored.column_names).sort_by("cell_id")
        assert len(found) > 0
        if column := GAINING.get(table):
            now, then = (each.filter(MAY_GAIN)[column].to_numpy() for each in (found, stored))
            assert (now >= then * (1 - 1e-9)).all()
            found, stored = found.filter(~MAY_GAIN), stored.filter(~MAY_GAIN)
        assert_frame_equal(found.to_pandas(), stored.to_pandas(), rtol=1e-9, atol=0)
    assert [command(reading, folder / name).exit_code for reading in ("status", "report")] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fixed", "adaptive"])
def test_its_sweep_resumes_without_a_draw_and_would_draw_the_same_again(folder, name, monkeypatch):
    stored = counts(raycert.open_run(folder / name))
    assert counts(raycert.submit(folder / f"{name}.yaml", inline=True)) == stored
    assert json.loads(max(folder.glob(f"{name}/attempts/*")).read_text())["draws"] == 0
    shutil.rmtree(folder / name)
    monkeypatch.setattr("raycert.driver.planning.LATEST_RULE", STOPPING_RULES[folder.name])
    assert counts(raycert.submit(folder / f"{name}.yaml", inline=True)) == stored


def test_a_check_that_stopped_early_keeps_its_verdict():
    run = Path(__file__).parent / "format-2/checked"
    asked = "--norm", "l2", "--radius", 0.25, "--certificate", "neyman_pearson", "--json"
    [finding] = json.loads(command("check", run, "--min-accuracy", 0.5, *asked).stdout)["findings"]
    assert (finding["verdict"], finding["certified"], finding["examples_used"]) == ("PASS", 32, 40)
