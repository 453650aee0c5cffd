"""The pool's book-keeping, on a scripted Ray: these cases take more nodes than a test can start."""

from types import SimpleNamespace

import pytest
from ray.exceptions import ActorDiedError

from raycert.cluster import pauses
from raycert.cluster import pool as module
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import CellError, Lost, Probe, Unit

UNIT = Unit(SimpleNamespace(id="1", classifier_id="net", title="the cell"), (), 0)
PROBE = Probe(UNIT.cell, (), 0)


class Node:
    def __init__(self, cpus, gpus=0, start=None, run="votes"):
        start = start or f"n{id(self)}"
        self.resources, self.answers = {"CPU": cpus, "GPU": gpus}, {"start": start, "run": run}
        self.answers["ping"] = start
        self.actors = []

    def die(self):
        """As with the real Ray, it stays listed for a while, and takes no new actors."""
        self.answers = dict.fromkeys(self.answers, ActorDiedError())
        self.actors += [None] * self.resources["CPU"]


class Actor:
    def __init__(self, gpus):
        self.gpus, self.node = gpus, None

    def __getattr__(self, method):
        return SimpleNamespace(remote=lambda *_: Call(self, method))


class Call:
    def __init__(self, actor, method):
        self.actor, self.method = actor, method


class Ray:
    """It is also the clock, on which every wait takes its whole time-out."""

    def __init__(self, nodes):
        self.cluster, self.now, self.told = list(nodes), 1.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def nodes(self):
        return [{"Alive": True, "Resources": node.resources} for node in self.cluster]

    def remote(self, _):
        def options(num_cpus, num_gpus):
            return SimpleNamespace(remote=lambda: Actor(num_gpus))

        return SimpleNamespace(options=options)

    def wait(self, calls, timeout, num_returns=1):
        self.sleep(timeout)
        for actor in (call.actor for call in calls):
            for node in self.cluster:
                fits = len(node.actors) < node.resources["GPU" if actor.gpus else "CPU"]
                if fits and not actor.node:
                    actor.node = node
                    node.actors.append(actor)
        return [call for call in calls if call.actor.node], []

    def get(self, call, timeout):
        if isinstance(answer := call.actor.node.answers[call.method], ActorDiedError):
            raise answer
        return answer

    def kill(self, actor):
        if actor.node:
            actor.node.actors.remove(actor)


@pytest.fixture
def start(monkeypatch):
    def make(*nodes, **resources):
        ray = Ray(nodes)
        monkeypatch.setattr(module, "ray", ray)
        monkeypatch.setattr(module, "time", ray)
        monkeypatch.setattr(pauses, "time", ray)
        pool = module.RayPool(Resources(**resources), ray.told.append, local=False)
        idle(pool)
        return ray, pool

    return make


def idle(pool, steps=20):
    for _ in range(steps):
        assert not pool.step(lambda _: None)


def tries(pool, job=UNIT):
    """The results of one job, handed out again for as long as it is lost."""
    results, waiting = [], [job]
    for _ in range(100):
        for _, result in pool.step(lambda _: waiting.pop() if waiting else None):
            results.append(result)
            waiting.extend([job] * isinstance(result, Lost))
    return results


def test_a_lost_nodes_idle_actors_cost_a_job_one_try(start):
    ray, pool = start(Node(1), Node(8))
    ray.cluster[1].die()
    assert [type(result) for result in tries(pool)] == [Lost, str]


def test_a_node_that_cannot_work_is_named_once_and_left_out(start):
    ray, pool = start(Node(1), Node(2, start=InputError("on node b: no CUDA")))
    assert tries(pool) == ["votes"]
    assert ray.told == ["Warning: on node b: no CUDA. Other workers carry on."]


def test_if_no_node_can_work_the_reason_is_raised(start):
    with pytest.raises(InputError, match="no CUDA"):
        start(Node(2, start=InputError("on node b: no CUDA")))


def test_actors_that_never_start_are_given_up(start):
    with pytest.raises(RaycertError, match=r"workers do not start: .* every node"):
        start(Node(8, start=ActorDiedError()))


@pytest.mark.parametrize("job", [UNIT, PROBE])
def test_a_node_without_the_files_costs_a_job_one_try(start, job):
    _, pool = start(Node(1), Node(8, run=CellError("no such file")))
    assert [type(result) for result in tries(pool, job)] == [Lost, str]


def test_a_cell_under_way_fails_once_every_node_has_failed_it(start):
    _, pool = start(*(Node(2, start=name, run=CellError("weights are gone")) for name in "abc"))
    results = tries(pool)
    assert [type(result) for result in results] == [Lost, Lost, CellError]
    assert str(results[-1]) == "on node a: weights are gone"


def test_a_model_that_two_nodes_cannot_load_fails_and_idles_no_node(start):
    _, pool = start(*(Node(2, run=CellError("no such layer")) for _ in range(5)))
    assert [type(result) for result in tries(pool, PROBE)] == [Lost, CellError]
    assert len(pool.step(lambda _: UNIT)) == 10


def test_a_worker_that_failed_a_cell_comes_back(start):
    ray, pool = start(Node(1), Node(1, run=CellError("the store is down")))
    assert [type(result) for result in tries(pool)] == [Lost, str]
    ray.cluster[1].answers["run"] = "more votes"
    ray.sleep(pauses.PAUSE_SECONDS)
    idle(pool)
    assert {result for _, result in pool.step(lambda _: UNIT)} == {"votes", "more votes"}


def test_work_moves_to_gpus_when_they_join_and_waits_for_them_when_they_leave(start):
    ray, pool = start(Node(4, run="on a CPU"), wait_timeout=60)
    assert tries(pool) == ["on a CPU"]
    ray.cluster.append(Node(8, gpus=2, run="on a GPU"))
    idle(pool)
    assert [result for _, result in pool.step(lambda _: UNIT)] == ["on a GPU"] * 2
    ray.cluster.pop().die()
    assert [type(result) for result in tries(pool)] == [Lost]
    assert ray.told[-1] == "Waiting up to 60 s for a node with 1 CPU and 1 GPU free."
    with pytest.raises(RaycertError, match="no worker started within 'wait_timeout'"):
        idle(pool, 400)


def test_actors_that_await_a_node_do_not_shrink_the_units(start):
    _, pool = start(Node(2), workers=1000)
    assert pool.size == 2
