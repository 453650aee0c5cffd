"""How a job's end is told, from a head that plays back what real ones have answered."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import raycert
from raycert import api
from raycert.cluster import job as module
from raycert.cluster.entrypoint import CONCLUSION
from raycert.cluster.head import NoAnswer, NotFound
from tests import runs
from tests.cluster import rig

RUNNING = {"status": "RUNNING"}
SILENT = None, None
FORGOTTEN = {}, None


class Head:
    address = "http://head:8265"

    def __init__(self, looks):
        self._looks = list(looks)

    def jobs(self):
        return []

    def upload(self, archive):
        pass

    def start(self, *_):
        pass

    def job(self, name):
        state, self._log = self._looks.pop(0) if len(self._looks) > 1 else self._looks[0]
        if state is None:
            raise NoAnswer("no Ray head answers")
        if not state:
            raise NotFound("no such job")
        return state

    def log(self, name):
        if self._log is None:
            raise NoAnswer("the head answered 500")
        return self._log


def ended(code, message=""):
    status = "SUCCEEDED" if code == 0 else "FAILED"
    return {"status": status, "driver_exit_code": code, "message": message}


@pytest.fixture
def sweep(project):
    return rig.write_sweep(project / "sweep.yaml", project / "run")


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setattr(module, "POLL_SECONDS", 0)
    return lambda *looks: monkeypatch.setattr(api, "Head", lambda _: Head(looks))


def test_each_line_is_told_once_and_whole_across_a_silence(play, sweep):
    log = f"Running entrypoint for job x\nError: a print\n\x1b[2Jtwo\n{CONCLUSION}\ntable\n"
    play(*((RUNNING, log[:end]) for end in range(len(log))), SILENT, (ended(1), log))
    result = runs.raycert("submit", sweep, "--address", Head.address)
    assert result.stderr.splitlines()[2:] == ["Error: a print", r"\x1b[2Jtwo"]
    assert (result.stdout, result.exit_code) == ("table\n", 1)


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ((ended(-9), "progress\n"), "killed, perhaps for want of memory"),
        ((ended(1), "Traceback\n"), "failed (exit code 1)"),
        ((ended(None, "The supervisor died\nat length"), None), "failed (The supervisor died)"),
        (FORGOTTEN, "may have restarted. What was stored is intact: the same command resumes"),
        (SILENT, "may still be running.\nFollow it"),
    ],
)
def test_a_job_that_never_concludes_is_a_failure(play, sweep, monkeypatch, look, message):
    monkeypatch.setattr(module, "SILENCE_SECONDS", 0)
    play(look)
    result = runs.raycert("submit", sweep, "--address", Head.address)
    assert (result.stdout, result.exit_code) == ("", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("refusal", "starts", "exit_code"),
    [("No available agent to submit job, please try again later.", 3, 0), ("KeyError", 1, 1)],
)
def test_only_a_head_that_is_not_ready_is_asked_again(
    sweep, monkeypatch, refusal, starts, exit_code
):
    asked = []

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, "[]")

        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.answer(*((500, refusal) if len(asked) < 3 else (200, "{}")))

        def answer(self, code, text):
            self.send_response_only(code)
            self.end_headers()
            self.wfile.write(text.encode())

    monkeypatch.setattr(module, "POLL_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        result = runs.raycert("submit", sweep, "--address", address, "--detach")
        server.shutdown()
    assert (asked, result.exit_code) == (asked[:1] * starts, exit_code)


def test_python_never_takes_a_local_run_for_the_clusters(play, sweep):
    play((ended(0), f"{CONCLUSION}\nthe table\n"))
    with pytest.raises(raycert.RaycertError, match=r"(?s)cannot read its output .*the table"):
        raycert.submit(sweep, address=Head.address)
    raycert.submit(sweep, inline=True)
    with pytest.raises(raycert.RaycertError, match="another sweep's run"):
        raycert.submit(sweep, address=Head.address)
