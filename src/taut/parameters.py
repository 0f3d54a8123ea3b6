"""The keyword parameters of a model, as the user wrote them."""

from dataclasses import dataclass, fields
from typing import Any, Literal, cast

import numpy as np

from taut.checks import is_integer, refuse, require_choice
from taut.errors import InputError
from taut.losses import FOR_CLASSES, FOR_NUMBERS
from taut.methods import GD, SGD
from taut.selection.scores import OTHER_NAMES, SCORES
from taut.settings import Settings

type Task = Literal["regression", "classification"]

# The first loss of each task is its default.
LOSSES: dict[Task, tuple[str, ...]] = {
    "regression": tuple(FOR_NUMBERS),
    "classification": tuple(FOR_CLASSES),
}

CRITERIA = ("bic", "ebic")


@dataclass(kw_only=True, repr=False, eq=False)
class Keywords:
    """The estimators' parameters. scikit-learn reads them from the `__init__` that this makes."""

    loss: str = "squared"
    penalty: str = "ridge"
    alpha: Any = "cv"
    l1_ratio: Any = 0.5
    cv: Any = 5
    rule: str = "min"
    scoring: str | None = None
    features: Any = None
    solver: str | GD | SGD = "auto"
    standardize: Literal["auto"] | bool = "auto"
    fit_intercept: bool = True
    penalty_factor: Any = None
    bounds: Any = None
    feature_groups: Any = None
    n_nonzero: int | None = None
    l2: float | None = None
    relax: bool = False
    threshold: float | None = None
    tol: float = 1e-4
    max_iter: int | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool = True


@dataclass(kw_only=True)
class Parameters(Keywords):
    """Unchecked until `settings` is called, as scikit-learn's conventions require."""

    @classmethod
    def of(cls, estimator: Keywords) -> Parameters:
        # `get_params` inspects a signature at each call, which is a large share of a small fit.
        return cls(**{name: getattr(estimator, name) for name in _NAMES})

    def settings(self, task: Task, robust_errors: bool = False) -> Settings:
        """Check every parameter that can be checked without the data."""
        require_choice(f"loss for {task}", self.loss, LOSSES[task])
        method = self.solver if isinstance(self.solver, GD | SGD) else None
        if not (method or (isinstance(self.solver, str) and self.solver == "auto")):
            refuse("solver", "'auto', taut.GD() or taut.SGD()", self.solver)
        if self.alpha is None:
            refuse("alpha", "'cv', 'evidence', a number or a list of numbers", None)
        _check_seed(self.random_state)
        named = self.alpha if isinstance(self.alpha, str) else None
        settings = Settings(
            loss=self.loss,
            penalty=cast(Any, self.penalty),
            alpha=None if named in ("cv", "evidence") else self.alpha,
            evidence=named == "evidence",
            has_errors=task == "regression" or self.loss == "logistic",
            robust_errors=robust_errors,
            l1_ratio=self.l1_ratio,
            rule=cast(Any, self.rule),
            standardize=self.standardize,
            fit_intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
            method=method and method.checked(),
            seed=_seed(self.random_state) if method or self.features is not None else 0,
            features=self.features,
            scoring=_scoring(self.scoring, task, self.loss),
            relax=self.relax,
            n_nonzero=self.n_nonzero,
            l2=self.l2,
            criterion=self.cv if isinstance(self.cv, str) and self.cv in CRITERIA else None,
            threshold=self.threshold,
            penalty_factor=self.penalty_factor,
            bounds=self.bounds,
            feature_groups=self.feature_groups,
        )
        _check_cv(self.cv, settings)
        if not isinstance(self.verbose, int | np.integer | np.bool_):
            refuse("verbose", "True or False", self.verbose)
        return settings


_NAMES = tuple(field.name for field in fields(Keywords))


def _check_cv(cv: Any, settings: Settings) -> None:
    if isinstance(cv, str):
        is_known = cv in ("loo", "time", *CRITERIA)
    else:
        is_known = (is_integer(cv) and cv >= 2) or hasattr(cv, "split") or np.iterable(cv)
    if not is_known:
        refuse(
            "cv",
            "a number of folds (2 or more), 'loo', 'time', 'bic', 'ebic', a fold number per row, "
            "a scikit-learn splitter or (train, test) pairs",
            cv,
        )
    if not (isinstance(cv, str) and cv == "loo"):
        return
    if settings.scoring or settings.bounds is not None:
        raise InputError(
            "cv='loo' has a closed form only for the squared loss itself, with no bounds. Use a "
            "number of folds, such as cv=10."
        )
    if (settings.loss, settings.penalty) != ("squared", "ridge"):
        refuse(
            "With cv='loo', the loss and penalty",
            "('squared', 'ridge')",
            (settings.loss, settings.penalty),
            " Use a number of folds, such as cv=10.",
        )
    if settings.method:
        refuse("With cv='loo', the solver", "'auto'", settings.method, " Use a number of folds.")


def _scoring(given: Any, task: Task, loss: str) -> str | None:
    if given is None:
        return None
    name = OTHER_NAMES.get(given, given) if isinstance(given, str) else given
    fitting = (n for n, s in SCORES.items() if s.task == task and loss in (s.losses or (loss,)))
    require_choice(f"scoring for {task} with {loss} loss", name, ("loss", *fitting))
    return str(name)


def _seed(state: Any) -> int:
    return int(state if is_integer(state) else np.random.default_rng(state).integers(2**63))


def _check_seed(seed: Any) -> None:
    is_generator = isinstance(seed, np.random.Generator | np.random.RandomState)
    if not (seed is None or is_generator or (is_integer(seed) and seed >= 0)):
        refuse("random_state", "a whole number that is 0 or more, a NumPy generator or None", seed)
