"""Kill actors, nodes and the driver in a seeded order, while a sweep runs."""

import random
import time
from collections import Counter

import raycert
from raycert.store.store import Store
from tests.cluster import rig

NODE_CPUS = 2


class Chaos:
    """A sweep under way on a cluster. Each method `kill_...` is a fault."""

    def __init__(self, cluster, sweep, output, seed):
        self.cluster, self.sweep, self.output = cluster, sweep, str(output)
        self.chance = random.Random(seed)
        self.struck = Counter()
        self.submits = []

    def run(self, faults, pause):
        """Strike with each of the methods that `faults` names, and let the sweep finish."""
        order = self.chance.sample(faults, len(faults))
        self.submit()
        try:
            for fault in order:
                # Each fault meets a run that is under way, having recovered from the one before.
                self.await_votes()
                # Or every fault would come just after a commit.
                time.sleep(self.chance.uniform(0, pause))
                self.strike(fault)
            self.finish()
            # Ray's own notices of a lost worker would spoil the results on stdout.
            assert not any("(raylet)" in submit.out + submit.log for submit in self.submits)
        finally:
            self.submits[-1].kill()
            self.submits[-1].wait()

    def strike(self, fault):
        getattr(self, fault)()
        self.struck[fault] += 1

    def submit(self):
        log = self.sweep.with_name(f"submit-{len(self.submits)}.log")
        command = "submit", self.sweep, "--address", "auto"
        self.submits.append(rig.raycert(*command, env=self.cluster.env, log=log))

    def finish(self):
        self.sweep.with_name("slow").unlink()
        self.submits[-1].ends_with(0)

    @property
    def jobs_lost(self):
        return sum(submit.log.count("the worker died") for submit in self.submits)

    def await_votes(self):
        before = self.draws()
        rig.until(lambda: self.draws() > before and self.actors(), "more votes", pause=0.25)

    def draws(self):
        assert self.submits[-1].poll() is None, self.submits[-1].log
        return sum(attempt["draws"] for attempt in Store(self.output).attempts())

    def actors(self):
        return sorted(pid for node in self.cluster.nodes[1:] for pid in rig.actors_of(node))

    def busy_node(self):
        nodes = rig.until(lambda: list(filter(rig.actors_of, self.cluster.nodes[1:])), "a node")
        return self.one_of(nodes)

    def one_of(self, choices):
        """It takes one random number however many there are, so later faults stay the same."""
        return choices[int(self.chance.random() * len(choices))]

    def kill_actor(self):
        rig.kill([self.one_of(rig.until(self.actors, "an actor"))])

    def kill_node(self):
        self.replace(self.busy_node())

    def replace(self, node):
        self.cluster.kill_node(node)
        self.cluster.add_node(node.kind[0], host=node.host)

    def kill_driver(self):
        self.submits[-1].kill()
        self.submits[-1].wait()
        self.submit()


def write_sweep(folder, output, faults, model):
    """Its work outlasts the faults, if the model is slow."""
    rig.write_project(folder, examples=200 + 8 * len(faults))
    sampling = {"n": 5_000}  # several blocks, so that inputs are split between units
    return rig.write_sweep(
        folder / "sweep.yaml", output, models={"linear": model}, sampling=sampling
    )


def run(cluster, folder, faults, seed, pause):
    """The votes of a disturbed run and of an undisturbed one, and the chaos that disturbed it."""
    output = folder / "run"
    sweep = write_sweep(folder, output, faults, rig.troubled("slow", folder))
    expected = rig.undisturbed(sweep, folder / "slow")
    chaos = Chaos(cluster, sweep, output, seed)
    chaos.run(faults, pause)
    return rig.votes_of(raycert.open_run(output)), expected, chaos
