"""The pool's book-keeping, on a scripted Ray: these cases take more nodes than a test can start."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from ray.exceptions import ActorDiedError

from raycert.cluster import actor as real_actor
from raycert.cluster import pauses
from raycert.cluster import pool as module
from raycert.cluster.actor import Unfit
from raycert.errors import InputError, RaycertError
from raycert.sweep.sweep import Resources
from raycert.work import CellError, Lost, Probe, Unit


@dataclass(frozen=True)
class Cell:
    id: str = "1"
    classifier_id: str = "net"
    title: str = "the cell"
    int8_sha256: str | None = None
    int8_model: bytes | None = None


UNIT = Unit(Cell(), (), 0)
PROBE = Probe(UNIT.cell, (), 0)


class Node:
    def __init__(self, cpus, gpus=0, start=None, run="votes", unfit=None, has_cuda=True):
        self.id, self.has_cuda = f"n{id(self)}", has_cuda
        start = Unfit(self.id, unfit) if unfit else start or self.id
        self.resources, self.answers = {"CPU": cpus, "GPU": gpus}, {"start": start, "run": run}
        self.answers["ping"] = start
        self.actors = []

    def die(self):
        """As with the real Ray, it stays listed for a while, and takes no new actors."""
        self.answers = dict.fromkeys(self.answers, ActorDiedError())
        self.actors += [None] * self.resources["CPU"]


class Actor:
    def __init__(self, gpus):
        self.gpus, self.node, self.calls = gpus, None, []

    def __getattr__(self, method):
        return SimpleNamespace(remote=lambda *arguments: self._called(method, arguments))

    def _called(self, method, arguments):
        self.calls.append((method, arguments))
        return Call(self, method)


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
        return [{"Alive": True, "NodeID": n.id, "Resources": n.resources} for n in self.cluster]

    def remote(self, runtime_env):
        def options(num_cpus, num_gpus):
            return SimpleNamespace(remote=lambda: Actor(num_gpus))

        return lambda _: SimpleNamespace(options=options)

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
        node = call.actor.node
        if call.actor.gpus and not node.has_cuda:
            return Unfit(node.id, "no CUDA", could_use_cpus=True)
        if isinstance(answer := node.answers[call.method], ActorDiedError):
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
        monkeypatch.setattr(module.ClusterCrashes, "blame", lambda _: None)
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
    ray, pool = start(Node(1), Node(2, unfit="on node b: no CUDA"))
    assert tries(pool) == ["votes"]
    assert ray.told == ["Warning: on node b: no CUDA. Other workers carry on."]


def test_if_no_node_can_work_the_reason_is_raised(start):
    with pytest.raises(InputError, match="no CUDA"):
        start(Node(2, unfit="on node b: no CUDA"))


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


@pytest.mark.parametrize("workers", [None, 4, 1000])
def test_gpus_without_cuda_give_way_to_the_cpus_and_those_to_a_real_gpu(start, workers):
    ray, pool = start(Node(4, gpus=1, has_cuda=False, run="on a CPU"), workers=workers)
    assert [result for _, result in pool.step(lambda _: UNIT)] == ["on a CPU"] * 4
    [warning] = ray.told
    assert warning.startswith("Warning: no CUDA, so the CPUs do the work.")
    ray.cluster.append(Node(8, gpus=2, run="on a GPU"))
    idle(pool)
    assert [result for _, result in pool.step(lambda _: UNIT)] == ["on a GPU"] * 2


def test_workers_that_land_on_a_gpu_without_cuda_are_made_up_for(start):
    ray, pool = start(Node(8, gpus=2, has_cuda=False), Node(8, gpus=4), workers=2)
    assert len(pool.step(lambda _: UNIT)) == 2
    assert ray.told == ["Warning: no CUDA. Other workers carry on."]


def test_one_broken_gpu_does_not_send_the_work_to_the_cpus(start, monkeypatch):
    node, wait, get = Node(8, gpus=4, run="on a GPU"), Ray.wait, Ray.get

    def broken_one_first(ray, calls, timeout, num_returns=1):
        ended = wait(ray, calls, timeout)[0]
        return [call for call in ended if call.actor is node.actors[0] or ray.now > 4], []

    def answer(ray, call, timeout):
        if call.actor.gpus and call.actor is node.actors[0]:
            return Unfit(node.id, "no CUDA", could_use_cpus=True)
        return get(ray, call, timeout) if call.actor.gpus else "on a CPU"

    monkeypatch.setattr(Ray, "wait", broken_one_first)
    monkeypatch.setattr(Ray, "get", answer)
    ray, pool = start(node)
    assert [result for _, result in pool.step(lambda _: UNIT)] == ["on a GPU"] * 3
    assert ray.told == ["Warning: no CUDA. Other workers carry on."]


def test_gpus_without_cuda_give_way_even_if_another_job_holds_some(start):
    node = Node(4, gpus=2, has_cuda=False, run="on a CPU")
    node.actors.append(None)
    ray, pool = start(node)
    ray.sleep(module.START_SECONDS)
    idle(pool)
    assert tries(pool) == ["on a CPU"]


@pytest.mark.parametrize("workers", [None, 1])
def test_a_preempted_gpu_is_waited_for_beside_one_without_cuda(start, workers):
    nodes = Node(4, gpus=1, has_cuda=False), Node(4, gpus=1)
    ray, pool = start(*nodes, workers=workers, wait_timeout=60)
    ray.cluster.pop().die()
    assert [type(result) for result in tries(pool)] == [Lost]
    ray.cluster.append(Node(4, gpus=1, run="on a new GPU"))
    assert tries(pool) == ["on a new GPU"]
    ray.cluster.pop().die()
    assert [type(result) for result in tries(pool)] == [Lost]
    with pytest.raises(InputError, match="no CUDA"):
        idle(pool, 400)


def test_an_unfit_node_that_has_left_takes_no_room(start):
    ray, pool = start(Node(1), Node(2, unfit="another raycert"))
    ray.cluster[1] = Node(2)
    idle(pool)
    assert len(pool.step(lambda _: UNIT)) == 3


def test_actors_that_await_a_node_do_not_shrink_the_units(start):
    _, pool = start(Node(2), workers=1000)
    assert pool.size == 2


def test_an_int8_model_is_sent_once_and_reaches_the_worker_with_every_unit(start):
    ray, pool = start(Node(1))
    objects = []
    ray.put = lambda content: objects.append(content) or len(objects) - 1
    units = [Unit(Cell(int8_sha256=name, int8_model=name.encode()), (), 0) for name in "aaba"]
    for unit in units:
        assert tries(pool, unit) == ["votes"]
    assert objects == [b"a", b"b"]

    sent = [arguments for method, arguments in ray.cluster[0].actors[0].calls if method == "run"]
    assert not any(job.cell.int8_model for job, _ in sent)
    worker = real_actor.Actor()
    worker._host = SimpleNamespace(run=lambda job: job)
    assert [worker.run(job, objects[place]) for job, place in sent] == units
