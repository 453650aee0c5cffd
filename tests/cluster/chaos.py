"""Kill actors, nodes and the driver in a seeded order, while a sweep runs."""

import random
import time
from collections import Counter

import raycert
from raycert.store.store import Store
from tests.cluster import rig

NODE_CPUS = 2


def run(cluster, folder, victims, seed, pause):
    """The votes of a disturbed run and of an undisturbed one, and the kills that were made."""
    rig.write_project(folder, examples=20 + 5 * len(victims))
    output, slow = folder / "run", folder / "slow"
    sweep = rig.write_sweep(
        folder / "sweep.yaml",
        output,
        models={"linear": rig.troubled("slow", folder)},
        sampling={"n": 50_000},  # long enough for inputs to be split
    )
    expected = rig.undisturbed(sweep, slow)
    chance, kills, drivers = random.Random(seed), Counter(), []

    def start_driver():
        log = folder / f"driver-{len(drivers)}.log"
        drivers.append(rig.raycert("submit", sweep, "--address", "auto", env=cluster.env, log=log))

    def draws():
        assert drivers[-1].poll() is None, drivers[-1].log
        return sum(attempt["draws"] for attempt in Store(str(output)).attempts())

    def actors():
        return [pid for node in cluster.nodes[1:] for pid in rig.actors_of(node)]

    def kill_actor():
        alive = sorted(rig.until(actors, "an actor"))
        rig.kill([alive[int(chance.random() * len(alive))]])

    def kill_node():
        busy = rig.until(lambda: list(filter(rig.actors_of, cluster.nodes[1:])), "a busy node")
        cluster.kill_node(busy[int(chance.random() * len(busy))])
        cluster.add_node(NODE_CPUS)

    def kill_driver():
        drivers[-1].kill()
        drivers[-1].wait()
        start_driver()

    start_driver()
    try:
        for victim in chance.sample(victims, len(victims)):
            # Each kill meets a run that is under way, having recovered from the one before.
            before = draws()
            rig.until(lambda before=before: draws() > before and actors(), "more votes")
            time.sleep(chance.uniform(0, pause))  # or every kill would come just after a commit
            {"actor": kill_actor, "node": kill_node, "driver": kill_driver}[victim]()
            kills[victim] += 1
        slow.unlink()
        drivers[-1].ends_with(0)
    finally:
        drivers[-1].kill()
        drivers[-1].wait()
    kills["jobs lost"] = sum(driver.log.count("the worker died") for driver in drivers)
    return rig.votes_of(raycert.open_run(output)), expected, kills
