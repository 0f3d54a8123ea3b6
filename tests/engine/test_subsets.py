import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import linprog, lsq_linear

import taut
from taut import embedding
from taut.solvers.subsets import floors, held_rows, local_search
from taut.solvers.subsets import path as subset_path
from taut.solvers.subsets.exchange import Exchange
from taut.solvers.subsets.pairs import best_swap


def drawn(rows, columns, rho, seed, true=4, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    for j in range(1, columns):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    signal = X[:, random.choice(columns, true, replace=False)] @ random.choice([-1, 1], true)
    return X, signal + noise * random.normal(size=rows)


def least_value(X, y, columns, weights=None, l2=0.0, bounds=None):
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    Z, target = X[:, columns] - shares @ X[:, columns], y - shares @ y
    A = np.vstack([Z * np.sqrt(shares)[:, None], np.diag(np.sqrt(l2 * shares @ Z**2))])
    b = np.append(target * np.sqrt(shares), np.zeros(len(columns)))
    w = lsq_linear(A, b, bounds, "bvls").x if bounds and columns else np.linalg.lstsq(A, b)[0]
    return np.sum((A @ w - b) ** 2) / 2


def exhaustive(X, y, size, **given):
    subsets = combinations(range(X.shape[1]), size)
    return min(least_value(X, y, list(subset), **given) for subset in subsets)


def l0(**options):
    return taut.Regressor(penalty="l0", **options)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rho", [0, 0.95])
@pytest.mark.parametrize(
    "case", ["plain", "weights and ridge", "signs", "box", "dependent", "few rows"]
)
def test_equal_to_exhaustive_search(seed, rho, case):
    X, y = drawn(8 if case == "few rows" else 40, 10, rho, seed, noise=2)
    given = {"bounds": {"signs": (0, np.inf), "box": (-0.4, 0.7)}.get(case)}
    weights = np.arange(len(y)) % 3 if case.startswith("weights") else None
    given["l2"] = 0.05 * (weights is not None)
    if case == "dependent":
        X[:, 3], X[:, 7] = X[:, 0] - X[:, 9], 2 * X[:, 1]
    for size in range(1, 7):
        model = l0(n_nonzero=size, **given).fit(X, y, weights)
        best = exhaustive(X, y, size, weights=weights, **given)
        assert model.result_.objective == pytest.approx(best, rel=1e-8, abs=1e-12)
        assert model.n_nonzero_ <= size
        assert model.result_.proven or case == "few rows"
        shares = np.ones(len(y)) if weights is None else weights
        loss = np.average((model.predict(X) - y) ** 2, weights=shares) / 2
        assert loss == pytest.approx(model.model_.fit.training_loss, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
def test_fifteen_correlated_columns(bounds):
    X, y = drawn(60, 15, 0.9, 0, true=9)
    path = taut.path(X, y, penalty="l0", n_nonzero=15, bounds=bounds)
    assert path.sizes.tolist() == list(range(1, 16))
    assert not path.gaps.any()
    values = np.mean((path.coefs @ X.T + path.intercepts[:, None] - y) ** 2, axis=1) / 2
    for size in 3, 5, 12:
        assert values[size - 1] == pytest.approx(exhaustive(X, y, size, bounds=bounds), rel=1e-8)


@pytest.mark.parametrize("alpha", [0.003, 0.03, 0.3, 30])
def test_a_price_for_each_column(alpha):
    X, y = drawn(50, 9, 0.9, 1)
    model = l0(alpha=alpha).fit(X, y)
    best = min(exhaustive(X, y, size) + alpha * size for size in range(10))
    assert model.result_.objective == pytest.approx(best, rel=1e-9)
    assert model.result_.proven
    assert model.alpha_ == alpha


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_dependent_column_helps_one_held_at_its_bound(size):
    X, noise = drawn(40, 7, 0.3, 0, true=0)
    X[:, 1] = X[:, 2] = X[:, 0]
    y, bounds = 3 * X[:, 0] + noise, (-0.4, 0.7)
    result = l0(n_nonzero=size, bounds=bounds).fit(X, y).result_
    assert result.proven
    assert result.objective == pytest.approx(exhaustive(X, y, size, bounds=bounds), rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_a_price_with_bounds_and_repeated_columns(seed):
    X, noise = drawn(30, 7, 0.5, seed, true=2)
    X[:, 1], X[:, 3] = X[:, 0], -X[:, 2]
    y, bounds = 2 * X[:, 0] + noise, (-0.4, 0.7)
    result = l0(alpha=0.003, bounds=bounds).fit(X, y).result_
    best = min(exhaustive(X, y, size, bounds=bounds) + 0.003 * size for size in range(8))
    assert result.lower_bound <= best * (1 + 1e-9)
    assert result.objective >= best * (1 - 1e-9)


def test_a_price_is_not_proven_where_sizes_past_the_rank_do_better():
    X, noise = drawn(40, 1, 0, 0, true=0)
    X, y, bounds = np.tile(X, 3), 3 * X[:, 0] + noise, (-0.4, 0.7)
    result = l0(alpha=0.01, bounds=bounds).fit(X, y).result_
    assert not result.proven
    assert result.lower_bound <= exhaustive(X, y, 3, bounds=bounds) + 0.03


@pytest.mark.parametrize("apart", [1e-4, 1e-6, 1e-7])
@pytest.mark.parametrize("factors", [None, {0: 0}])
def test_nearly_dependent_columns_give_no_false_proof(apart, factors):
    X, y = drawn(40, 7, 0.3, 0, true=0)
    X[:, 1] = X[:, 0] + apart * y
    result = l0(n_nonzero=2, penalty_factor=factors).fit(X, y).result_
    assert not result.proven or result.objective < 1e-6


def test_a_path_with_no_sizes(example):
    with pytest.raises(taut.InputError, match="at least 1"):
        taut.path(example.X, example.y, penalty="l0", n_nonzero=0)
    with pytest.raises(taut.InputError, match="none to choose"):
        taut.path(0 * example.X, example.y, penalty="l0")


def test_forced_columns_count_and_stay():
    X, y = drawn(50, 9, 0.7, 2)
    factors, lower = {0: 0, 5: np.inf}, {8: 0.1}
    model = l0(n_nonzero=4, penalty_factor=factors, bounds=(lower, None)).fit(X, y)
    bounds = [-np.inf] * 3 + [0.1], np.inf
    pairs = combinations([1, 2, 3, 4, 6, 7], 2)
    best = min(least_value(X, y, [0, *pair, 8], bounds=bounds) for pair in pairs)
    assert model.result_.objective == pytest.approx(best, rel=1e-9)
    with pytest.raises(taut.InputError, match="2 columns forced in"):
        model.set_params(n_nonzero=1).fit(X, y)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_constant_column_that_bounds_hold_off_zero_counts(standardize):
    X, y = drawn(50, 5, 0.5, 0, true=5, noise=0.1)
    wide = np.column_stack([X / X.std(axis=0), np.full(50, 2.0)])
    given = {"bounds": ({5: 0.5}, None), "standardize": standardize}
    for size in 1, 3, 6:
        model = l0(n_nonzero=size, l2=0.1, **given).fit(wide, y)
        best = exhaustive(X, y, size - 1, l2=0.1) + 0.1 / 2 * 0.5**2 * (not standardize)
        assert (model.n_nonzero_, model.coef_[5], model.result_.proven) == (size, 0.5, True)
        assert model.result_.objective == pytest.approx(best, rel=1e-9)
    priced = min(exhaustive(X, y, size) + 0.3 * (size + 1) for size in range(6))
    assert l0(alpha=0.3, **given).fit(wide, y).result_.objective == pytest.approx(priced, rel=1e-9)
    assert l0(**given).fit(wide, y).n_nonzero_ == 6
    assert taut.Classifier(penalty="l0", n_nonzero=2, **given).fit(wide, y > 0).n_nonzero_ == 2
    coefs = taut.path(wide, y, penalty="l0", **given).coefs.toarray()
    assert np.count_nonzero(coefs, axis=1).tolist() == [1, 2, 3, 4, 5, 6]
    assert (coefs[:, 5] == 0.5).all()


def test_a_search_that_runs_out_of_work_says_so(monkeypatch):
    X, y = drawn(200, 60, 0.5, 0, true=60, noise=5)
    monkeypatch.setattr("taut.sizing.FULL_WORK", 1)
    result = l0(n_nonzero=25).fit(X, y).result_
    assert not result.proven
    assert least_value(X, y, list(range(60))) * (1 - 1e-9) <= result.lower_bound < result.objective


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
@pytest.mark.parametrize("rows", [40, 300])
def test_no_single_swap_helps_a_wide_fit(storage, bounds, rows):
    X, y = drawn(rows, 220, 0.9, 3, true=8)
    model = l0(n_nonzero=5, bounds=bounds).fit(storage(X), y)
    used = np.flatnonzero(model.coef_).tolist()
    assert len(used) == 5
    assert model.result_.proven is False
    assert model.result_.lower_bound is model.result_.gap is None
    swapped = [
        least_value(X, y, [j if k == out else k for k in used], bounds=bounds)
        for out in used
        for j in range(220)
    ]
    assert min(swapped) == pytest.approx(model.result_.objective, rel=1e-9)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_swap_of_two(seed, outputs):
    X, _ = drawn(30, 12, 0.8, seed)
    gram, slope = X.T @ X, np.random.default_rng(seed).standard_normal((outputs, 30)) @ X

    def value(columns):
        pull = slope[:, columns].T
        return -np.vdot(pull, np.linalg.solve(gram[np.ix_(columns, columns)], pull)) / 2

    gains = {
        (out, into): value([*range(6)]) - value([*{*range(6)} - {*out}, *into])
        for out in combinations(range(1, 6), 2)
        for into in combinations(range(6, 12), 2)
    }
    swap = best_swap(gram, slope, 6, np.arange(1, 6))
    assert swap.gain == pytest.approx(max(gains.values()), rel=1e-9)
    assert (tuple(sorted(swap.out)), tuple(sorted(swap.into))) == max(gains, key=gains.get)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("batch", [1, 16])
@np.errstate(divide="ignore", invalid="ignore")  # As in a fit.
def test_any_moves_keep_the_gains_true(monkeypatch, outputs, batch):
    monkeypatch.setattr(held_rows, "_SPARE_BYTES", 0)
    monkeypatch.setattr(held_rows, "_TILE_TERMS", 1000)
    random, (X, _) = np.random.default_rng(0), drawn(60, 450, 0.8, 0)
    gram, slope = X.T @ X + np.eye(450) / 2, random.standard_normal((outputs, 60)) @ X

    def value(columns):
        pull = slope[:, columns].T
        return -np.vdot(pull, np.linalg.solve(gram[np.ix_(columns, columns)], pull)) / 2

    exchange = Exchange(lambda some: X.T[some] @ X, (X**2).sum(axis=0), np.full(450, 0.5), batch)
    exchange.aim(columns := np.arange(1), np.zeros((outputs, 1)), slope)
    for _ in range(40):
        kept = columns[random.random(len(columns)) < 0.6]
        exchange.move_to(columns := np.union1d(kept, random.choice(450, 3)))
    others, least = np.setdiff1d(range(450), columns), value(columns)
    assert exchange.value == pytest.approx(least)
    assert exchange.gains()[others] == pytest.approx([least - value([*columns, j]) for j in others])
    swaps = {(i, j): least - value([*{*columns} - {i}, j]) for i in columns for j in others}
    out, into, gains = exchange.swaps(np.ones(450, bool), 0.0, None)
    found = dict(zip(zip(out, into, strict=True), gains, strict=True))
    assert found == pytest.approx({pair: gain for pair, gain in swaps.items() if gain > 0})


@pytest.mark.parametrize("kind", ["logistic", "softmax", "poisson", "huber"])
def test_floors_spare_most_exact_fits_and_change_no_subset(monkeypatch, kind):
    X, y = drawn(150, 14, 0.8, 1, noise=2)
    model, y = {
        "logistic": (taut.Classifier(), y > 0),
        "softmax": (taut.Classifier(), np.digitize(y, [-1, 1])),
        "poisson": (taut.Regressor(loss="poisson"), np.round(np.exp(y / 2))),
        "huber": (taut.Regressor(loss="huber"), y),
    }[kind]
    fits, refit = [], local_search.refit
    monkeypatch.setattr(local_search, "refit", lambda *a, **k: fits.append(1) or refit(*a, **k))
    coef = model.set_params(penalty="l0", n_nonzero=4).fit(X, y).coef_
    few = len(fits)
    monkeypatch.setattr(floors, "_MARGIN", np.inf)
    np.testing.assert_allclose(model.fit(X, y).coef_, coef, atol=1e-8)
    assert few < (len(fits) - few) / 2


def test_swaps_of_two_help_a_wide_path_and_never_harm_it(monkeypatch):
    def losses(seed):
        X, y = drawn(200, 1500, 0.6, seed, true=30)
        path = taut.path(X, y, penalty="l0", n_nonzero=50)
        return np.square(path.coefs @ X.T + path.intercepts[:, None] - y).sum(axis=1)

    paired = np.array([losses(seed) for seed in range(4)])
    monkeypatch.setattr(subset_path.LocalSearch, "detour", lambda _, subset: subset)
    ratios = paired / [losses(seed) for seed in range(4)]
    assert ratios.min() < 0.999
    assert ratios.max() < 1 + 1e-9
    assert (np.diff(paired) < 0).all()


def test_a_pool_of_columns_finds_strong_ones():
    X, y = drawn(200, 3000, 0.3, 0, true=6, noise=0.3)
    whole = l0(n_nonzero=6).fit(X, y)
    with pytest.MonkeyPatch.context() as patch:
        start = subset_path.LocalSearch.__init__
        patch.setattr(subset_path.LocalSearch, "__init__", lambda *a: start(*a[:-1], 5e4))
        np.testing.assert_allclose(l0(n_nonzero=6).fit(X, y).coef_, whole.coef_, atol=1e-9)


def test_a_pool_that_is_drawn_again_keeps_every_model_true(monkeypatch):
    X, y = drawn(150, 3000, 0.9, 1, true=40)
    start = subset_path.LocalSearch.__init__
    monkeypatch.setattr(subset_path.LocalSearch, "__init__", lambda *a: start(*a[:-1], 2e4))
    path = taut.path(X, y, penalty="l0", n_nonzero=70)
    for size, coef, intercept in zip(
        path.sizes, path.coefs.toarray(), path.intercepts, strict=True
    ):
        used = np.flatnonzero(coef).tolist()
        assert len(used) == size
        loss = np.mean((X @ coef + intercept - y) ** 2) / 2
        assert loss == pytest.approx(least_value(X, y, used), rel=1e-6)


@pytest.mark.parametrize("cv", [5, "bic", "ebic"])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax", "poisson", "pair"])
def test_the_size_is_chosen(cv, kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 250 if cv != "bic" else 12))
    eta = X[:, [1, 4, 7]] @ [1, -0.8, 0.7]
    noisy = eta + 0.5 * random.normal(size=600)
    model, y = {
        "squared": (taut.Regressor(), noisy),
        "pair": (taut.Regressor(), np.column_stack([noisy, X[:, 4] + random.normal(size=600)])),
        "poisson": (taut.Regressor(loss="poisson"), random.poisson(np.exp(eta))),
        "logistic": (taut.Classifier(), noisy > 0),
        "softmax": (taut.Classifier(), np.digitize(noisy, [-0.5, 0.5])),
    }[kind]
    model.set_params(penalty="l0", cv=cv, rule="1se").fit(X, y)
    assert set(model.terms()) == {"x1", "x4", "x7"}
    assert model.cv_.sizes[:4].tolist() == model.path_.sizes[:4].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(4))
def test_logistic_subsets_match_exhaustive_search(seed):
    X, y = drawn(150, 8, 0.7, seed)
    model = taut.Classifier(penalty="l0", n_nonzero=3).fit(X, y > 0)
    fits = (taut.Classifier(alpha=1e-6).fit(X[:, s], y > 0) for s in combinations(range(8), 3))
    assert model.result_.objective == pytest.approx(min(fit.result_.objective for fit in fits))


def test_separable_classes(example):
    model = taut.Classifier(penalty="l0", n_nonzero=1).fit(example.X, example.X[:, 2] > 0)
    assert list(model.terms()) == ["x2"]
    with pytest.raises(taut.InputError, match="separable"):
        model.set_params(l2=0).fit(example.X, example.X[:, 2] > 0)


@pytest.mark.parametrize("small", [0, 1e9])
def test_energy(monkeypatch, small):
    monkeypatch.setattr(embedding, "SMALL_BYTES", small)
    random = np.random.default_rng(0)
    names = ["mass", "velocity", "height", *(f"other{i}" for i in range(10))]
    mass, velocity, height, *_ = columns = random.uniform(1, 10, (13, 300))
    energy = mass * velocity**2 / 2 + 9.81 * mass * height + 5 * random.normal(size=300)
    model = l0(features=taut.Polynomial(3)).fit(
        pl.DataFrame(dict(zip(names, columns, strict=True))), energy
    )
    assert model.terms() == pytest.approx({"mass*velocity^2": 0.5, "mass*height": 9.81}, rel=0.01)


def test_noiseless_and_constant_targets(example):
    assert l0().fit(example.X, example.X[:, :2].sum(axis=1)).n_nonzero_ == 2
    assert l0().fit(example.X, np.full(200, 3.0)).predict(example.X[:1]) == pytest.approx(3)


def test_published_subsets(public_tables):
    published = json.loads((public_tables.parent / "published.json").read_text())
    figures = published["islr_hitters_best_subsets"]["published"]
    table = pl.read_csv(public_tables / "hitters.csv", null_values="NA").drop("Player").drop_nulls()
    y, table = table["Salary"].to_numpy(), table.drop("Salary")
    X = table.to_dummies(["League", "Division", "NewLeague"], drop_first=True).to_numpy()
    for rows in X, table:
        fits = [l0(n_nonzero=size).fit(rows, y) for size in range(1, 20)]
        assert all(fit.result_.proven for fit in fits)
        rss = [round(np.sum((fit.predict(rows) - y) ** 2)) for fit in fits]
        assert rss == figures["rss_by_size_1_to_19"]
    assert l0(cv="bic").fit(X, y).n_nonzero_ == figures["best_size"]["bic"]

    table = pl.read_csv(public_tables / "prostate.csv")
    inputs = table.drop("lpsa", "train").select((pl.all() - pl.all().mean()) / pl.all().std())
    train = table["train"].cast(pl.String).str.starts_with("T") | (
        table["train"].cast(pl.String) == "true"
    )
    model = l0(n_nonzero=2).fit(inputs.filter(train), table["lpsa"].filter(train))
    expected = published["esl_table_3_3"]["published"]["best_subset"]["coef"]
    assert model.terms() | {"intercept": model.intercept_} == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n_nonzero": 5}, "rank of X is at most 4"),
        ({"n_nonzero": 9}, "rank of X is at most"),
        ({"n_nonzero": -1}, "n_nonzero must be"),
        ({"n_nonzero": 2, "alpha": 0.1}, "Give one"),
        ({"n_nonzero": 2, "penalty": "lasso"}, "'l0'"),
        ({"penalty_factor": [1, 2, 1, 1, 1]}, "0 to force one in"),
        ({"solver": taut.SGD()}, "no gradient"),
    ],
    ids=str,
)
def test_bad_sizes(example, given, message):
    example.X[:, 4] = example.X[:, 0] + example.X[:, 1]
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(**{"penalty": "l0"} | given).fit(example.X, example.y)


