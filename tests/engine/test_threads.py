"""Work that is shared among threads."""

import threading
import time

import pytest

from taut import parallel


@pytest.mark.parametrize(("brief", "threads"), [(0.0, {False}), (60.0, {False, True})])
def test_items_keep_their_order_and_share_of_threads_wherever_they_run(brief, threads, monkeypatch):
    monkeypatch.setattr(parallel, "_BRIEF", brief)
    caller = threading.get_ident()

    def work(item):
        time.sleep(0.01 * (item == 1))
        return item, parallel.count(), threading.get_ident() == caller

    with parallel.threads(6):
        items, counts, on_main = zip(*parallel.in_order(work, range(9), at_once=2), strict=True)
        assert parallel.count() == 6
    assert (items, set(counts), set(on_main)) == (tuple(range(9)), {3}, threads)
