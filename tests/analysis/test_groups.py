"""Deriving a group of examples at a time gives what deriving all at once does."""

import errno
import pickle
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

from raycert import RaycertError, open_run
from raycert.analysis import groups
from raycert.analysis.results import read_results
from raycert.store import schemas
from tests.runs import Chosen, make_run, spread


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr(groups, "EXAMPLES_PER_RANGE", 8)
    monkeypatch.setattr(groups, "ROWS_AT_ONCE", 20)
    monkeypatch.setattr(groups, "BYTES_IN_MEMORY", 1000)


@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_certificates_are_those_of_all_votes_at_once_whatever_is_repeated(tmp_path, bound):
    rng = np.random.default_rng(0)
    cells = [Chosen(spread(60), scheme=scheme, first=5) for scheme in ("fixed", "adaptive")]
    made = make_run(tmp_path, *cells, bound=bound, radii={"l2": [0, 0.25, 0.5]})
    rows = schemas.to_stage_rows(made.store.votes())
    rows = [rows[at] for at in rng.permutation(len(rows))[10:]]  # some examples are unfinished
    repeats = [row._replace(classes=[1], counts=[row.n]) for row in rows[::3]]
    of_other_data = [row._replace(input_digest="a former one") for row in repeats]
    for file in tmp_path.glob("votes/*"):
        file.unlink()
    stored = [*of_other_data, *rows, *repeats]
    for start in range(0, len(stored), 50):
        file = schemas.from_rows(stored[start : start + 50], schemas.VOTES)
        made.store.write(f"votes/{start:04}.parquet", file)

    for found in read_results(tmp_path).current:
        own = sorted(row for row in rows if row.cell_id == found.cell.cell_id)
        whole = replace(found, groups=[schemas.from_rows(own, schemas.VOTES)])
        assert len(list(found.groups)) > 3
        assert 40 < len(found.done) < 60
        assert (found.votes, found.draws) == (whole.votes, sum(row.n for row in own))
        assert pa.concat_tables(found.certificates()) == pa.concat_tables(whole.certificates())
        assert pa.concat_tables(found.accuracy()) == pa.concat_tables(whole.accuracy())


@pytest.mark.parametrize("in_memory", [1, 10**6])
def test_threads_that_read_at_once_each_get_their_own_cell(monkeypatch, in_memory):
    monkeypatch.setattr(groups, "BYTES_IN_MEMORY", in_memory)
    rows = [schemas.StageRow(cell, 0, 0, 0, 9, [0], [9], "d", 0.0, "cpu") for cell in "ab"]
    votes = groups.GroupedVotes([schemas.from_rows(rows, schemas.VOTES)])
    seek, both = tempfile.SpooledTemporaryFile.seek, threading.Barrier(2, timeout=0.2)

    def lingering(file, offset):
        seek(file, offset)
        with suppress(threading.BrokenBarrierError):
            both.wait()

    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "seek", lingering)
    with ThreadPoolExecutor(2) as threads:
        found = threads.map(lambda cell: schemas.to_stage_rows(*votes.of_cell(cell)), "ab")
        assert list(found) == [[row] for row in rows]


def test_a_run_can_be_sent_to_another_process_with_the_votes_that_it_read(tmp_path):
    made = make_run(tmp_path, Chosen(spread(60)), Chosen(spread(60), scheme="adaptive"))
    run, votes, accuracy = open_run(tmp_path), made.votes, made.accuracy
    assert run.complete
    for file in tmp_path.glob("votes/*"):
        file.unlink()
    sent = pickle.loads(pickle.dumps(run))
    assert (sent.votes, sent.accuracy) == (votes, accuracy)


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    make_run(tmp_path, Chosen(spread(60)))
    full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=full))
    with pytest.raises(RaycertError, match=r"No space.*TMPDIR"):
        _ = read_results(tmp_path).accuracy
