"""Workers that run no model: they take a GPU's time, and vote as ResNet-50 did on ImageNet."""

import hashlib
import json

import numpy as np
import pyarrow as pa

from raycert.driver.planning import Plan
from raycert.store import schemas
from raycert.sweep import expand
from raycert.sweep.reader import read_sweep
from raycert.work import Identify, Identity, Preflight, Probe, Replay, Replayed, Sampled, Tallies
from tests.benchmarks.passes import SIGMAS, label_shares

RATE = 27_600  # passes a second: ResNet-50 in float16 on an H200
SHAPE, CLASSES, BATCH = (3, 224, 224), 1000, 256
RIVALS = 5  # each takes half of the votes that are left, and the last one the rest
DEVICE = "NVIDIA H200"


def imagenet_plan(folder, output, examples, step=0.5, sigmas=SIGMAS):
    """That of jobs/imagenet.yaml, for examples that exist only as labels and digests."""
    for sigma in sigmas:
        (folder / f"{sigma:.2f}.pt").write_text(str(sigma))
    model = {"build": "torchvision:resnet50", "weights": "{std:.2f}.pt", "normalize": "imagenet"}
    content = {
        "output": str(output),
        "dataset": {"path": "."},
        "models": {"resnet50": model},
        "noise": [{"measure": "gaussian", "sigma": list(sigmas)}],
        "sampling": {"scheme": "adaptive", "n": 100_000},
        "certify": {"certificates": ["neyman_pearson"], "radii": {"l2": {"to": 3, "step": step}}},
    }
    (folder / "sweep.yaml").write_text(json.dumps(content))
    sweep, indices = read_sweep(folder / "sweep.yaml"), np.arange(examples)
    digests = pa.array(map(digest_of, range(examples)), pa.string(), size=examples)
    table = schemas.from_columns(
        schemas.PLAN, examples, example=indices, label=label_of(indices), input_digest=digests
    )
    return Plan(sweep, expand.cells(sweep, SHAPE), table, None)


def label_of(example):
    return example % (CLASSES - RIVALS)  # its rivals are the classes after it


def digest_of(example):
    return hashlib.sha256(b"%d" % example).hexdigest()[:16]


class Votes:
    """One cell's. They are drawn beforehand, so they do not depend on how stages are cut."""

    def __init__(self, cell, examples):
        rng = np.random.default_rng(0)
        shares = rng.choice(label_shares(rng, "imagenet", cell.measure.scale, 1), examples)
        self.stages = np.array(cell.scheme.stages)
        self._top = np.array([rng.binomial(n, shares).astype(np.int32) for n in self.stages])

    def lists(self, example, stage, start, stop):
        """The `classes` and `counts` of these pieces."""
        counts = self._up_to(example, stage, stop) - self._up_to(example, stage, start)
        classes = label_of(example)[:, None] + np.arange(RIVALS + 1)
        offsets = np.append(0, np.cumsum((counts > 0).sum(1)))
        columns = classes[counts > 0].astype(np.int32), counts[counts > 0]
        return [pa.ListArray.from_arrays(offsets.astype(np.int32), each) for each in columns]

    def _up_to(self, example, stage, draws):
        columns = [draws * self._top[stage, example] // self.stages[stage]]
        left = draws - columns[0]
        for _ in range(RIVALS - 1):
            columns.append(left - left // 2)
            left = left // 2
        return np.stack([*columns, left], axis=1)


class StandIn:
    def __init__(self, plan, rate=RATE):
        self._rate = rate
        self._digests = plan.examples["input_digest"].combine_chunks()
        self._votes = {cell.std: Votes(cell, len(plan.examples)) for cell in plan.cells}

    def run(self, job):
        """Its answer, and the seconds that it would take. Only sampling takes any."""
        if isinstance(job, Identify):
            return Identity("state", None), 0
        if isinstance(job, Replay):
            return Replayed(0, None, None), 0
        if isinstance(job, Probe):
            return Preflight(CLASSES, 100, 0.7, 0.6, None, (), self._rate, BATCH, "", DEVICE), 0
        example, stage, start, stop = job.pieces.rows.T
        lists = self._votes[job.cell.std].lists(example, stage, start, stop)
        seconds = (stop - start) / self._rate
        of_pieces = example, stage, start, stop, pa.nulls(len(example), pa.int64())
        columns = *of_pieces, label_of(example), self._digests.take(example), *lists, seconds
        tallies = Tallies(pa.record_batch(list(columns), schema=Tallies.SCHEMA))
        return Sampled(tallies, {}, DEVICE), seconds.sum()
