import json
import os
import sys
from contextlib import ExitStack
from unittest.mock import Mock

import pyarrow.parquet as pq
import pytest

import raycert
from raycert.store import journal, schemas
from raycert.store.folder import RunFolder
from raycert.store.store import Store
from tests.runs import Chosen, make_run


@pytest.fixture
def run(tmp_path):
    make_run(tmp_path, Chosen([0.9, 0.99]))
    return tmp_path


def one_vote(example):
    return schemas.from_rows([("c", example, 0, 0, 1, [0], [1], "d", 0.0, "cpu")], schemas.VOTES)


def test_every_file_carries_the_format(run):
    files = list(run.rglob("*.parquet"))
    assert len(files) == 6
    assert {pq.read_schema(file).metadata[b"raycert.format"] for file in files} == {b"2"}


def test_a_newer_format_asks_for_an_upgrade(run):
    manifest = run / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(raycert.InputError, match=r"format 99.*upgrade"):
        raycert.open_run(run)


def test_a_cut_file_is_named(run):
    [file] = run.glob("votes/*")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(raycert.RaycertError, match=f"{file.name} is damaged"):
        _ = raycert.open_run(run).accuracy


def test_a_flipped_bit_in_the_counts_is_noticed(run):
    [file] = run.glob("votes/*")
    column = pq.read_metadata(file).row_group(0).column(schemas.VOTES.get_field_index("classes"))
    content = bytearray(file.read_bytes())
    content[column.data_page_offset - 1] ^= 1
    file.write_bytes(content)
    with pytest.raises(raycert.RaycertError, match="is damaged"):
        _ = raycert.open_run(run).votes


def test_files_that_desktops_leave_are_ignored(run):
    for name in (".DS_Store", "._votes.parquet", "Thumbs.db"):
        (run / "votes" / name).write_text("junk")
    assert raycert.open_run(run).complete


def test_a_reader_gets_every_row_while_files_are_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 4)
    store = Store(str(tmp_path))
    writer = journal.Journal(store, "attempt")
    for example in range(4):
        writer.append(one_vote(example))
    names = RunFolder.names

    def merged_just_after(folder, *arguments):
        listed = names(folder, *arguments)
        writer.merge()
        return listed

    monkeypatch.setattr(RunFolder, "names", merged_just_after)
    assert store.votes()["example"].to_pylist() == [0, 1, 2, 3]
    assert len(list(tmp_path.glob("votes/*"))) == 1


def test_a_listing_that_a_merge_has_torn_hides_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 4)
    store = Store(str(tmp_path))
    writer = journal.Journal(store, "attempt")
    for example in range(4):
        writer.append(one_vote(example))
    writer.merge()
    names, torn = RunFolder.names, [[]]  # past the new file before it came, and the rest too late
    monkeypatch.setattr(RunFolder, "names", lambda *all: torn.pop() if torn else names(*all))
    assert store.votes()["example"].to_pylist() == [0, 1, 2, 3]


def test_a_merge_that_lands_late_replaces_no_other_file(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 2)
    store = Store(str(tmp_path))
    writer = journal.Journal(store, "attempt")
    for example in range(2):
        writer.append(one_vote(example))
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write", late := Mock(side_effect=OSError("timed out")))
        with pytest.raises(OSError, match="timed out"):
            writer.merge()
    writer.append(one_vote(2))
    writer.merge()
    store.folder.write(*late.call_args.args)
    assert store.votes()["example"].to_pylist() == [0, 1, 2]


def test_a_merge_that_cannot_be_written_deletes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "FILES_PER_MERGE", 2)
    store = Store(str(tmp_path))
    writer = journal.Journal(store, "attempt")
    for example in range(2):
        writer.append(one_vote(example))
    monkeypatch.setattr(RunFolder, "write", Mock(side_effect=OSError("full")))
    with pytest.raises(OSError, match="full"):
        writer.merge()
    assert len(store.votes()) == 2


@pytest.mark.parametrize("content", [b"{", b"[]", b"{}", b"\xff"])
def test_a_damaged_record_of_a_submit_is_named(run, content):
    RunFolder(str(run)).write("attempts/1.json", content)
    with pytest.raises(raycert.RaycertError, match=r"1\.json is damaged"):
        Store(str(run)).attempts()


def test_taking_the_lock_clears_what_was_abandoned_and_spares_a_write_without_it(run, monkeypatch):
    (abandoned := run / "staging" / "killed.unfinished").touch()

    def lock_meanwhile(_):
        with RunFolder(str(run)).lock(lambda: None):
            pass

    monkeypatch.setattr(os, "fsync", lock_meanwhile)
    RunFolder(str(run)).write("notes/a.json", b"{}")
    assert ((run / "notes/a.json").read_text(), abandoned.exists()) == ("{}", False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_writer_that_waits_for_the_lock_follows_the_folder_too(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    waiting = RunFolder(str(old))
    with ExitStack() as first:
        first.enter_context(RunFolder(str(old)).lock(lambda: None))
        with waiting.lock(lambda: (old.rename(new), first.close())):
            waiting.write("a", b"a")
    assert ((new / "a").read_text(), old.exists(), waiting.location) == ("a", False, str(new))


def test_two_commands_may_delete_the_same_file(run):
    first, second = RunFolder(str(run)), RunFolder(str(run))
    first.write("notes/a.json", b"{}")
    with first.lock(lambda: None):
        second.delete("notes/a.json")
        first.delete("notes/a.json")
        assert first.names("notes", ".json") == []
