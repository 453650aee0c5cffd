import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from raycert.data.prefetching import prefetching, reads_at_once

STUCK_SECONDS = 60


def test_fetches_wait_together_and_each_index_gets_its_own():
    all_waiting = threading.Barrier(4, timeout=STUCK_SECONDS)

    def fetch(index):
        all_waiting.wait()
        return 10 * index

    indices = [7, 0, 5, 2, 9, 1, 8, 3]
    with prefetching(fetch, indices, 4) as take:
        assert [take(index) for index in indices] == [70, 0, 50, 20, 90, 10, 80, 30]


def test_it_stays_only_a_few_ahead():
    indices = iter(range(1000))
    with prefetching(str, indices, 4) as take:
        assert [take(index) for index in range(3)] == ["0", "1", "2"]
    assert next(indices) == 6


def test_an_error_waits_for_its_index():
    with prefetching(lambda index: 6 // index, [2, 0, 3], 3) as take:
        assert take(2) == 3
        with pytest.raises(ZeroDivisionError):
            take(0)
        assert take(3) == 2


def test_threads_that_run_ahead_cause_no_second_fetch():
    fetched = []

    def fetch(index):
        fetched.append(index)
        return -index

    groups = [range(start, start + 20) for start in (60, 0, 40, 20)]
    with prefetching(fetch, range(80), 3) as take, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda group: [-take(index) for index in group], groups))
        assert take(500) == -500
    assert found == [list(group) for group in groups]
    assert Counter(fetched) == Counter([*range(80), 500])


def test_large_files_are_fetched_fewer_at_a_time():
    assert [reads_at_once(size) for size in (0, 10**5, 2**26, 2**40)] == [64, 64, 4, 1]
