"""docs/recipes.md, run as it stands."""

import re
import shutil

import duckdb
import pytest

from raycert.report.report import Report
from tests.runs import Chosen, make_run
from tests.support import ROOT


def recipes(language):
    text = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def results(tmp_path, monkeypatch):
    """Two cells, one unfinished, whose first votes are stored twice."""
    monkeypatch.chdir(tmp_path)
    cells = Chosen([1, 0.9, 0.7, 0], model="a"), Chosen([1, 0.5, None, None], model="b")
    made = make_run("runs/cifar", *cells, radii={"l2": [0, 1], "linf": [0.1]})
    votes = tmp_path / "runs" / "cifar" / "votes"
    shutil.copy(next(votes.iterdir()), votes / "retried.parquet")
    return made


def test_the_pandas_recipes(results):
    found = {}
    for recipe in recipes("python"):
        exec(recipe, found)
    assert found["table"].to_numpy().tolist() == [[0.75, 0.25], [0.25, 0.25]]
    assert found["cells"]["at_0.4"].tolist() == [0.5, 0.25]
    assert found["by_class"].to_numpy().tolist() == [[0.5, 4], [0.5, 2]]
    assert found["suspects"][["model", "example"]].to_numpy().tolist() == [["a", 3]]


def test_the_duckdb_recipes(results):
    table, radii, cost, unfinished = (duckdb.sql(recipe).fetchall() for recipe in recipes("sql"))
    assert [row[3:] for row in table] == [(0.75, 0.25), (0.25, 0.25)]
    curves = [c for c in Report([results]).curves if c.norm == "l2" and c.certificate != "tv"]
    assert [row[3] for row in radii] == pytest.approx([curve.average_radius for curve in curves])
    assert [row[3] for row in cost] == [4400, 2200]
    assert unfinished == [("b", "gaussian", 0.5, 2, 4)]
