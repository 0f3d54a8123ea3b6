"""The benchmark's accuracy judge and tolerance search, on which every reported ratio rests."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from joblib import parallel_config
from scipy import sparse, special
from sklearn.metrics import log_loss, mean_gamma_deviance, mean_poisson_deviance, mean_squared_error
from sklearn.preprocessing import PolynomialFeatures


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    names = (
        *("jobs", "judge", "measure", "problem", "process", "race", "rows", "stopwatch"),
        *("subsets", "table", "tolerance", "workloads", "chart", "run", "untuned"),
    )
    modules = SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    data = modules.workloads.synthetic(80, 60, rho=0.5)
    monkeypatch.setattr(modules.workloads, "load", lambda name: data)
    return modules


def lasso_path_problem(bench):
    return bench.problem.Problem(bench.problem.Task("", "squared", "lasso", last_over_first=0.01))


def intercept_only_path(bench, problem, count):
    coefs = np.zeros((count, problem.X.shape[1]))
    return bench.problem.Fit(problem.alphas[:count], coefs, np.full(count, problem.y.mean()))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_objective_matches_scikit_learn_metrics(bench, loss, penalty, storage):
    problem = bench.problem.Problem(bench.problem.Task("", loss, penalty, first_alpha=0.3))
    w = np.zeros(60)
    w[[3, 40]] = 0.5, -2.0
    eta = problem.X @ w + 0.1
    problem.X = storage(problem.X)
    if loss == "squared":
        expected = mean_squared_error(problem.y, eta) / 2
    else:
        expected = log_loss(problem.y, 1 / (1 + np.exp(-eta)))
    expected += 0.3 * {"lasso": 2.5, "ridge": 4.25 / 2}[penalty]
    fit = bench.problem.Fit.single(0.3, w, 0.1)
    assert bench.judge.objectives(problem, fit) == pytest.approx([expected])


def test_excess_is_the_worst_along_the_path_relative_to_the_intercept_only_objective(bench):
    problem = lasso_path_problem(bench)
    values = bench.judge.objectives(problem, intercept_only_path(bench, problem, 100))
    best = values * np.linspace(1, 0.75, 100)
    assert bench.judge.worst_excess(problem, values, best) == pytest.approx(0.25)


def test_a_path_that_stops_early_is_inaccurate(bench):
    problem = lasso_path_problem(bench)
    best = bench.judge.objectives(problem, intercept_only_path(bench, problem, 100))
    values = bench.judge.objectives(problem, intercept_only_path(bench, problem, 99))
    assert bench.judge.worst_excess(problem, values, best) == np.inf


@pytest.mark.parametrize(("coefficient", "excess"), [(0.0, 0.0), (np.nan, np.inf)])
def test_a_chosen_model_is_judged_at_its_alpha_alone(bench, coefficient, excess):
    problem = lasso_path_problem(bench)
    best = bench.judge.objectives(problem, intercept_only_path(bench, problem, 100))
    w = np.full(60, coefficient)
    fit = bench.problem.Fit.single(problem.alphas[7], w, problem.y.mean(), chosen=True)
    assert bench.judge.worst_excess(problem, bench.judge.objectives(problem, fit), best) == excess


@pytest.mark.parametrize("first", [0, -3, -5, -9])
@pytest.mark.parametrize("too_slow_from", [-20, -6, -5, -2])
def test_tolerance_search_finds_the_loosest_from_any_start(bench, first, too_slow_from):
    def is_accurate(exponent):
        if exponent <= too_slow_from:
            raise bench.process.TooSlowError
        return exponent <= -5

    if too_slow_from < -5:
        assert bench.tolerance.loosest_exponent(is_accurate, first) == -5
    else:
        with pytest.raises(bench.process.TooSlowError):
            bench.tolerance.loosest_exponent(is_accurate, first)


def test_tolerance_search_gives_up_on_a_peer_that_is_never_accurate(bench):
    assert bench.tolerance.loosest_exponent(lambda exponent: False, -3) is None


@pytest.mark.parametrize(
    ("seconds", "rmse", "verdict"),
    [(2, 17.6, "met"), (3, 17.6, "ahead"), (11, 17.6, "behind"), (1, 17.7, "INACCURATE")],
)
def test_a_whole_job_must_be_fast_and_right(bench, seconds, rmse, verdict):
    taut, peer = bench.stopwatch.Timing(seconds, rmse), bench.stopwatch.Timing(10, 17.6)
    assert bench.jobs.verdict(bench.jobs.JOBS["flights-ridge"], taut, peer) == verdict


def test_a_peer_that_is_cut_gives_a_lower_bound(bench):
    script = "import time; print('ready', flush=True); time.sleep(60)"
    peer = bench.stopwatch.self_timed([sys.executable, "-c", script], limit=0.1)
    taut = bench.stopwatch.Timing(0.01, 17.6)
    assert (
        "over 10.00x" in bench.table.job_line("", bench.jobs.JOBS["flights-lasso"], taut, peer).text
    )


def test_clicks_has_distinct_sorted_ones_in_scattered_power_law_columns(bench):
    X, y = bench.workloads.clicks(rows=5000, columns=2**14)
    assert (X.dtype, X.indices.dtype) == (np.float64, np.int32)
    assert (X.data == 1).all()
    assert (np.diff(X.indptr) == 40).all()
    assert (np.diff(X.indices.reshape(-1, 40)) > 0).all()
    counts = X.sum(axis=0)
    by_frequency = np.argsort(-counts)
    assert counts[by_frequency[50]] / counts[by_frequency[500]] == pytest.approx(10, rel=0.2)
    assert np.ptp(by_frequency[:20]) > X.shape[1] / 2
    assert set(y) == {-1, 1}


@pytest.mark.parametrize(
    ("seconds", "objective", "verdict"),
    [(1, 0.6, "met"), (3, 0.5, "ahead"), (1, 0.61, "INACCURATE"), (1, np.inf, "INACCURATE")],
)
def test_fixed_epochs_must_reach_the_fastest_peers_objective(bench, seconds, objective, verdict):
    Result = bench.measure.Result
    peers = Result("plain", 6, objective=0.6), Result("averaged", 9, objective=0.55)
    taut = Result("taut", seconds, objective=objective)
    outcome = bench.race.Outcome(bench.rows.ROWS[17], peers[0], None, taut, peers)
    assert bench.table.verdict(outcome) == verdict
    assert f"taut {objective}; plain 0.6; averaged 0.55" in bench.table.row_line(outcome).text


def test_a_subset_is_judged_on_its_rss_and_must_fit_its_size(bench):
    problem = bench.problem.Problem(bench.rows.ROWS[16].task)
    w = np.zeros(60)
    w[[3, 40]] = 0.5, -2.0
    fit = bench.problem.Fit(np.array([1, 2]), np.array([w, w]), np.zeros(2))
    expected = [np.inf, mean_squared_error(problem.y, problem.X @ w) / 2, np.inf]
    assert bench.judge.objectives(problem, fit)[:3] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("losses", "verdict", "cell"),
    [
        ([4 + 1e-12, 1], "met", "0 of 2 sizes; taut / peer: worst 1.0000, mean 0.7500"),
        ([5, 1], "INACCURATE", "1 of 2 sizes; taut / peer: worst 1.2500, mean 0.8750"),
    ],
)
def test_best_subsets_must_match_the_peers_rss_at_every_size(bench, losses, verdict, cell):
    Result = bench.measure.Result
    peer, taut = Result("abess", 3, losses=[4, 2]), Result("taut", 1, losses=losses)
    outcome = bench.race.Outcome(bench.rows.ROWS[16], peer, None, taut)
    assert bench.table.verdict(outcome) == verdict
    assert cell in bench.table.row_line(outcome).text


def test_the_proof_and_pursuit_checks_run(bench):
    assert "12 of 12 sizes proven" in bench.subsets.proofs(rows=50, columns=12)
    line = bench.subsets.pursuit(rows=50, columns=80, trials=2)
    assert float(line.split("worst error ")[1].split(",")[0]) < 1e-8


def test_the_quadratic_problem_is_that_of_the_written_out_columns(bench, monkeypatch):
    X, y = bench.workloads.quadratic(rows=50, columns=8, products=2)
    monkeypatch.setattr(bench.workloads, "load", lambda name: (X, y))
    problem = bench.problem.Problem(bench.rows.ROWS[19].task)
    expanded = PolynomialFeatures(include_bias=False).fit_transform(X)
    used = np.array([0, 7, 8, 9, 20, 43])
    assert problem.columns(used) == pytest.approx(expanded[:, used])
    assert problem.alphas[0] == pytest.approx(np.abs(expanded.T @ (y - y.mean())).max() / 50)


def test_softmax_objective_reads_one_class_after_another(bench, monkeypatch):
    X, y = bench.workloads.classes(80, 60, rho=0.5, count=3)
    monkeypatch.setattr(bench.workloads, "load", lambda name: (X, y))
    problem = bench.problem.Problem(bench.problem.Task("", "softmax", "lasso", first_alpha=0.3))
    w, intercepts = np.zeros((3, 60)), np.array([0.1, 0.2, -0.3])
    w[[0, 2], [3, 40]] = 0.5, -2.0
    expected = log_loss(y, special.softmax(X @ w.T + intercepts, axis=1)) + 0.3 * 2.5
    fit = bench.problem.Fit.single(0.3, w, intercepts)
    assert bench.judge.objectives(problem, fit) == pytest.approx([expected])
    entropy = special.entr(np.bincount(y) / 80).sum()
    assert bench.judge.intercept_only_objective(problem) == pytest.approx(entropy)


def test_poisson_objective_is_half_the_deviance(bench, monkeypatch):
    X, y = bench.workloads.counts(80, 60, rho=0.5)
    monkeypatch.setattr(bench.workloads, "load", lambda name: (X, y))
    problem = bench.problem.Problem(bench.problem.Task("", "poisson", "lasso", first_alpha=0.3))
    expected = mean_poisson_deviance(y, np.exp(X[:, 7] + 0.1)) / 2 + 0.3
    fit = bench.problem.Fit.single(0.3, np.eye(60)[7], 0.1)
    assert bench.judge.objectives(problem, fit) == pytest.approx([expected])
    null = mean_poisson_deviance(y, np.full(80, y.mean())) / 2
    assert bench.judge.intercept_only_objective(problem) == pytest.approx(null)


def test_group_objective_and_first_alpha(bench):
    problem = bench.problem.Problem(bench.problem.Task("", "squared", "group"))
    X, y = problem.X, problem.y
    pulls = np.linalg.norm((X.T @ (y - y.mean())).reshape(12, 5), axis=1) / 80
    alpha = pulls.max() / np.sqrt(5)
    assert problem.alphas == pytest.approx([alpha])
    w = np.zeros(60)
    w[[0, 4, 5]] = 3, -4, 2
    expected = mean_squared_error(y, X @ w) / 2 + alpha * np.sqrt(5) * (5 + 2)
    fit = bench.problem.Fit.single(alpha, w, 0.0)
    assert bench.judge.objectives(problem, fit) == pytest.approx([expected])


def test_gamma_objective_is_half_the_deviance(bench, monkeypatch):
    X, y = bench.workloads.retargeted("", "amounts")
    monkeypatch.setattr(bench.workloads, "load", lambda name: (X, y))
    problem = bench.problem.Problem(bench.problem.Task("", "gamma", "ridge", first_alpha=0.3))
    expected = mean_gamma_deviance(y, np.exp(X[:, 7] + 0.1)) / 2 + 0.15
    fit = bench.problem.Fit.single(0.3, np.eye(60)[7], 0.1)
    assert bench.judge.objectives(problem, fit) == pytest.approx([expected])
    null = mean_gamma_deviance(y, np.full(80, y.mean())) / 2
    assert bench.judge.intercept_only_objective(problem) == pytest.approx(null)


@pytest.mark.parametrize(
    ("loss", "at_fit", "null"),
    [
        # Residuals of -0.5, -2 and 10; the best intercept is 0.67 / 2.
        ("huber", 0.5**2 / 2 + 0.67 * (12 - 0.67), 0.335**2 + 0.67 * (10 - 0.67)),
        # Margins of -0.5, -2 and 0; the best intercept is -1 / 3.
        ("squared_hinge", (1.5**2 + 3**2 + 1) / 2, 4 / 3),
    ],
)
def test_piecewise_losses_under_an_elastic_net(bench, monkeypatch, loss, at_fit, null):
    X, y = np.array([[0.25], [1.0], [0.0]]), np.array([0.0, 0.0, 10.0])
    monkeypatch.setattr(bench.workloads, "load", lambda name: (X, y))
    problem = bench.problem.Problem(bench.problem.Task("", loss, "elasticnet", first_alpha=0.3))
    fit = bench.problem.Fit.single(0.3, np.array([2.0]), 0.0)
    assert bench.judge.objectives(problem, fit) == pytest.approx([at_fit / 3 + 0.3 * (1 + 1)])
    assert bench.judge.intercept_only_objective(problem) == pytest.approx(null / 3)


def test_the_drawn_shapes_are_those_in_the_readme(bench):
    shapes = [build.args for build in bench.workloads.drawn_shapes()]
    readme = (Path(bench.workloads.__file__).parent / "README.md").read_text()
    assert len(shapes) == 4
    for rows, columns, rho in shapes:
        assert f"{rows:,} x {columns:,}, rho {rho}" in readme


@pytest.mark.parametrize(("answer", "verdict"), [(2.00001, "met"), (2.001, "INACCURATE")])
def test_an_untuned_job_must_agree_with_its_peer(bench, answer, verdict):
    taut, peer = bench.stopwatch.Timing(1, answer), bench.stopwatch.Timing(3, 2.0)
    assert bench.jobs.verdict(bench.untuned.JOBS["135"], taut, peer) == verdict


def test_rows_and_jobs_share_a_table_that_is_printed_as_it_goes(bench, monkeypatch, capsys):
    Result, Timing, printed = bench.measure.Result, bench.stopwatch.Timing, []

    def race(row, *_):
        taut = Result("taut", 1) if row.number == 101 else Result("taut", failure="crashed")
        return bench.race.Outcome(row, Result("peer", 8), None, taut)

    def run_job(*_):
        printed.append(capsys.readouterr().out)
        return Timing(2, 1.0), Timing(1, 1.0)

    monkeypatch.setattr(bench.run, "race", race)
    monkeypatch.setattr(bench.jobs, "run", run_job)
    assert not bench.run.compare(["101", "102", "135"], bench.race.Plan(run_peers=False))
    assert "| 8.00x |" in printed[0]
    output = printed[0] + capsys.readouterr().out
    assert [bar.ratio for bar in bench.chart.read_bars(output)] == [8, 0.5]
    assert "2.00, over 2 of 3 rows. taut is behind on 1." in output


SPEED = """## Fits

