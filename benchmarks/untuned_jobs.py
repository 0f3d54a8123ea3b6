"""Whole jobs that nothing was tuned to: embeddings, tables, files, prediction and commands."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import job_files
import peer_environment
from folders import DATA
from jobs import LIMIT_SECONDS, SCRIPTS, Job, best
from stopwatch import Command, Timing, self_timed, whole_process

SAME_MODEL = 1e-5
SAME_GRID = 1e-4  # each side chooses an alpha in its own way
SAME_METHOD = 0.02  # each side has its own draws or hash


def agrees(what: str, within: float, taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    assert taut.answer is not None
    finding = f"{what} {taut.answer:.7g}"
    if peer is None or peer.answer is None:
        return finding, True
    is_close = abs(taut.answer - peer.answer) <= within * abs(peer.answer)
    return f"{finding}, the peer {peer.answer:.7g}", is_close


def _scripted(
    title: str, work: str, file: Callable[[], Path], what: str, within: float, *settings: str
) -> Job:
    """`work` is a function in `scripts/everyday.py`, and each peer's setting an argument to it."""

    def timed(setting: str) -> Timing:
        python = (
            sys.executable if setting == "taut" or work == "dask_array" else peer_environment.PYTHON
        )
        extras = peer_environment.GLUM if setting == "glum" else ()
        command = [python, SCRIPTS / "everyday.py", work, setting, file()]
        timing = self_timed(command, LIMIT_SECONDS, peer_environment.extras_variables(extras))
        print(f"  {setting}: {timing.seconds:.3g} s, {what} {timing.answer}", file=sys.stderr)
        return replace(timing, setting=setting)

    def fastest() -> Timing:
        return min(map(timed, settings), key=lambda timing: timing.seconds)

    check = partial(agrees, what, within)
    return Job(title, partial(timed, "taut"), 1, check, " or ".join(settings), fastest)


def _commands(side: str) -> dict[str, Command]:
    data, model, output = job_files.sales(), DATA / f"sales.{side}", DATA / "sales-predictions.csv"
    if side == "peer":
        script = [peer_environment.PYTHON, SCRIPTS / "pandas_categories.py"]
        return {"fit": [*script, data, model], "predict": [*script, data, model, output]}
    taut = Path(sys.executable).with_name("taut")
    return {
        "fit": [taut, "fit", data, "--target", "y", "-o", model],
        "predict": [taut, "predict", model, data, "-o", output],
    }


def _timed_command(step: str, side: str) -> Timing:
    """Both steps are run, so that either is judged by the predictions that come of it."""
    commands = _commands(side)
    timings = {
        name: best(3 if name == step else 1, partial(whole_process, command))
        for name, command in commands.items()
    }
    y, predictions = (
        np.loadtxt(file, delimiter=",", skiprows=1, usecols=-1)
        for file in (job_files.sales(), commands["predict"][-1])
    )
    return replace(timings[step], answer=float(np.sqrt(np.mean((y - predictions) ** 2))))


def _command(step: str) -> Job:
    return Job(
        f"`taut {step}`, sales CSV, whole process",
        partial(_timed_command, step, "taut"),
        target=1,
        check=partial(agrees, "RMSE", SAME_GRID),
        peer_name="pandas and scikit-learn script",
        peer=partial(_timed_command, step, "peer"),
    )


_ENCODERS = ("scikit-learn", "glum")

# fmt: off
JOBS = (
    _scripted("Polynomial(2), ridge, drawn1", "polynomial", job_files.drawn1,
              "RMSE", SAME_MODEL, "PolynomialFeatures, Ridge"),
    _scripted("RandomFeatures(500), ridge, drawn1", "random_features", job_files.drawn1,
              "held-out RMSE", SAME_METHOD, "RBFSampler, float32", "RBFSampler, float64"),
    _scripted("character Ngrams, logistic ridge, 1,000 reviews", "ngrams", job_files.reviews,
              "held-out log loss", SAME_METHOD, "HashingVectorizer, liblinear"),
    _scripted("ridge, logistic, sales frame", "frame", job_files.sales,
              "objective", SAME_MODEL, "glum", "OneHotEncoder, newton-cholesky",
              "OneHotEncoder, lbfgs"),
    _scripted("ridge, squared, sales CSV by `taut.scan`", "scan", job_files.sales,
              "RMSE", SAME_MODEL, *_ENCODERS),
    _scripted("predict one row, array", "predict_row", job_files.drawn1,
              "RMSE", SAME_MODEL, "Ridge"),
    _scripted("predict a million rows, array", "predict_million", job_files.drawn1,
              "RMSE", SAME_MODEL, "Ridge"),
    _scripted("predict one row, sales frame", "predict_frame_row", job_files.sales,
              "RMSE", SAME_MODEL, *_ENCODERS),
    _scripted("predict a million rows, sales frame", "predict_frame_million", job_files.sales,
              "RMSE", SAME_MODEL, *_ENCODERS),
    _command("fit"),
    _command("predict"),
)
LATER_JOBS = (
    _scripted("non-negative ridge, drawn1", "bounded", job_files.drawn1,
              "RMSE", SAME_MODEL, "Ridge, positive", "SciPy, nnls"),
    _scripted("ridge on a Dask array of a million rows", "dask_array", job_files.drawn1,
              "RMSE", SAME_MODEL, "Dask's compute, Ridge"),
)
# fmt: on
