"""The process of one contender: loads the problem, then makes a timed run for each request."""

import gc
import importlib
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import anonymous_memory
from problem import Fit, Problem
from process import Run


def serve(parent: Connection) -> None:
    task, contender = parent.recv()
    module, function = contender.entry.split(".")
    entry = getattr(importlib.import_module(f"contenders.{module}"), function)
    problem = Problem(task)
    if contender.is_peer:
        warnings.simplefilter("ignore")  # loose tolerances are tried on purpose
    if contender.blas_threads:
        threadpool_limits(contender.blas_threads, user_api="blas")
    parent.send("ready")
    while (options := parent.recv()) is not None:
        parent.send(timed(partial(entry, problem, **contender.options, **options)))


def timed(call: Callable[[], Fit | None]) -> Run:
    gc.collect()
    anonymous_memory.reset_peak()
    before = anonymous_memory.current()
    start = time.perf_counter()
    fit = call()
    seconds = time.perf_counter() - start
    peak = anonymous_memory.peak()
    if fit is not None and isinstance(fit.coefs, np.ndarray):
        fit = replace(fit, coefs=sparse.csr_array(fit.coefs))  # a dense text path is 350 MB
    return Run(seconds, before, peak, fit)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
