"""Sampling goes on beside slow writes, and nothing is lost for it."""

import signal
import threading
import time
from unittest.mock import Mock

import pytest

from raycert import RaycertError, open_run
from raycert.analysis.results import Results
from raycert.driver import cell_jobs, recorder, workers
from raycert.driver.background import Background
from raycert.store import schemas
from raycert.store.folder import RunFolder
from raycert.store.journal import Journal
from raycert.store.store import Store
from raycert.work import Unit
from tests.projects import Project

PATIENCE = 60  # seconds, which only a test that fails waits for


@pytest.fixture
def project(tmp_path, monkeypatch):
    """24 units of one stage each."""
    monkeypatch.setattr(cell_jobs, "UNIT_SECONDS", 1e-9)
    monkeypatch.setattr(cell_jobs, "SHORTEST_UNIT_SECONDS", 1e-9)
    monkeypatch.setattr(recorder, "COMMIT_SECONDS", 0)
    return Project(tmp_path).change(resources={"batch_size": 8})


def after_each_unit(monkeypatch, act):
    """Call `act` with the number of units so far, and return the list that they are put in."""
    step, units = workers.InlinePool.step, []

    def counted(pool, next_job):
        ended = step(pool, next_job)
        for outcome in ended:
            if isinstance(outcome.job, Unit):
                units.append(outcome.job)
                act(len(units))
        return ended

    monkeypatch.setattr(workers.InlinePool, "step", counted)
    return units


def before_call(monkeypatch, owner, name, number, act):
    method, calls = getattr(owner, name), iter(range(1, 10**6))

    def preceded(*arguments):
        if next(calls) == number:
            act()
        return method(*arguments)

    monkeypatch.setattr(owner, name, preceded)


def test_sampling_goes_on_beside_a_commit_and_stops_when_the_next_is_due(project, monkeypatch):
    units, wait = after_each_unit(monkeypatch, lambda _: None), Background.wait
    driver_waits, sampled_by_then = threading.Event(), []

    def noting(background):
        if len(units) > 5 and background.is_busy:
            driver_waits.set()
        wait(background)

    def stall():
        driver_waits.wait(PATIENCE)
        sampled_by_then.append(len(units))

    monkeypatch.setattr(Background, "wait", noting)
    before_call(monkeypatch, Journal, "append", 5, stall)
    assert project.submit().complete
    assert (sampled_by_then, project.stored_rows()) == ([6], 24)


def test_votes_are_stored_while_publishing_hangs(project, monkeypatch):
    all_but_one, stored_by_then = threading.Event(), []

    def stall():
        all_but_one.wait(PATIENCE)
        stored_by_then.append(project.stored_rows())

    monkeypatch.setattr(recorder, "PUBLISH_SECONDS", 0)
    monkeypatch.setattr(recorder, "PUBLISH_SHARE", 1e9)
    before_call(monkeypatch, Results, "publish", 2, stall)
    before_call(monkeypatch, Journal, "append", 24, all_but_one.set)
    assert project.submit().complete
    assert stored_by_then[0] >= 23


@pytest.mark.parametrize("where", [(Journal, "append", 5), (Results, "publish", 2)])
def test_an_error_beside_the_loop_ends_the_submit_and_loses_no_vote(project, monkeypatch, where):
    failed = threading.Event()

    def fail():
        failed.set()
        raise KeyError("in the background")

    monkeypatch.setattr(recorder, "PUBLISH_SECONDS", 0)
    monkeypatch.setattr(recorder, "PUBLISH_SHARE", 1e9)
    before_call(monkeypatch, *where, fail)
    units = after_each_unit(monkeypatch, lambda count: count == 6 and failed.wait(PATIENCE))
    with pytest.raises(KeyError, match="in the background"):
        project.submit()
    assert (project.stored_rows(), project.last_attempt()["outcome"]) == (len(units), "failed")


def test_an_interrupt_during_a_commit_stores_both_its_votes_and_later_ones(project, monkeypatch):
    interrupted = threading.Event()

    def interrupt():
        interrupted.set()
        raise KeyboardInterrupt

    before_call(monkeypatch, Journal, "append", 5, lambda: interrupted.wait(PATIENCE))
    before_call(monkeypatch, recorder.Recorder, "commit", 7, interrupt)
    units = after_each_unit(monkeypatch, lambda _: None)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        project.submit()
    assert len(units) == project.stored_rows() == len(open_run(project.output).votes) == 6
    assert set(threading.enumerate()) <= threads


