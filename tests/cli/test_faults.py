"""A failure never looks like a verdict, and never harms what was there."""

import errno
import io
import os
import platform
import resource
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import Mock

import click
import pytest

from raycert import newfile, open_run
from raycert.cli import check, main
from raycert.driver import recorder
from raycert.errors import RaycertError
from tests.projects import Project, counts
from tests.runs import Chosen, make_run, raycert
from tests.support import ROOT

pytestmark = pytest.mark.slow

CHECK = ["check", "run", "--norm", "l2", "--radius", "0.25", "--min-accuracy"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full or /proc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run("run", Chosen([1] * 45 + [0] * 5, model="网络"))
    return tmp_path


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if path.is_file()}


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def spoiled(how):
    """A standard stream that takes nothing."""
    if how == "closed":
        return None
    if how == "full":
        return open("/dev/full", "w")  # noqa: PTH123
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def exit_code(monkeypatch, arguments, **streams):
    with monkeypatch.context() as patch:
        for name, stream in streams.items():
            patch.setattr(sys, name, stream)
        with pytest.raises(SystemExit) as ended:
            main.main(arguments)
    for stream in filter(None, streams.values()):
        stream.flush()  # as Python does on leaving, where a failure changes the exit code
    return ended.value.code


@on_linux
@pytest.mark.parametrize(
    ("how", "codes"), [("broken", [0, 1]), ("full", [2, 2]), ("closed", [2, 2])]
)
def test_a_verdict_outlasts_its_reader_and_not_lost_output(monkeypatch, how, codes):
    goals = "0.5", "0.999"
    assert [exit_code(monkeypatch, [*CHECK, g], stdout=spoiled(how)) for g in goals] == codes


def test_the_process_itself_passes_into_a_closed_pipe():
    pipe = spoiled("broken")
    command = [sys.executable, "-m", "raycert", *CHECK, "0.5"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "ascii"}
    assert subprocess.run(command, stdout=pipe, stderr=pipe, env=environment).returncode == 0


