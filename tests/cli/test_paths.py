"""Places that cannot be what a command is told they are."""

import pytest

from tests.projects import Project
from tests.runs import Chosen, make_run, raycert


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "run", Chosen([1]))
    (tmp_path / "log.tsv").write_text("idx label predict radius\n0 1 1 0.5\n")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "dead-link").symlink_to("gone")


@pytest.mark.parametrize("place", ["file", "file/inside", "dead-link"])
@pytest.mark.parametrize(
    "command",
    [
        "plan project/sweep.yaml",
        "submit project/sweep.yaml --inline",
        "demo {} --inline",
        "import log.tsv --output {}",
        "export run --output {}",
        "report run --html {}/page.html",
    ],
)
def test_a_file_where_a_folder_must_go_is_named(tmp_path, command, place):
    Project(tmp_path / "project").change(output=f"../{place}")
    result = raycert(*command.format(place).split())
    assert result.exit_code == 2
    assert f"{place} (a file is in the way)" in result.stderr
    assert (tmp_path / "file").read_text() == "mine"


def test_an_unset_shell_variable_is_not_the_working_folder(tmp_path):
    assert raycert("import", "log.tsv", "--output", "").exit_code == 2
    assert not (tmp_path / "run.json").exists()


def test_a_tilde_without_its_slash_is_a_missing_file():
    assert "cannot read ~no-such-user/a.yaml" in raycert("plan", "~no-such-user/a.yaml").stderr


def test_a_dash_exports_to_stdout():
    assert raycert("export", "run", "--output", "-").stdout.startswith("idx\tlabel")