def test_a_kill_between_any_two_writes_would_lose_no_stored_draw(tmp_path, project, monkeypatch):
    project = Project(tmp_path / "long", 2)
    project.change(sampling={"n": 3 * 1024}, resources={"batch_size": 8})
    write, stored = RunFolder.write, []

    def noting(folder, name, content):
        write(folder, name, content)
        if name.startswith(("votes/", "staging/parts")):
            store = open_run(project.output)._results.store
            whole = {(row["example"], row["stage"]): row["n"] for row in store.votes().to_pylist()}
            parts = [
                p for p in store.parts().to_pylist() if (p["example"], p["stage"]) not in whole
            ]
            stored.append(sum(whole.values()) + sum(part["n"] for part in parts))
            assert not whole or store.manifest().cells[0].num_classes == 2

    monkeypatch.setattr(RunFolder, "write", noting)
    project.submit()
    assert stored == sorted(stored)
    assert sorted(set(stored)) == [0, 20, 1044, 2068, 3092, 3112, 4136, 5160, 6184]


def signal_twice():
    for _ in range(2):
        signal.raise_signal(signal.SIGTERM)


def test_a_second_signal_while_a_slow_commit_ends_loses_no_later_vote(project, monkeypatch):
    close, may_end = Background.close, threading.Event()

    def closing(background):
        if units and not closes:
            closes.append(background)
            signal.raise_signal(signal.SIGTERM)
        may_end.set()
        close(background)

    closes = []
    before_call(monkeypatch, Journal, "append", 5, lambda: may_end.wait(PATIENCE))
    before_call(monkeypatch, recorder.Recorder, "commit", 7, signal_twice)
    monkeypatch.setattr(Background, "close", closing)
    units = after_each_unit(monkeypatch, lambda _: None)
    with pytest.raises(KeyboardInterrupt):
        project.submit()
    assert len(units) == project.stored_rows() == 6
    assert project.last_attempt()["outcome"] == "interrupted"


def test_a_third_signal_does_not_claim_that_the_last_votes_are_stored(project, monkeypatch):
    def stop(count):
        if count == 3:
            monkeypatch.setattr(recorder, "COMMIT_SECONDS", PATIENCE)
        if count == 5:
            monkeypatch.setattr(Journal, "append", lambda *_: signal.raise_signal(signal.SIGTERM))
            signal.raise_signal(signal.SIGTERM)

    units = after_each_unit(monkeypatch, stop)
    with pytest.raises(KeyboardInterrupt, match="The last votes may not be stored"):
        project.submit()
    assert 0 < project.stored_rows() < len(units)


def test_a_second_signal_does_not_wait_for_an_outage_to_end(project, monkeypatch):
    def down(*_):
        if threading.current_thread() is threading.main_thread() and not tries:
            tries.append(None)
            signal.raise_signal(signal.SIGTERM)
        raise OSError("down")

    def stop(count):
        if count == 3:
            monkeypatch.setattr(recorder, "COMMIT_SECONDS", PATIENCE)
        if count == 5:
            monkeypatch.setattr(Store, "write_attempt", down)
            signal.raise_signal(signal.SIGTERM)

    tries = []
    after_each_unit(monkeypatch, stop)
    monkeypatch.setattr(recorder, "time", Mock(wraps=time, sleep=Mock(side_effect=AssertionError)))
    with pytest.raises((RaycertError, KeyboardInterrupt), match="cannot write"):
        project.submit()


def test_a_second_signal_loses_no_stored_part_of_a_stage_that_is_just_whole(tmp_path, project):
    project = Project(tmp_path / "long", 1)
    project.change(sampling={"n": 3 * 1024}, resources={"batch_size": 8})
    with pytest.MonkeyPatch.context() as patch:
        before_call(patch, schemas, "summed", 1, signal_twice)
        with pytest.raises(KeyboardInterrupt):
            project.submit()
    assert open_run(project.output).votes["n"].to_pylist() == [20, 3 * 1024]


def test_a_task_is_waited_for_again_after_an_interrupt(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    background, waits, main = Background(), threading.Event(), threading.main_thread()
    ended = []

    def task():
        time.sleep(0.05)  # for `close` to begin its wait
        signal.pthread_kill(main.ident, signal.SIGINT)
        waits.wait(PATIENCE)
        time.sleep(0.05)
        ended.append(True)

    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        background.start(task)
        background.close()
    waits.set()
    background.close()
    assert ended
