"""`raycert check SWEEP`: sampling until there is a verdict, here or as a Ray job."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

from raycert.api import follow, head_at, pool_opener, start_job, tell
from raycert.cli.apart import run_apart
from raycert.cluster.job import concluding
from raycert.cluster.upload import is_absolute, read_uploaded_sweep
from raycert.console import guarded_stderr
from raycert.driver import submit as driver
from raycert.driver.refusals import recording_refusal
from raycert.driver.workers import OpenPool
from raycert.errors import InputError, RaycertError
from raycert.gate import Check, UntilVerdict, sign_off
from raycert.sweep.reader import AnySweep, as_sweep
from raycert.sweep.sweep import Sweep

_RESULT = "raycert check: "  # starts the line of a job's log that has its result


def sampled_and_signed(
    sweep: AnySweep, check: Check, inline: bool, address: str | None
) -> dict[str, Any]:
    with recording_refusal(sweep, tell):
        head = head_at(inline, address)
        if head:
            arguments = ["check", *_flags_of(check)]
        else:
            open_pool, checked = pool_opener(inline, address), as_sweep(sweep)
    if not head:
        work = partial(_signed, checked, check, open_pool)
        return work() if inline else run_apart(work)
    # The job judges too, since this machine may have no way to its output.
    for line in follow(start_job(sweep, head, arguments)).results.splitlines():
        if line.startswith(_RESULT):
            return dict(json.loads(line.removeprefix(_RESULT)))
    raise RaycertError("the job has ended, and its log has no verdict: repeat the command")


def run_as_job(check: Check) -> None:
    with concluding():
        signed = _signed(read_uploaded_sweep(), check, pool_opener(False, "auto"))
    click.echo(_RESULT + json.dumps(signed))


def _signed(sweep: Sweep, check: Check, open_pool: OpenPool) -> dict[str, Any]:
    # What a model prints is no part of the verdict.
    with guarded_stderr(), redirect_stdout(sys.stderr):
        return sign_off(driver.submit(sweep, open_pool, goal=UntilVerdict(check)), check)


def _flags_of(check: Check) -> Iterator[str]:
    questions, baseline = check.flags, check.baseline
    values: dict[str, tuple[object, ...]] = {
        "norm": questions.norm,
        "radius": (check.radius,),
        "min-accuracy": (check.min_accuracy,),
        "confidence": (check.confidence,),
        "alpha": (questions.alpha,),
        "certificate": questions.certificate,
        **vars(check.selection),
    }
    if baseline:
        if not is_absolute(baseline.name.run):
            raise InputError(
                "the job reads the baseline on the cluster: give its absolute path there, or a URI"
            )
        values |= {"baseline": (baseline.name,), "max-drop": (baseline.max_drop,)}
    for name, given in values.items():
        yield from (f"--{name}={value}" for value in given if value is not None)
    if questions.within_bounds is not None:
        yield "--within-bounds" if questions.within_bounds else "--no-within-bounds"
