"""Bad examples, bad models, bad storage and second drivers."""

import errno
import json
import os
import shutil
import signal

import pandas as pd
import pytest

import raycert
from raycert.driver import backlog, cell_jobs, recorder, workers
from raycert.store import journal
from raycert.work import Lost, Outcome, Unit
from tests.projects import LINEAR, Project, counts
from tests.runs import raycert as command

FRAGILE = """
class Fragile(torch.nn.Module):
    def __init__(self, w, how):
        super().__init__()
        self.layer, self.how = build(w), how

    def forward(self, x):
        far = x[:, 1:2] > 51.5  # three deviations past an example at 50
        if self.how == "raise" and far.any():
            raise RuntimeError("too far")
        return torch.where(far, torch.nan, self.layer(x))
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def on_units(monkeypatch, interfere):
    """Let `interfere(unit, outcome)` replace how each unit ended."""
    step = workers.InlinePool.step

    def watched(pool, next_job):
        ended = step(pool, next_job)
        return [interfere(o.job, o) if isinstance(o.job, Unit) else o for o in ended]

    monkeypatch.setattr(workers.InlinePool, "step", watched)


def one_block_units(monkeypatch):
    monkeypatch.setattr(cell_jobs, "UNIT_SECONDS", 1e-9)
    monkeypatch.setattr(cell_jobs, "SHORTEST_UNIT_SECONDS", 1e-9)


@pytest.mark.parametrize(("how", "reason"), [("nan", "non-finite"), ("raise", "too far")])
def test_a_rare_fault_fails_its_example_alone_and_stays_in_the_denominator(tmp_path, how, reason):
    project = Project(tmp_path, model=LINEAR + FRAGILE)
    project.x[7, 1] = 50
    project.save_data(project.x, project.y)
    model = {"build": "model.py:Fragile", "args": {"w": [1.0, 0, 0, 0], "how": how}}
    project.change(models={"linear": model}, sampling={"n": 10_000})
    ended = command("submit", project.file, "--inline")
    assert ended.exit_code == 1

    run = raycert.open_run(project.output)
    [failure] = run.failures.to_pylist()
    assert (failure["example"], reason in failure["reason"]) == (7, True)
    row = run.accuracy.to_pylist()[0]
    assert (row["examples"], row["examples_done"]) == (12, 11)
    assert row["certified_accuracy"] == row["certified"] / 12
    assert 7 not in run.certificates["example"].to_pylist()
    assert "example 7" in command("status", project.output).stdout


def test_a_later_submit_tries_a_failed_example_again(project, monkeypatch):
    with monkeypatch.context() as patch:
        poisoned = lambda unit: any(piece.example == 5 for piece in unit.pieces)  # noqa: E731
        on_units(
            patch, lambda unit, ended: Outcome(unit, Lost("died")) if poisoned(unit) else ended
        )
        assert project.submit().failures["example"].to_pylist() == [5]
    run = project.submit()
    assert project.last_attempt()["draws"] == 320
    assert (run.complete, len(run.failures)) == (True, 0)


def test_an_input_that_kills_the_preflight_fails_alone(project, monkeypatch):
    step = workers.InlinePool.step

    def dies_on_example_3(pool, next_job):
        [(job, result)] = step(pool, next_job)
        touched = getattr(job, "examples", None) or [p.example for p in getattr(job, "pieces", ())]
        return [Outcome(job, Lost("died") if 3 in touched else result)]

    monkeypatch.setattr(workers.InlinePool, "step", dies_on_example_3)
    assert project.submit().failures["example"].to_pylist() == [3]


def test_a_cell_where_every_unit_is_lost_is_given_up_early(tmp_path, monkeypatch):
    units = []
    on_units(monkeypatch, lambda unit, _: units.append(unit) or Outcome(unit, Lost("died")))
    with pytest.raises(raycert.InputError, match="every example so far has failed: died"):
        Project(tmp_path, 2000).submit()
    assert len(units) < 1000


def test_many_earlier_failures_do_not_keep_a_run_from_growing(tmp_path, monkeypatch):
    def first_30_fail(unit, ended):
        return Outcome(unit, Lost("died")) if unit.pieces[0].example < 30 else ended

    on_units(monkeypatch, first_30_fail)
    monkeypatch.setattr(backlog, "MAX_PIECES", 2)
    project = Project(tmp_path, 80)
    project.submit(dataset={"start": 30, "stop": 60})
    run = project.submit(dataset={"start": 0, "stop": 80})
    assert run.failures["example"].to_pylist() == list(range(30))
    assert run.accuracy["examples_done"][0].as_py() == 50


def test_a_model_that_cannot_load_fails_its_own_cells_only(project):
    (project.folder / "broken.py").write_text("def build():\n    raise KeyError('no such layer')\n")
    run = project.submit(models={"broken": {"build": "broken.py:build"}})
    [failure] = run.failures.to_pylist()
    assert (failure["model"], failure["example"]) == ("broken", None)
    assert "no such layer" in failure["reason"]
    done = run.accuracy.to_pandas().groupby("model").examples_done.max().to_dict()
    assert done == {"linear": 12, "broken": 0}
    assert (
        json.loads(command("status", project.output, "--json").stdout)["cells"][1]["failed"] == 12
    )


def test_a_label_outside_the_models_classes_is_refused_before_sampling(tmp_path):
    project = Project(tmp_path, 500)
    project.y[333] = 2
    project.save_data(project.x, project.y)
    with pytest.raises(raycert.InputError, match="label 2, but the model has 2 classes"):
        project.submit()
    assert project.stored_rows() == 0


def test_votes_for_other_data_than_the_drivers_are_dropped(project, monkeypatch):
    def other_copy(unit, ended):
        tallies = ended.result.tallies
        tallies[:] = [t._replace(input_digest="x") if t.piece.example == 2 else t for t in tallies]
        return ended

    on_units(monkeypatch, other_copy)
    run = project.submit()
    assert run.failures["example"].to_pylist() == [2]
    assert 2 not in run.votes["example"].to_pylist()


@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_an_answer_that_arrives_twice_counts_once(project, monkeypatch, scheme):
    expected = counts(project.submit(sampling={"scheme": scheme, "n": 9000}))

    def twice(unit, ended):
        ended.result.tallies.extend(list(ended.result.tallies))
        return ended

    one_block_units(monkeypatch)
    on_units(monkeypatch, twice)
    assert counts(project.submit(output="twice")) == expected


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_even_the_draws_of_an_unfinished_stage(tmp_path, monkeypatch, number):
    project = Project(tmp_path, 1).change(sampling={"n": 50_000}, resources={"batch_size": 64})
    handler = signal.getsignal(number)

    def stop_midway(unit, ended):
        if unit.pieces[-1].stop > 20_000:
            signal.raise_signal(number)
        return ended

    with monkeypatch.context() as patch:
        one_block_units(patch)
        on_units(patch, stop_midway)
        assert command("submit", project.file, "--inline").exit_code == 128 + number
    assert signal.getsignal(number) == handler
    first = project.last_attempt()
    assert (first["outcome"], first["draws"]) == ("interrupted", 20 + 20_480)

    resumed = counts(project.submit())
    assert project.last_attempt()["draws"] == 50_000 - 20_480
    assert resumed == counts(project.submit(output="undisturbed"))


def test_tables_are_readable_from_the_first_unit_on_and_first_votes_come_at_once(
    project, monkeypatch
):
    seen = []

    def read_all(unit, ended):
        tables = ("votes", "cells", "certificates", "accuracy")
        seen.append([len(pd.read_parquet(project.output / table)) for table in tables])
        return ended

    one_block_units(monkeypatch)
    on_units(monkeypatch, read_all)
    project.submit(resources={"batch_size": 8})
    assert seen[:2] == [[0, 1, 0, 6], [1, 1, 0, 6]]


def fail_to_sync(monkeypatch, when):
    sync = os.fsync

    def full(descriptor):
        if when():
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)


def test_a_full_disk_leaves_no_partial_file_and_the_run_resumes(project, monkeypatch):
    project.change(resources={"wait_timeout": 0.01, "batch_size": 8})
    with monkeypatch.context() as patch:
        one_block_units(patch)
        fail_to_sync(patch, project.stored_rows)
        ended = command("submit", project.file, "--inline")
    assert (ended.exit_code, "No space left" in ended.stderr) == (1, True)
    assert not list(project.output.glob("staging/*.unfinished"))
    assert len(pd.read_parquet(project.output / "votes")) == 1
    assert counts(project.submit()) == counts(project.submit(output="undisturbed"))


def test_a_passing_outage_loses_and_repeats_nothing(project, monkeypatch):
    syncs = iter(range(10**6))
    one_block_units(monkeypatch)
    monkeypatch.setattr(recorder, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(recorder.time, "sleep", lambda _: None)
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 5)
    fail_to_sync(monkeypatch, lambda: project.stored_rows() and next(syncs) % 13 == 0)
    assert project.submit(resources={"batch_size": 8}).complete
    assert project.stored_rows() == 24
    assert len(list(project.output.glob("votes/*"))) < 12


def test_a_stage_is_stored_before_its_parts_are_dropped(tmp_path, monkeypatch):
    project = Project(tmp_path, 1).change(
        sampling={"n": 5 * 1024}, resources={"wait_timeout": 0.01, "batch_size": 8}
    )
    append = journal.Journal.append

    def full_at_the_long_stage(writer, votes):
        if 1 in votes["stage"].to_pylist():
            raise OSError(errno.ENOSPC, "No space left on device")
        append(writer, votes)

    with monkeypatch.context() as patch:
        one_block_units(patch)
        patch.setattr(recorder, "COMMIT_SECONDS", 0)
        patch.setattr(journal.Journal, "append", full_at_the_long_stage)
        with pytest.raises(raycert.RaycertError, match="No space"):
            project.submit()
    assert project.submit().complete
    assert project.last_attempt()["draws"] == 1024


def test_repeated_rows_never_add_up(project):
    alone = project.submit()
    expected = alone.certificates
    for file in list(project.output.glob("votes/*")):
        shutil.copy(file, file.with_name(f"other-{file.name}"))
    assert project.stored_rows() == 48
    assert raycert.open_run(project.output).certificates == expected


@pytest.mark.slow
def test_two_drivers_on_one_output_take_turns(project):
    project.change(sampling={"n": 200_000})
    drivers = [project.start("--inline") for _ in range(2)]
    for driver in drivers:
        _, errors = driver.communicate(timeout=120)
        assert driver.returncode == 0, errors
    assert project.stored_rows() == 24
