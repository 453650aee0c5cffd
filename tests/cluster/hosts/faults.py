"""Faults of links, of the store and of the head, under a sweep that was sent as a job."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import raycert
from raycert.store.store import Store
from tests.cluster import chaos, rig
from tests.cluster.hosts.site import BUCKET

OUTPUT = f"s3://{BUCKET}/faults"
# Recovering from each of these takes tens of seconds, so there are few of them.
DEAR = {"cut_until_dead": 1, "kill_node": 3, "kill_store": 3, "kill_driver": 2, "kill_head": 2}
CHEAP = {"kill_actor": 18, "cut_worker": 20, "cut_head": 8, "cut_store": 10, "cut_laptop": 4}
CHEAP |= {"delay_worker": 12, "delay_head": 8, "delay_store": 8, "kill_client": 1}
BURST = 3  # so many cheap faults follow each other before the run has recovered
FAULTS = list(Counter(DEAR | CHEAP).elements())


class Faults(chaos.Chaos):
    def __init__(self, site, sweep, seed):
        super().__init__(site.cluster, sweep, OUTPUT, seed)
        self._site = site
        self._began = time.monotonic()
        self._in_burst = 0

    def submit(self):
        self.submits.append(self._site.send(self.sweep))

    def await_votes(self):
        if not self._in_burst:
            super().await_votes()

    def strike(self, fault):
        seconds, number = time.monotonic() - self._began, self.struck.total() + 1
        print(f"{seconds:4.0f} s {number:3}. {fault:<15}{self.draws():>11,} draws", flush=True)
        super().strike(fault)
        self._in_burst = (self._in_burst + 1) % BURST if fault in CHEAP else 0

    def finish(self):
        super().await_votes()  # so work was left after the last fault
        self.rows_under_faults = len(raycert.open_run(OUTPUT).votes)
        for host in self._site.workers:
            host.outside("/tmp/slow").unlink()
        self.submits[-1].ends_with(0)

    def cut_worker(self):
        self._cut(self.busy_node().host)

    def cut_head(self):
        self._cut(self.cluster.host)

    def cut_store(self):
        self._cut(self._site.store.host)

    def cut_laptop(self):
        self._cut(self._site.laptop)

    def delay_worker(self):
        self._delay(self.busy_node().host)

    def delay_head(self):
        self._delay(self.cluster.host)

    def delay_store(self):
        self._delay(self._site.store.host)

    def _cut(self, host):
        with self._site.network.disturbed(host, delay=None):
            time.sleep(self.chance.uniform(0.5, 4))

    def _delay(self, host):
        with self._site.network.disturbed(host, delay=self.chance.uniform(0.05, 0.5)):
            time.sleep(self.chance.uniform(1, 3))

    def cut_until_dead(self):
        """The worker returns with answers that were given up. Ray then ends it, as a dead node."""
        node = self.busy_node()
        lost = f"on node {node.host.name} "
        before = self.submits[-1].log.count(lost)
        with self._site.network.disturbed(node.host, delay=None):
            rig.until(lambda: self.submits[-1].log.count(lost) > before, "its units to be given up")
        super().await_votes()
        self.replace(node)

    def kill_store(self):
        self._site.store.stop()
        time.sleep(self.chance.uniform(0, 5))
        self._site.store.start()

    def kill_client(self):
        super().kill_driver()
        self.submits[-1].await_text("This sweep is already running")

    def kill_driver(self):
        family = rig.descendants(self.cluster.nodes[0].pid)
        [driver] = [pid for pid in family if "raycert_job.py" in rig.command_of(pid)]
        rig.kill([driver])
        self._resume_after("killed, perhaps for want of memory")

    def kill_head(self):
        for node in self.cluster.nodes.copy():  # the head first. Workers cannot join another.
            self.cluster.kill_node(node)
        self._site.start_ray()
        self._resume_after("the head may have restarted|may still be running")

    def _resume_after(self, message):
        assert re.search(message, self.submits[-1].ends_with(1).log), self.submits[-1].log
        self.submit()


def check(site, faults, seed):
    folder = site.laptop.outside(site.laptop.folder / "faults")
    args = {"trouble": "slow", "folder": "/tmp"}
    sweep = chaos.write_sweep(
        folder, OUTPUT, faults, rig.model(build="model.py:troubled", args=args)
    )
    for host in site.workers:
        host.outside("/tmp/slow").touch()
    disturbed = Faults(site, sweep, seed)
    with ThreadPoolExecutor() as beside:
        reference = beside.submit(rig.undisturbed, sweep)
        disturbed.run(faults, pause=0.5)
    expected = reference.result()

    run = raycert.open_run(OUTPUT)
    assert rig.votes_of(run) == expected
    assert run.accuracy.equals(raycert.open_run(folder / "undisturbed").accuracy)
    # A row that was stored twice counts once, as the above shows. Either copy must be right.
    stored = Store(OUTPUT).votes().drop_columns(["seconds", "device"]).to_pylist()
    assert set(map(repr, stored)) == set(map(repr, expected))
    print(
        f"After {disturbed.struck.total()} faults, in which workers lost {disturbed.jobs_lost} "
        f"jobs, all {len(expected):,} rows of votes equal an undisturbed run's.\n"
        f"{disturbed.rows_under_faults:,} of them were stored before the faults ended, and "
        f"{len(stored) - len(expected):,} were stored twice."
    )
