"""Threads for a fit: ours run the row blocks or the folds, while BLAS is held to one.

A sum's terms are dealt out in a fixed order, so a thread count always gives the same sums. The
calling thread takes a share itself, and so sees Ctrl-C between items.
"""

import itertools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS before the controller looks for it.
from threadpoolctl import ThreadpoolController

_count = ContextVar("count", default=1)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)
# Below this order a factorisation ends before more BLAS threads would pay for waking.
LARGE_ORDER = 700
# Work of fewer seconds is mostly Python, and slower on threads. Its outcome is the same anywhere.
_BRIEF = 5e-4


@cache
def _pool() -> ThreadPoolExecutor:
    # Work waits for work that it submits, so any limit could leave every thread waiting.
    return ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="taut")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """BLAS's thread count belongs to the process: the last fit to end restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.fits = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.fits == 0:
                # `limit` would first ask each library all about itself.
                self.counts = [(one, one.num_threads) for one in _blas().lib_controllers]
                for library, _ in self.counts:
                    library.set_num_threads(1)
            self.fits += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.fits -= 1
            for library, usual in self.counts if self.fits == 0 else ():
                library.set_num_threads(usual)


_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_hold.reset)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let the enclosed work use `n_jobs` threads, or every core."""
    token = _count.set(n_jobs or os.process_cpu_count() or 1)
    try:
        with _hold:
            yield
    finally:
        _count.reset(token)


def count() -> int:
    """The threads open to the caller: one, inside work that is already shared out."""
    return _count.get()


def stop_if_cancelled() -> None:
    """End this thread's share if another share has failed or was interrupted."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def _share_out[Item, Outcome](
    work: Callable[[Sequence[Item]], Outcome], items: Sequence[Item]
) -> list[Outcome]:
    shares = min(count(), len(items))
    if shares <= 1:
        return [work(items)]
    cancelled = threading.Event()
    failures: list[BaseException] = []

    def run(share: int) -> Outcome:
        _count.set(1)
        _cancelled.set(cancelled)
        try:
            return work(items[share * len(items) // shares : (share + 1) * len(items) // shares])
        except BaseException as error:
            failures.append(error)
            cancelled.set()
            raise

    try:
        others = [_pool().submit(copy_context().run, run, share) for share in range(1, shares)]
        return [copy_context().run(run, 0), *(other.result() for other in others)]
    except CancelledError:
        raise failures[0] from None
    finally:
        cancelled.set()


def each[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item]
) -> list[Outcome]:
    """`[function(item) for item in items]`, on all threads. Each takes the next that is left."""
    outcomes: list[Any] = [None] * len(items)
    places = itertools.count()

    def work(_: Sequence[Item]) -> None:
        while (place := next(places)) < len(items):
            stop_if_cancelled()
            outcomes[place] = function(items[place])

    _share_out(work, items)
    return outcomes


def total[Item](function: Callable[[Item], Sequence[Any]], items: Sequence[Item]) -> list[Any]:
    """Sum `function(item)` field by field, in place: each call must return arrays of its own."""

    if len(items) == 1:
        return list(function(items[0]))

    def add(terms: Iterator[Sequence[Any]]) -> list[Any]:
        sums = list(next(terms))
        for term in terms:
            stop_if_cancelled()
            for field, value in enumerate(term):
                sums[field] += value
        return sums

    return add(iter(_share_out(lambda share: add(map(function, share)), items)))


def in_order[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item], at_once: int
) -> Iterator[Outcome]:
    """`map`, a few items ahead of the caller. Those that run `at_once` divide the threads."""
    at_once = min(at_once, len(items))
    if at_once <= 1:
        for item in items:
            stop_if_cancelled()
            yield function(item)
        return
    turns, cancelled, is_brief = threading.Semaphore(at_once), threading.Event(), False

    def run(item: Item) -> Outcome:
        nonlocal is_brief
        _count.set(max(count() // at_once, 1))
        _cancelled.set(cancelled)
        with turns:
            stop_if_cancelled()
            start, outcome = time.perf_counter(), function(item)
            is_brief = time.perf_counter() - start < _BRIEF
            return outcome

    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            stop_if_cancelled()
            if is_brief:
                while pending:
                    yield pending.popleft().result()
                yield copy_context().run(run, item)
                continue
            pending.append(_pool().submit(copy_context().run, run, item))
            if len(pending) > at_once:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except Exception:
        # The caller may now rewrite a mapped file, which would crash a thread still reading it.
        cancelled.set()
        wait(pending)
        raise
    finally:
        cancelled.set()


def factorise[Outcome](routine: Callable[[Any], Outcome], square: Any) -> Outcome:
    """Run one of NumPy's LAPACK routines; a large one on all threads, leaving Ctrl-C live."""
    if len(square) < LARGE_ORDER or _cancelled.get() is not None:
        return routine(square)
    future: Future[Outcome] = Future()

    def run() -> None:
        try:
            future.set_result(routine(square))
        except Exception as error:  # noqa: BLE001  It is raised again in the caller.
            future.set_exception(error)

    with _blas().limit(limits=count()):
        # Not a daemon: BLAS can hang if the process exits while it is at work.
        threading.Thread(target=run).start()
        return future.result()
