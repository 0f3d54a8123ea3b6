"""Whole jobs, as a user meets them: commands, files and tables. They have no common objective."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cache
import job_files
import machine
import peer_environment
from folders import DATA, HERE
from race import Plan
from stopwatch import Command, Timing, self_timed, whole_process

SCRIPTS = HERE / "scripts"
LIMIT_SECONDS = 90
FLIGHTS_RMSE = 17.65
REVIEWS_ACCURACY = 0.905


@dataclass(frozen=True)
class Job:
    """`target` is a ratio or, without a peer, seconds. `check` gives a finding and its verdict."""

    title: str
    taut: Callable[[], Timing]
    target: float
    check: Callable[[Timing, Timing | None], tuple[str, bool]] = lambda *_: ("", True)
    peer_name: str = ""
    peer: Callable[[], Timing] | None = None


def run(job: Job, plan: Plan) -> tuple[Timing | None, Timing | None]:
    key = (job.title, job.peer_name, peer_environment.requirements(), machine.cpu(), machine.blas())
    peer = None
    if job.peer and plan.run_peers:
        peer = job.peer()
        cache.remember(asdict(peer), *key)
    elif fields := cache.recall(*key):
        peer = replace(Timing(**fields), is_cached=True)
    return job.taut() if plan.run_taut else None, peer


def verdict(job: Job, taut: Timing | None, peer: Timing | None) -> str:
    if taut is None:
        return ""
    if taut.was_cut:
        return "FAILED"
    if not job.check(taut, peer)[1]:
        return "INACCURATE"
    if job.peer is None:
        return "met" if taut.seconds < job.target else "behind"
    if peer is None:
        return "no peer"
    if peer.seconds >= job.target * taut.seconds:
        return "met"
    return "ahead" if taut.seconds < peer.seconds else "behind"


def best(runs: int, measure: Callable[[], Timing]) -> Timing:
    return min((measure() for _ in range(runs)), key=lambda timing: timing.seconds)


def _fit_command(penalty: str) -> Command:
    taut = Path(sys.executable).with_name("taut")
    options = ["--target", "y", "--penalty", penalty, "-o", DATA / "diabetes.taut"]
    return [taut, "fit", job_files.diabetes(), *options]


def _small_fit(penalty: str) -> Job:
    def peer() -> Timing:
        script = [peer_environment.PYTHON, SCRIPTS / "pandas_script.py"]
        arguments = [job_files.diabetes(), penalty, DATA / "diabetes.pickle"]
        return best(7, partial(whole_process, [*script, *arguments]))

    return Job(
        f"`taut fit`, {penalty}, 442-row CSV, whole process",
        lambda: best(7, partial(whole_process, _fit_command(penalty))),
        target=1.5,
        peer_name="pandas and scikit-learn script",
        peer=peer,
    )


def _first_fit() -> Timing:
    with TemporaryDirectory() as empty:
        return whole_process(_fit_command("lasso"), {"NUMBA_CACHE_DIR": empty})


def _has_one_notice(taut: Timing, _: Timing | None) -> tuple[str, bool]:
    is_right = len(taut.notices) == 1 and "compiling" in taut.notices[0]
    return "a one-line notice" if is_right else f"notices: {list(taut.notices)}", is_right


def _script(side: str, script: str, file: Callable[[], Path], *arguments: str) -> Timing:
    """A peer takes many seconds, and is run once."""
    python, runs = (sys.executable, 3) if side == "taut" else (peer_environment.PYTHON, 1)
    command = [python, SCRIPTS / script, side, *arguments, file()]
    return best(runs, partial(self_timed, command, LIMIT_SECONDS))


def _is_same_matrix(taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    if peer is None or peer.was_cut:
        return "", True
    is_same = taut.answer == peer.answer
    return "the same bits" if is_same else "the matrices differ", is_same


def _has_low_rmse(taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    assert taut.answer is not None
    theirs = f", the peer {peer.answer:.3f}" if peer and peer.answer else ""
    return f"held-out RMSE {taut.answer:.3f}{theirs}", taut.answer <= FLIGHTS_RMSE


def _flights(penalty: str) -> Job:
    return Job(
        f"{penalty} CV on the flights table",
        partial(_script, "taut", "fit_flights.py", job_files.flights, penalty),
        target=5,
        check=_has_low_rmse,
        peer_name=f"OneHotEncoder, 5-fold {penalty.capitalize()}CV",
        peer=partial(_script, "peer", "fit_flights.py", job_files.flights, penalty),
    )


def _has_low_log_loss(taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    assert taut.answer is not None
    finding = f"held-out log loss {taut.answer:.4f}"
    if peer is None or peer.answer is None:
        return finding, True
    return f"{finding}, the peer {peer.answer:.4f}", taut.answer <= 1.001 * peer.answer


def _entries(taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    theirs = f", the peer {peer.answer:,.0f}" if peer and peer.answer else ""
    return f"{taut.answer:,.0f} entries{theirs}", True


def _is_accurate(least: float, taut: Timing, peer: Timing | None) -> tuple[str, bool]:
    assert taut.answer is not None
    theirs = f", the peer {peer.answer:.4f}" if peer and peer.answer else ""
    return f"held-out accuracy {taut.answer:.4f}{theirs}", taut.answer >= least


def _reviews(job: str, title: str, peer_name: str, target: float, least: float = 0) -> Job:
    def peer() -> Timing:
        if job == "epoch":
            peer_environment.install(peer_environment.VOWPAL_WABBIT)
        return _script("peer", "fit_reviews.py", job_files.reviews, job)

    taut = partial(_script, "taut", "fit_reviews.py", job_files.reviews, job)
    check = _entries if job == "hash" else partial(_is_accurate, least)
    return Job(title, taut, target, check, peer_name, peer)


JOBS = {
    "20-hash": _reviews("hash", "IMDb text to hashed word 1-2-grams", "HashingVectorizer", 20),
    "20-epoch": _reviews("epoch", "one SGD epoch from IMDb text", "Vowpal Wabbit, from tokens", 1),
    "21-ridge": _small_fit("ridge"),
    "21-lasso": _small_fit("lasso"),
    "22": Job("first lasso fit, compilation included", _first_fit, 10, _has_one_notice),
    "23": Job(
        "reading a 230 MB libsvm file",
        partial(_script, "taut", "read_libsvm.py", job_files.libsvm),
        target=5,
        check=_is_same_matrix,
        peer_name="load_svmlight_file",
        peer=partial(_script, "peer", "read_libsvm.py", job_files.libsvm),
    ),
    "flights-ridge": _flights("ridge"),
    "flights-lasso": _flights("lasso"),
    "flights-logistic": Job(
        "logistic CV on the flights table",
        partial(_script, "taut", "fit_flights.py", job_files.flights, "logistic"),
        target=2,
        check=_has_low_log_loss,
        peer_name="OneHotEncoder, 5-fold LogisticRegressionCV",
        peer=partial(_script, "peer", "fit_flights.py", job_files.flights, "logistic"),
    ),
    "reviews": _reviews(
        "cv",
        "logistic CV from IMDb text, and prediction",
        "HashingVectorizer, TfidfTransformer, LogisticRegressionCV",
        target=5,
        least=REVIEWS_ACCURACY,
    ),
}
