"""A sweep as a Ray job: starting it, and following it to its end."""

import re
import shlex
import shutil
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Any, NamedTuple

from raycert.cluster.entrypoint import CONCLUSION
from raycert.cluster.head import Head, NoAnswer, NotFound, NotReady, package_uri
from raycert.cluster.upload import SCRIPT, Upload
from raycert.errors import InputError, Interrupted, RaycertError

POLL_SECONDS = 0.5
LOG_BYTES_PER_SECOND = 100_000  # the log comes whole each time, so a long one is asked for less
SILENCE_SECONDS = 120.0  # for how long the head may give no answer
# The exit codes of a driver that a signal stopped.
STOP_SIGNALS = {128 + number: number for number in (signal.SIGINT, signal.SIGTERM)}

_RAYS_OWN_LINE = re.compile(r"^Running entrypoint for job |\tINFO job_manager\.py")
_UNDER_WAY = ("PENDING", "RUNNING")
# Anyone with the token can read these back, so nothing of this machine's environment goes in.
_VARIABLES = {
    "RAY_JOB_STOP_WAIT_TIME_S": "30",  # time to store the last votes; Ray gives 3 s
    # Ray's internal form of `worker_process_setup_hook`. Only this one reaches the supervisor.
    "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": f"{SCRIPT}.note_python",
}

Tell = Callable[[str], None]


class Ending(NamedTuple):
    exit_code: int
    results: str  # the tables, as the job printed them


class RayJob:
    def __init__(
        self,
        head: Head,
        upload: Upload,
        tell: Tell,
        before_start: Callable[[], None],
        arguments: Sequence[str] = (),
    ) -> None:
        """Start the job or, if the very same one is already running, attach to it.

        `arguments` are a command and its flags, to run in place of `submit`.
        """
        self.sweep = upload.sweep
        self._head, self._tell = head, tell
        self._lines_relayed = 0
        archive = upload.archive()
        script = shlex.join([f"{SCRIPT}.py", metadata.version("raycert"), *arguments])
        if running := self._under_way(package_uri(archive), script):
            self.name = running
            tell(f"This sweep is already running, as job {running}.")
            return
        for path in upload.left_behind:
            tell(f"Note: {path} is not uploaded, so every node must have it.")
        tell(f"Uploading the sweep and {len(upload.files):,} files ({len(archive) >> 10:,} KiB).")
        before_start()
        head.upload(archive)
        self.name = f"raycert-{uuid.uuid4().hex[:10]}"
        command = f'COLUMNS={shutil.get_terminal_size().columns} exec "$RAYCERT_PYTHON" {script}'
        environment = {"working_dir": package_uri(archive), "env_vars": _VARIABLES}
        with self._saying_on_interrupt("may have started"):
            self._start(command, environment)
        tell(f"Started job {self.name} at {head.address}.")

    @property
    def directions(self) -> str:
        # Ray's commands prefer this variable to RAY_ADDRESS, and both to their --address.
        ray_job = f"RAY_API_SERVER_ADDRESS={shlex.quote(self._head.address)} ray job"
        name = shlex.quote(self.name)
        return (
            f"Follow it: the same raycert command, or {ray_job} logs --follow {name}\n"
            f"Stop it:   {ray_job} stop {name}"
        )

    def follow(self) -> Ending:
        """Relay the job's progress until it ends. A job that ends without results raises."""
        with self._saying_on_interrupt("is still running"):
            while True:
                state, log = self._poll()
                ended = state["status"] not in _UNDER_WAY
                progress, _, conclusion = log.partition(f"{CONCLUSION}\n")
                self._relay(progress, whole=ended)
                if ended:
                    return self._ending(state, conclusion)
                time.sleep(max(POLL_SECONDS, len(log) / LOG_BYTES_PER_SECOND))

    def _start(self, command: str, environment: dict[str, Any]) -> None:
        deadline = time.monotonic() + SILENCE_SECONDS
        while True:
            try:
                return self._head.start(self.name, command, environment)
            except NotReady:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)

    def _under_way(self, package: str, script: str) -> str | None:
        for job in self._head.jobs():
            folder = (job.get("runtime_env") or {}).get("working_dir")
            is_same = folder == package and job["entrypoint"].endswith(script)
            if job["status"] in _UNDER_WAY and is_same and job["submission_id"]:
                return str(job["submission_id"])
        return None

    def _poll(self) -> tuple[dict[str, Any], str]:
        """The job's state and then its log, which is therefore whole if the job has ended."""
        deadline = time.monotonic() + SILENCE_SECONDS
        while True:
            state: dict[str, Any] = {}
            try:
                state = self._head.job(self.name)
                return state, self._head.log(self.name)
            except NotFound:
                raise RaycertError(
                    f"{self._head.address} no longer knows job {self.name}, so the head may have "
                    "restarted. What was stored is intact: the same command resumes"
                ) from None
            except NoAnswer as error:
                if state and state["status"] not in _UNDER_WAY:
                    return state, ""  # the log went with the driver's node
                if time.monotonic() > deadline:
                    raise RaycertError(
                        f"{error}. Job {self.name} may still be running.\n{self.directions}"
                    ) from None
                time.sleep(POLL_SECONDS)

    def _relay(self, progress: str, whole: bool) -> None:
        *lines, unfinished = progress.split("\n")
        if whole and unfinished:
            lines.append(unfinished)
        for line in lines[self._lines_relayed :]:
            if not _RAYS_OWN_LINE.search(line):
                self._tell(line.expandtabs())
        self._lines_relayed = max(self._lines_relayed, len(lines))

    def _ending(self, state: dict[str, Any], conclusion: str) -> Ending:
        code: Any = state.get("driver_exit_code")  # None if the driver never ran, or was lost
        if state["status"] == "STOPPED" or code in STOP_SIGNALS:
            stop = Interrupted(STOP_SIGNALS.get(code, signal.SIGTERM))
            stop.args = (f"Job {self.name} was stopped. The same command resumes the sweep.",)
            raise stop
        if conclusion.startswith("Error: "):
            error = conclusion.removeprefix("Error: ").strip()
            raise (InputError if code == 2 else RaycertError)(f"on the cluster: {error}")
        if code == 0 or (conclusion and code == 1):
            return Ending(code, conclusion)
        cause = f"exit code {code}"
        if code is None:
            cause = str(state.get("message")).partition("\n")[0]
        elif code == -9:  # SIGKILL
            cause = "killed, perhaps for want of memory"
        raise RaycertError(
            f"job {self.name} failed ({cause}). What was stored is intact: the same command resumes"
        )

    @contextmanager
    def _saying_on_interrupt(self, situation: str) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt as stop:
            stop.args = stop.args or (
                f"Interrupted. Job {self.name} {situation}.\n{self.directions}",
            )
            raise


@contextmanager
def concluding() -> Iterator[None]:
    """In a job: what is printed after this is its result, or its error."""
    try:
        yield
    except (RaycertError, OSError):
        print(CONCLUSION, flush=True)
        raise
    print(CONCLUSION, flush=True)