| # | Job | Ratio |
|---|---|---|
| 1 | `taut fit` | 0.25x |
| 2 | no peer |  |
| 3 | cut | over 10.5x |

| Job | Seconds |
|---|---|
| other | 3x |
"""


def test_the_chart_draws_each_ratio_from_one(bench):
    Bar, bars = bench.chart.Bar, list(bench.chart.read_bars(SPEED))
    assert bars == [Bar("Fits", "taut fit", 0.25), Bar("Fits", "cut", 10.5, is_lower_bound=True)]
    patches = [patch for axes in bench.chart.draw(bars).axes for patch in axes.patches]
    assert [(p.get_x(), p.get_x() + p.get_width()) for p in patches] == [(1, 10.5), (1, 0.25)]


def test_the_chart_refuses_to_leave_out_a_ratio_that_it_cannot_read(bench):
    with pytest.raises(ValueError, match="expected a ratio"):
        list(bench.chart.read_bars(SPEED.replace("0.25x", "slow")))


def test_a_peers_fold_has_only_its_own_targets(bench):
    problem = lasso_path_problem(bench)

    def path(fold):
        assert np.array_equal(fold.targets, fold.y)
        return intercept_only_path(bench, fold, 100)

    with parallel_config("sequential"):
        fit = importlib.import_module("contenders.folds").cross_validate(problem, path)
    assert fit.chosen_alpha == problem.alphas[0]
