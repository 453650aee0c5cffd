"""`status` tells a running submit from a killed one, and `--watch` follows it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from raycert.analysis.status import state_of
from tests.projects import Project
from tests.runs import raycert


def state(run):
    return json.loads(raycert("status", run, "--json").stdout)["state"]


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr("raycert.cli.watch.LOOK_SECONDS", 0.02)
    monkeypatch.setattr("raycert.progress.LINE_SECONDS", 0.02)


@pytest.mark.slow
def test_a_submit_is_followed_from_before_its_start_to_its_kill(tmp_path, monkeypatch):
    project = Project(tmp_path, examples=5000).change(sampling={"n": 10**6})
    seen = []
    with project.start("--inline") as process:

        def kill_at_first_progress(watch, share_done, text):
            seen.append((text, state(project.output)))
            process.kill()
            process.wait()

        monkeypatch.setattr("raycert.cli.watch.Watch._show", kill_at_first_progress)
        try:
            watched = raycert("status", project.output, "--watch")
        finally:
            process.kill()
    [(text, state_then)] = seen
    assert "of 5,000 examples" in text
    assert (state_then, state(project.output)) == ("running", "killed")
    assert "Waiting up to" in watched.stderr
    assert "The last submit was killed" in watched.stdout


def test_watching_an_ended_run_is_its_status(tmp_path):
    project = Project(tmp_path)
    project.submit()
    assert state(project.output) == "ended"
    watched = raycert("status", project.output, "--watch")
    assert (watched.stdout, watched.stderr) == (raycert("status", project.output).stdout, "")


def test_watching_gives_up_where_no_run_appears(tmp_path, monkeypatch):
    monkeypatch.setattr("raycert.cli.watch.START_SECONDS", 0.1)
    assert raycert("status", tmp_path / "typo", "--watch").exit_code == 2
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(("minutes", "expected"), [(4, "running"), (6, "killed")])
def test_an_object_store_goes_by_the_latest_write(minutes, expected):
    class Remote:
        location = "s3://bucket/run"

        def attempts(self):
            updated = datetime.now(UTC) - timedelta(minutes=minutes)
            return [{"started": "2020-01-01", "updated": updated.isoformat(), "finished": None}]

    assert state_of(Remote()) == expected
