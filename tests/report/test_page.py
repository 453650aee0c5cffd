"""The page, in a real browser that is driven over its DevTools pipe."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import raycert as api
from raycert.report.wording import printable
from tests.runs import raycert

pytestmark = pytest.mark.slow

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
COMPLAINTS = "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._calls, self._session = process, b"", 0, {}
        self.events = []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self._call(f"{domain}.enable")

    def open(self, path):
        """What the page asked for besides itself, and what the console said."""
        self.events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not self.value(
            f"document.readyState == 'complete' && document.URL == '{path.as_uri()}'"
        ):
            pass
        sent = (e["params"] for e in self.events if e["method"] == "Network.requestWillBeSent")
        urls = {each["request"]["url"] for each in sent} - {path.as_uri()}
        complaints = [event for event in self.events if event["method"] in COMPLAINTS]
        return [url for url in urls if not url.startswith("data:")], complaints

    def value(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"]["value"]

    def _call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (answer := self._next()):
            self.events.append(answer)
        return answer["result"]

    def _next(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(1 << 16)
            assert chunk, "Chromium ended, or took too long"
            self._unread += chunk
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


@contextmanager
def chromium(executable, profile):
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands on descriptor 3, answers on 4, and ends when they close.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", executable]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, *flags], **pipes) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield Tab(process)
        finally:
            watchdog.cancel()
            process.terminate()


@pytest.fixture(scope="module")
def tab(program, tmp_path_factory):
    with chromium(program("chromium"), tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_the_browser_would_notice_a_request_and_an_error(tab, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=absent.png><script>oops()</script>")
    requests, complaints = tab.open(tmp_path / "bad.html")
    assert requests == [(tmp_path / "absent.png").as_uri()]
    assert "Runtime.exceptionThrown" in {event["method"] for event in complaints}


def test_the_page_stands_alone_and_keeps_names_as_text(tab, awkward_run, names, tmp_path):
    assert raycert("report", awkward_run, "--html", tmp_path / "page.html").exit_code == 0
    assert tab.open(tmp_path / "page.html") == ([], [])
    assert tab.value("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert tab.value("document.querySelectorAll('b, script').length") == 0
    assert tab.value("document.documentElement.scrollWidth <= innerWidth")
    cells = tab.value("[...document.querySelectorAll('th')].map(cell => cell.textContent)")
    assert set(cells) >= {*map(printable, names), "<script>alert(1)</script>"}
    assert tab.value("document.querySelector('.status').innerText").startswith("Incomplete. 119 of")


def test_the_page_of_a_real_submit_gives_its_provenance(tmp_path):
    import torch

    from raycert.locations import sha256

    torch.save(torch.nn.Linear(4, 2).state_dict(), tmp_path / "weights.pt")
    np.savez(tmp_path / "data.npz", x=np.eye(4, dtype="float32"), y=[0, 1, 0, 1])
    (tmp_path / "sweep.yaml").write_text("""
output: run
dataset: {path: data.npz}
models:
  linear:
    build: torch.nn:Linear
    args: {in_features: 4, out_features: 2}
    weights: weights.pt
    normalize: none
noise: [{measure: gaussian, sigma: 0.25}]
sampling: {n: 100}
""")
    api.submit(tmp_path / "sweep.yaml", inline=True)
    assert raycert("report", tmp_path / "run", "--html", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text()
    weights = sha256(str(tmp_path / "weights.pt"))
    for fact in (
        weights,
        f"torch {torch.__version__.split('+')[0]}",
        "800 forward passes",
        "0.001",
    ):
        assert fact in page
    assert "<strong>Complete.</strong>" in page
