"""Runs written straight through the store, from chosen vote counts: no model is needed."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from click.testing import CliRunner

from raycert.analysis.results import read_results
from raycert.analysis.votes import counts_of
from raycert.cli.main import main
from raycert.maths.measures import MEASURES
from raycert.store import schemas
from raycert.store.manifest import CellRecord, Manifest
from raycert.store.store import FAILURES, Store
from raycert.sweep.certify import Certify


@dataclass
class Chosen:
    """A cell. Class 0, by default each example's label, gets its share of the votes; 1 the rest.

    A share of None leaves the example without votes, and a text makes it a failure as well.
    """

    shares: list
    model: str = "net"
    measure: str = "gaussian"
    scale: float = 0.5
    scheme: str = "fixed"
    n: int = 1000
    dim: int = 16
    first: int = 0  # the index of the first example
    data: str = "data"  # stands for the inputs' bytes
    labels: tuple = ()  # of the examples, if they are not all 0
    model_seed: int | None = None
    record: dict = field(default_factory=dict)  # other fields of the cell's record


def make_run(folder, *cells, **certify):
    """Store and publish a run of `Chosen` cells, and return its `Results`."""
    store, questions = Store(str(folder)), Certify(**certify)
    records = [_store_cell(store, cell, questions) for cell in cells]
    failures = [
        schemas.Failure(record.cell_id, cell.model, example, share)
        for cell, record in zip(cells, records, strict=True)
        for example, share in enumerate(cell.shares, cell.first)
        if isinstance(share, str)
    ]
    store.write(FAILURES, schemas.from_rows(failures, schemas.FAILURES))
    store.write_manifest(
        Manifest(cells=records, certify=questions, sampled_for=questions, sweep={})
    )
    results = read_results(folder)
    results.publish()
    return results


def spread(examples, skill=1.0, seed=0):
    """Vote shares that look like a real model's."""
    margins = np.random.default_rng(seed).normal(skill, 1.6, examples)
    return (1 / (1 + np.exp(-2.2 * margins))).tolist()


def raycert(*arguments, columns=100):
    """Run a command in this process. A crash raises, where a refusal gives an exit code."""
    runner = CliRunner(env={"COLUMNS": str(columns)})
    return runner.invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def _store_cell(store, cell, certify):
    shares = dict(enumerate(cell.shares, cell.first))
    labels = dict(enumerate(cell.labels or [0] * len(shares), cell.first))
    plan = [(example, labels[example], f"{cell.data}{example}") for example in shares]
    identity = repr((cell.model, cell.measure, cell.scale, cell.scheme, cell.n))
    identity += "" if cell.model_seed is None else f" {cell.model_seed}"
    fields = {
        "cell_id": hashlib.sha256(identity.encode()).hexdigest()[:16],
        "dataset": "toy",
        "weights_sha256": hashlib.sha256(cell.model.encode()).hexdigest(),
        "std": MEASURES[cell.measure](cell.scale).std(cell.dim),
        "num_classes": 2,
        "n0": 100 if cell.scheme == "fixed" else None,
        "seed": 0,
        "precision": "float32",
        "examples": len(plan),
        "plan": store.write_plan(schemas.from_rows(plan, schemas.PLAN)),
    }
    record = CellRecord(**vars(cell) | fields | cell.record)
    scheme, rows = record.sampling_scheme(), []
    waiting = {example: s for example, s in shares.items() if isinstance(s, int | float)}
    drawn = 0
    for stage, n in enumerate(scheme.stages):
        before, drawn = (drawn, drawn + n) if scheme.stops_early else (0, n)
        for example, share in waiting.items():
            top = round(share * drawn) - round(share * before)
            counts = {c: count for c, count in enumerate([top, n - top]) if count}
            votes = list(counts), list(counts.values()), f"{cell.data}{example}", n / 1000, "cpu"
            rows.append((record.cell_id, example, stage, labels[example], n, *votes))
        if scheme.stops_early and rows:
            for example in scheme.done(
                counts_of(schemas.from_rows(sorted(rows), schemas.VOTES)), certify
            ):
                waiting.pop(example, None)
    store.write(f"votes/{record.cell_id}.parquet", schemas.from_rows(rows, schemas.VOTES))
    return record
