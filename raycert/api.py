"""Submitting a sweep from Python."""

import sys
from collections.abc import Mapping, Sequence

from raycert.analysis.results import Results, read_results
from raycert.cluster.connect import on_local_ray, on_this_cluster
from raycert.cluster.head import Head
from raycert.cluster.job import Ending, RayJob
from raycert.cluster.upload import Upload
from raycert.console import guarded_stderr
from raycert.driver import submit as driver
from raycert.driver import workers
from raycert.driver.refusals import announce, recording_refusal
from raycert.errors import InputError, RaycertError
from raycert.report.wording import printable
from raycert.run import Run
from raycert.sweep.hub import without_revisions
from raycert.sweep.reader import AnySweep, as_sweep
from raycert.sweep.sweep import Sweep


@guarded_stderr()
def submit(sweep: AnySweep, *, inline: bool = False, address: str | None = None) -> Run:
    """Sample the votes that the sweep's output lacks, and return the run.

    The sweep is a file's path, a dict of the file's keys, or a `Sweep`.
    It runs on a private local Ray; in this process with `inline`; as a Ray job with
    `address="http://HEAD:8265"`; or on the cluster that this node belongs to with
    `address="auto"`. Examples and cells that fail do not raise, unless every cell does: see
    `Run.complete` and `Run.failures`.
    """
    with recording_refusal(sweep, tell):
        head = head_at(inline, address)
    if head is None:
        return Run(submit_here(sweep, inline, address))
    job = start_job(sweep, head)
    return _run_of(job.sweep, follow(job).results)


def submit_here(sweep: AnySweep, inline: bool, address: str | None) -> Results:
    """With this process as the driver."""
    with recording_refusal(sweep, tell):
        open_pool = pool_opener(inline, address)
        checked = as_sweep(sweep)
    return driver.submit(checked, open_pool)


def start_job(sweep: AnySweep, head: Head, arguments: Sequence[str] = ()) -> RayJob:
    with recording_refusal(sweep, tell):
        upload = Upload(as_sweep(sweep) if isinstance(sweep, Mapping) else sweep)
        # The job may wait in a queue, and meanwhile the run must not pass for the new model's.
        return RayJob(head, upload, tell, lambda: announce(upload.sweep.output, tell), arguments)


def follow(job: RayJob) -> Ending:
    # A job can fail before its driver starts, and has then left no word in the run itself.
    with recording_refusal(job.sweep, tell):
        return job.follow()


def head_at(inline: bool, address: str | None) -> Head | None:
    """The head to send a job to. None if this process is to be the driver."""
    return None if inline or address in (None, "auto") else Head(str(address))


def pool_opener(inline: bool, address: str | None) -> workers.OpenPool:
    if inline and address is not None:
        raise InputError("'inline' runs in this process, so it takes no address: give one of them")
    if address not in (None, "auto"):
        raise InputError("the address can only be 'auto' here: run this on a node of the cluster")
    return workers.inline if inline else on_this_cluster if address else on_local_ray


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def _run_of(sweep: Sweep, printed: str) -> Run:
    try:
        results = read_results(sweep.output)
        # This machine may have an older run of its own at the same path.
        sent = sweep.model_dump(mode="json", exclude_defaults=True)
        if without_revisions(results.manifest.sweep) == without_revisions(sent):
            return Run(results)
        cause = "what lies there is another sweep's run"
    except (RaycertError, OSError) as error:
        cause = str(error).partition(": ")[0]
    raise RaycertError(
        f"the job has ended, but this machine cannot read its output ({cause}): use a URI or a "
        f"shared folder, or call open_run on the cluster. The job printed:\n{printed}"
    )