@pytest.mark.parametrize("seed", range(10))
def test_basis_pursuit_recovers_a_sparse_vector(seed):
    random, w = np.random.default_rng(seed), np.zeros(1000)
    X, w[random.choice(1000, 10, replace=False)] = (
        random.normal(size=(120, 1000)),
        random.normal(size=10),
    )
    found = taut.basis_pursuit(X, X @ w)
    np.testing.assert_allclose(found, w, rtol=0, atol=1e-8)
    assert np.count_nonzero(found) == 10


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(20, 60), (30, 400), (50, 12)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_basis_pursuit_is_the_linear_program(seed, shape, storage):
    random = np.random.default_rng(seed)
    X = (random.normal(size=shape) + seed) * random.uniform(0.1, 10, shape[1])
    X[:, 1], X[1] = X[:, 0], X[0]
    y = X @ random.normal(size=shape[1])
    found = taut.basis_pursuit(storage(X), y)
    np.testing.assert_allclose(X @ found, y, atol=1e-7)
    best = linprog(np.ones(2 * shape[1]), A_eq=np.hstack([X, -X]), b_eq=y).fun
    assert np.abs(found).sum() == pytest.approx(best, rel=1e-7)


def test_basis_pursuit_of_nothing_and_of_the_impossible(example):
    assert not taut.basis_pursuit(example.X, np.zeros(200)).any()
    with pytest.raises(taut.InputError, match="has no solution"):
        taut.basis_pursuit(example.X, example.y)
