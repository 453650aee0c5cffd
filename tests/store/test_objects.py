"""Reading a run on an object store, on a local mock, while a submit changes it."""

import os
import signal
import threading
from contextlib import contextmanager

import pytest

from raycert import locations
from raycert.store import folder, journal, schemas
from raycert.store.store import Store
from tests.cluster import rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bucket():
    server = rig.S3()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in server.variables.items():
            patch.setenv(name, value)
        server.start()
        server.client().create_bucket(Bucket="changing")
        yield "s3://changing"
        server.stop()


def once_a_file_is_open(monkeypatch, act):
    """Act between the request for an object's size and that for its bytes."""
    content, waiting = folder._content, iter([act])

    def late(file):
        next(waiting, lambda: None)()
        return content(file)

    monkeypatch.setattr(folder, "_content", late)


def test_a_reader_gets_each_row_once_if_a_merge_takes_an_open_file(bucket, monkeypatch):
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 5)
    monkeypatch.setattr(folder, "REQUESTS_AT_ONCE", 2)
    store = Store(f"{bucket}/merged")
    writer = journal.Journal(store, "attempt")
    for example in range(5):
        row = "c", example, 0, 0, 1, [0], [1], "d", 0.0, "cpu"
        writer.append(schemas.from_rows([row], schemas.VOTES))
    assert store.votes()["example"].to_pylist() == [0, 1, 2, 3, 4]
    once_a_file_is_open(monkeypatch, writer.merge)
    assert store.votes()["example"].to_pylist() == [0, 1, 2, 3, 4]
    assert len(store.folder.names("votes", ".parquet")) == 1


@pytest.mark.parametrize("new", [b"", b"new", b"a longer one than before"])
def test_a_file_that_is_replaced_while_it_is_open_is_read_whole(bucket, monkeypatch, new):
    run = folder.RunFolder(f"{bucket}/replaced")
    run.write("run.json", b"the former")
    once_a_file_is_open(monkeypatch, lambda: run.write("run.json", new))
    assert run.read("run.json").to_pybytes() == new


def test_an_interrupt_while_an_object_is_opened_leaves_no_empty_one(bucket, monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    run = folder.RunFolder(f"{bucket}/interrupted")
    run.write("run.json", b"the former")
    opening = locations._Explained.open_output_stream

    @contextmanager
    def interrupted(*arguments, **options):
        with opening(*arguments, **options) as stream:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            yield stream

    monkeypatch.setattr(locations._Explained, "open_output_stream", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run.write("run.json", b"the new")
    assert run.read("run.json").to_pybytes() in (b"the former", b"the new")
