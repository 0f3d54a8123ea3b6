"""Fits inside threads, inside processes and after a fork, and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time

import joblib
import pytest
from numpy.testing import assert_allclose
from oracle import draw
from threadpoolctl import threadpool_info

import taut
from taut import parallel

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_fits_inside_joblib(backend):
    X, y = draw("logistic", 100, 210)
    models = [
        taut.Classifier(penalty=penalty, alpha=[0.2, 0.05], n_jobs=2)
        for penalty in ("lasso", "ridge", "elasticnet")
    ]
    expected = [model.fit(X, y).coef_ for model in models]
    before = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    run = joblib.Parallel(2, backend=backend, timeout=300)
    fitted = run(joblib.delayed(model.fit)(X, y) for model in models)
    assert_allclose([model.coef_ for model in fitted], expected, atol=1e-10)
    assert {library["filepath"]: library["num_threads"] for library in threadpool_info()} == before


FORK = """
import os, signal, numpy as np, taut
X = np.random.default_rng(0).normal(size=(100, 300))
fit = lambda: taut.Regressor(penalty="lasso", n_jobs=2).fit(X, X[:, 0] + X[:, 1] ** 2).coef_
expected = fit()
if os.fork() == 0:
    signal.alarm(120)
    os._exit(0 if np.array_equal(fit(), expected) else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@posix
def test_a_fit_after_a_fork():
    assert subprocess.run([sys.executable, "-c", FORK], timeout=300, check=False).returncode == 0


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_one_thread_stops_the_others_and_is_the_one_raised(failing):
    done = []

    def work(item):
        if item == failing:
            raise ZeroDivisionError
        time.sleep(0.002)
        done.append(item)

    with parallel.threads(2), pytest.raises(ZeroDivisionError):
        parallel.each(work, range(4000))
    assert len(done) < 1000


INTERRUPTED = """
import signal, numpy as np, taut
from scipy import sparse
signal.signal(signal.SIGINT, signal.default_int_handler)
random = np.random.default_rng(0)
X = {X}
y = X[:, :50] @ np.ones(50) + random.normal(size=X.shape[0]) > 0
model = taut.{model}
model.fit(X[:60, :210], y[:60])
try:
    print("started", flush=True)
    while True:
        model.fit(X, y)
except KeyboardInterrupt:
    print("stopped", flush=True)
"""
LONG_FITS = {
    "working sets": (
        "random.normal(size=(3000, 3000))",
        "Classifier(penalty='lasso', alpha=np.geomspace(0.05, 1e-5, 100))",
    ),
    "eigendecomposition": ("random.normal(size=(3000, 3100))", "Regressor(cv='loo')"),
    "sparse folds": (
        "sparse.random_array((40_000, 40_000), density=1e-3, rng=random, format='csr')",
        "Regressor(penalty='elasticnet', alpha=np.geomspace(1e-4, 1e-8, 100))",
    ),
}


@posix
@pytest.mark.parametrize("name", LONG_FITS)
def test_ctrl_c_stops_a_long_fit(name, record_property):
    X, model = LONG_FITS[name]
    command = [sys.executable, "-c", INTERRUPTED.format(X=X, model=model)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            sent = time.monotonic()
            # The whole process must end, and with it every thread of the fit.
            output, _ = process.communicate(timeout=15)
            record_property("seconds", time.monotonic() - sent)
        finally:
            process.kill()
    assert (output, process.returncode) == ("stopped\n", 0)
