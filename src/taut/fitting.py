"""From what the user passed to the engine: the one `fit`, and the public `path`."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np

from taut import engine
from taut.checks import flag, is_integer, is_number, refuse, require_choice
from taut.covariance import Shown
from taut.diagnostics import diagnose
from taut.empty_columns import is_very_wide, path_on_filled_columns
from taut.folds import early_stopping_split, group_codes, make_splits
from taut.inputs.matrix import as_finite_csr
from taut.losses import FOR_NUMBERS, named
from taut.methods import SGD
from taut.model import Model
from taut.parameters import Parameters, Task
from taut.progress import progress_bar
from taut.records import Fit, Path
from taut.scanned import as_scanned, computed
from taut.settings import PenaltyName, Settings
from taut.training import Given, Training, prepare, require_start


def fit(
    task: Task,
    parameters: Parameters,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    robust_errors: bool = False,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """Check everything, choose alpha unless it is fixed, and fit."""
    robust_errors = flag("robust_errors", robust_errors, "True or False")
    if not isinstance(checkpoint, str | PathLike | None):
        refuse("checkpoint", "a file's name", checkpoint)
    seeded, seed = parameters, 0
    if checkpoint is not None and parameters.random_state is None:
        from taut.shards.checkpoint import seed_for

        seeded = replace(parameters, random_state=(seed := seed_for(checkpoint)))
    settings, given = seeded.settings(task, robust_errors), Given(y, sample_weight, offset, groups)
    with ExitStack() as stack:
        stack.enter_context(progress_bar(parameters.verbose))
        data = stack.enter_context(_prepared(task, settings, X, given, checkpoint is not None))
        if checkpoint is not None:
            from taut.checkpointing import checkpointed

            decisive = replace(parameters, n_jobs=None, verbose=False)
            stack.enter_context(checkpointed(checkpoint, data, (task, decisive), seed))
        model = _fit(seeded, data)
    return model if seeded is parameters else replace(model, parameters=parameters)


def _prepared(
    task: Task, settings: Settings, X: Any, given: Given, needs_shards: bool = False
) -> AbstractContextManager[Training]:
    scanned = as_scanned(X)
    if scanned is None and not needs_shards:
        return nullcontext(prepare(task, settings, X, Given(*map(computed, given))))
    from taut.shards.slices import Sliceable
    from taut.streaming import streamed

    return streamed(task, settings, scanned or Sliceable(X), given, may_load=not needs_shards)


def _fit(parameters: Parameters, data: Training) -> Model:
    rows, targets, settings = data.X.shape[0], data.outputs.values, data.settings
    require_start(settings, len(targets), data.X.shape[1])
    groups, splits, watched = group_codes(data.groups, rows), None, None
    if settings.needs_choosing:
        cv, seed = parameters.cv, parameters.random_state
        splits = make_splits(cv, data.X, data.outputs, data.weights, groups, seed, data.kept)
    if isinstance(settings.method, SGD) and (share := settings.method.early_stopping):
        watched = early_stopping_split(share, data.outputs, data.weights, groups, settings.seed)
    fitted = engine.fit(
        *(data.X, targets, data.weights, settings, splits),
        *(data.derived, watched, data.offset, _shown(data)),
    )
    return assembled(parameters, data, fitted, rows if splits == "loo" else len(splits or ()))


def _shown(data: Training) -> Shown | None:
    features = data.embedded.features if data.embedded else None
    if not (features and features.map.shifts_inputs):
        return None
    return lambda coef: features.map.in_user_units(coef, features.positions())


def assembled(parameters: Parameters, data: Training, fitted: Fit, folds: int = 0) -> Model:
    sample, rows, target = fitted.sample, data.X.shape[0], data.outputs.target
    assert sample is not None
    weights = np.ones(len(sample.rows)) if data.weights is None else data.weights[sample.rows]
    is_classifier, has_probabilities = target.classes is not None, parameters.loss == "logistic"
    eta = sample.eta if data.offset is None else sample.eta + data.offset[:, sample.rows]
    with np.errstate(over="ignore"):
        sample = replace(sample, eta=named(parameters.loss).mean(eta))
    columns = data.columns
    if data.embedded:
        with engine.computing(data.settings):
            features, fitted = data.embedded.finished(fitted)
        columns = replace(columns, features=features)
    return Model(
        parameters,
        columns,
        target,
        rows,
        folds,
        fit=replace(fitted, sample=None),
        diagnostics=diagnose(
            sample, data.outputs.values[:, sample.rows], weights, is_classifier, has_probabilities
        ),
        left_out=data.left_out,
    )


def path(
    X: Any,
    y: Any = None,
    *,
    loss: str = "squared",
    penalty: PenaltyName = "lasso",
    alphas: Any = 100,
    l1_ratio: float = 0.5,
    sample_weight: Any = None,
    offset: Any = None,
    features: Any = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    feature_groups: Any = None,
    n_nonzero: int | None = None,
    l2: float | None = None,
    threshold: float | None = None,
    standardize: Literal["auto"] | bool = "auto",
    fit_intercept: bool = True,
    tol: float = 1e-4,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Path:
    """Fit one model for each alpha, from the largest down.

    `alphas` is the size of a grid derived from the data, or the values themselves, each of which
    is solved. With `loss="logistic"` or `"squared_hinge"`, y holds class labels, taken in sorted
    order. The other arguments mean what they do for `taut.Regressor`.

    The result has `alphas`, `coefs` (a row for each alpha, and a CSR array under a sparse
    penalty or for millions of mostly empty columns), `intercepts` and `gaps`. With `penalty="l0"`
    it has `sizes`: a model for each from 1 to `n_nonzero`.
    """
    require_choice("penalty for a path", penalty, ("ridge", "lasso", "elasticnet", "group", "l0"))
    if not is_number(l1_ratio) and np.iterable(l1_ratio):
        refuse("l1_ratio for a path", "one number", l1_ratio)
    is_count = is_integer(alphas)
    if not is_count and (isinstance(alphas, str) or not np.iterable(alphas)):
        refuse("alphas", "a count, such as 100, or a list of numbers, such as [0.1]", alphas)
    settings = Settings(
        loss=loss,
        penalty=penalty,
        alpha=None if is_count else alphas,
        n_alphas=alphas if is_count else Settings.n_alphas,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        tol=tol,
        max_iter=max_iter,
        n_jobs=n_jobs,
        features=features,
        penalty_factor=penalty_factor,
        bounds=bounds,
        feature_groups=feature_groups,
        n_nonzero=n_nonzero,
        l2=l2,
        threshold=threshold,
    )
    task: Task = "regression" if loss in FOR_NUMBERS else "classification"
    given = Given(y, sample_weight, offset)

    def solved(settings: Settings, X: Any) -> Path:
        with progress_bar(verbose), _prepared(task, settings, X, given) as data:
            rows = data.X, data.outputs.values, data.weights
            found = engine.path(*rows, data.settings, data.derived, data.offset)
            return data.embedded.whole_path(found) if data.embedded else found

    if is_very_wide(X):
        return path_on_filled_columns(solved, settings, as_finite_csr(X))
    return solved(settings, X)