PROCESS = """
import ctypes
from raycert.cli import main, verdict

libc = ctypes.CDLL(None)
check = verdict.VerdictCommand("check", callback=lambda: (libc.printf(b"said"), {ending})[1])
main.Commands.get_command = lambda *_: check
main.main()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize(
    ("ending", "code"), [("libc.exit(0)", 2), ("libc.exit(1)", 2), ("0", 0), ("1", 1), ("3", 3)]
)
def test_a_c_library_that_ends_the_process_gives_no_verdict(ending, code):
    command = [sys.executable, "-c", PROCESS.format(ending=ending), "check"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == code
    assert code == 2 or done.stdout == b"said"


def test_any_command_says_that_memory_ran_out(monkeypatch):
    monkeypatch.setattr(main, "import_module", Mock(side_effect=MemoryError))
    assert "memory ran out" in raycert("report", "run").stderr


@pytest.mark.parametrize("command", [[*CHECK, "0.5"], ["report", "run"], ["status", "run"]])
def test_a_name_that_stdout_cannot_encode_is_escaped(monkeypatch, command):
    latin = io.TextIOWrapper(io.BytesIO(), encoding="latin-1")
    assert exit_code(monkeypatch, command, stdout=latin) == 0
    assert rb"\u7f51\u7edc" in latin.buffer.getvalue()


@pytest.mark.parametrize(
    "mishap", [MemoryError(), KeyError(), EOFError(), click.Abort(), SystemExit(0), SystemExit(1)]
)
@pytest.mark.parametrize("where", [(check, "read_results"), (main, "import_module")])
def test_a_mishap_is_no_verdict(monkeypatch, mishap, where):
    monkeypatch.setattr(*where, Mock(side_effect=mishap))
    result = raycert(*CHECK, "0.5")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "verdict" in result.stderr


@on_linux
@pytest.mark.parametrize("how", ["broken", "full", "closed"])
def test_stderr_neither_ends_a_submit_nor_changes_a_code(folder, monkeypatch, how):
    project = Project(folder / "project", examples=2)
    assert exit_code(monkeypatch, ["submit", "no.yaml"], stderr=spoiled(how)) == 2
    submit = ["submit", str(project.file), "--inline"]
    assert exit_code(monkeypatch, submit, stderr=spoiled(how)) == 0
    monkeypatch.setattr(sys, "stderr", spoiled(how))
    assert project.submit(output="from-python").complete


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    "command", ["export run --output a.tsv", "report run --html a.html", "report run --plot a.svg"]
)
def test_a_file_that_does_not_fit_is_named_and_the_former_stays(folder, command):
    name = command.split()[-1]
    assert raycert(*command.split()).exit_code == 0
    before = files(folder)
    with files_limited_to(1000):
        result = raycert(*command.split())
    assert (result.exit_code, files(folder)) == (1, before)
    assert f"cannot write {name}" in result.stderr


def test_a_link_stays_a_link_and_a_file_keeps_its_permissions(folder):
    (private := folder / "private").write_text("former")
    private.chmod(0o640)
    (link := folder / "link").symlink_to("private")
    newfile.write_whole(link, b"new")
    assert (link.is_symlink(), private.read_text()) == (True, "new")
    assert stat.S_IMODE(private.stat().st_mode) == 0o640


def test_a_pipe_and_a_redirected_stream_are_written_through(folder):
    os.mkfifo(fifo := folder / "fifo")
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        newfile.write_whole(fifo, b"new")
        assert reader.read() == b"new"
    with (folder / "redirected").open("w+b") as redirected:
        (link := folder / "link").symlink_to(f"/dev/fd/{redirected.fileno()}")
        newfile.write_whole(link, b"new")
        redirected.seek(0)
        assert redirected.read() == b"new"


def test_a_file_that_cannot_be_replaced_is_overwritten_or_restored(folder, monkeypatch):
    monkeypatch.setattr(newfile, "staged", Mock(side_effect=OSError(errno.EACCES, "denied")))
    (file := folder / "mounted").write_text("the former one")
    with files_limited_to(100), pytest.raises(RaycertError, match="mounted"):
        newfile.write_whole(file, bytes(200))
    assert file.read_text() == "the former one"
    newfile.write_whole(file, b"new")
    assert file.read_text() == "new"


@pytest.mark.parametrize(
    "command", ["certify run --alpha 0.05", "import net.tsv other.tsv --output logs"]
)
def test_whichever_write_fails_the_run_is_as_it_was(folder, monkeypatch, command):
    header = "idx label predict radius\n"
    (folder / "net.tsv").write_text(header + "0 1 1 0.5\n")
    raycert("import", "net.tsv", "--output", "logs")
    for name in ("net.tsv", "other.tsv"):
        (folder / name).write_text(header + "0 1 1 0.75\n")
    before, sync = files(folder), os.fsync

    def fill_up(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    for fitting in range(20):
        room = iter(range(fitting))
        result = raycert(*command.split())
        if result.exit_code == 0:
            break
        assert (result.exit_code, files(folder)) == (1, before)
        assert str(folder) in result.stderr
    assert 4 <= fitting < 19
    assert files(folder) != before


def during_a_submit(monkeypatch, act):
    """Act once, when the first votes are stored."""
    commit, waiting = recorder.Recorder.commit, [act]

    def commit_and_act(self, failures):
        commit(self, failures)
        while waiting:
            waiting.pop()()

    monkeypatch.setattr(recorder.Recorder, "commit", commit_and_act)


@on_linux
@pytest.mark.parametrize("replaced", [False, True])
def test_votes_follow_a_folder_that_is_moved(folder, monkeypatch, replaced):
    project, moved = Project(folder / "project"), folder / "moved"

    def move():
        project.output.rename(moved)
        if replaced:
            project.output.mkdir()

    during_a_submit(monkeypatch, move)
    result = raycert("submit", project.file, "--inline")
    assert result.exit_code == 0
    assert f"Parquet tables: {moved}" in result.stdout
    assert (project.output.exists(), list(project.output.glob("*"))) == (replaced, [])
    assert counts(open_run(moved)) == counts(project.submit(output="undisturbed"))


@pytest.mark.parametrize("emptied", [False, True])
def test_a_folder_that_is_deleted_stops_the_submit(folder, monkeypatch, emptied):
    project = Project(folder / "project")

    def delete():
        for path in list(project.output.iterdir()) if emptied else [project.output]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    during_a_submit(monkeypatch, delete)
    result = raycert("submit", project.file, "--inline")
    assert result.exit_code == 1
    assert f"{project.output} was deleted" in result.stderr
    assert (project.output.exists(), list(project.output.glob("*"))) == (emptied, [])
