"""What the engine is asked to solve, checked and in one spelling."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from taut.arrays import Floats, Integers
from taut.checks import flag, is_integer, is_number, positive_integer, refuse, require_choice
from taut.errors import InputError
from taut.losses import FOR_CLASSES, FOR_NUMBERS
from taut.methods import GD, MOST_ROUNDS, SGD

type PenaltyName = Literal["ridge", "lasso", "elasticnet", "group", "l0", "none"]
type Rule = Literal["min", "1se"]

_PENALTIES, _RULES = get_args(PenaltyName.__value__), get_args(Rule.__value__)

MOST_ALPHAS = 100_000
# A coefficient that tends to zero, and so costs nothing, but is still in the model.
VANISHING = 1e-100


@dataclass(frozen=True)
class PerColumn:
    """For each coefficient. `bounds` has a row of lower ones and one of upper ones.

    `held` is the value at which the penalty sees it, should its column be constant.
    """

    factors: Floats | None = None
    bounds: Floats | None = None
    groups: Integers | None = None
    held: Floats | None = None


@dataclass(frozen=True)
class Settings:
    """The objective and how closely to solve it.

    `alpha` is None for a grid derived from the data, a float for one fixed strength (always 0.0
    under `penalty="none"`), or a tuple of distinct positive floats in descending order.
    `n_alphas` is the size of a derived grid in `path`. `l1_ratio` is as the user gave it, whatever
    the penalty. `n_jobs` is None for all cores, and `method` for `solver="auto"`. With
    `evidence`, the marginal likelihood chooses alpha. `has_errors` is false where the loss is no
    model of y, and `robust_errors` asks for a sandwich whatever it costs.
    """

    loss: str = "squared"
    penalty: PenaltyName = "ridge"
    alpha: float | tuple[float, ...] | None = None
    n_alphas: int = 100
    l1_ratio: float | tuple[float, ...] = 0.5
    rule: Rule = "min"
    standardize: Literal["auto"] | bool = "auto"
    fit_intercept: bool = True
    tol: float = 1e-4
    max_iter: int | None = None
    n_jobs: int | None = None
    method: GD | SGD | None = None
    seed: int = 0
    features: Any = None
    scoring: str | None = None
    relax: bool = False
    n_nonzero: int | None = None
    l2: float | None = None
    criterion: str | None = None
    threshold: Any = None
    evidence: bool = False
    has_errors: bool = True
    robust_errors: bool = False
    # As the user gave them, until the columns are known, and then in `per_column`.
    penalty_factor: Any = None
    bounds: Any = None
    feature_groups: Any = None
    per_column: PerColumn = PerColumn()

    def __post_init__(self) -> None:
        require_choice("loss", self.loss, tuple(FOR_NUMBERS | FOR_CLASSES))
        require_choice("penalty", self.penalty, _PENALTIES)
        require_choice("rule", self.rule, _RULES)
        alpha = _alpha(self.alpha)
        if is_integer(self.n_alphas) and self.n_alphas > MOST_ALPHAS:
            refuse("alphas", f"a count of at most {MOST_ALPHAS:,}", self.n_alphas, " Try 100.")
        # Plain Python values only: a NumPy scalar or an int for a float recompiles a kernel.
        checked = {
            "alpha": 0.0 if self.penalty == "none" else alpha,
            "n_alphas": positive_integer("alphas", self.n_alphas),
            "l1_ratio": _l1_ratio(self.l1_ratio),
            "standardize": _standardize(self.standardize),
            "fit_intercept": flag("fit_intercept", self.fit_intercept, "True or False"),
            "relax": flag("relax", self.relax, "True or False"),
            "threshold": _threshold(self.threshold),
            "n_nonzero": _size(self.n_nonzero),
            "l2": _l2(self.l2),
            "tol": _tol(self.tol),
            "max_iter": None
            if self.max_iter is None
            else positive_integer("max_iter", self.max_iter),
            "n_jobs": _n_jobs(self.n_jobs),
        }
        vars(self).update(checked)
        self._require_parts_that_combine()
        if self.evidence:
            self._require_a_gaussian_model()

    def _require_a_gaussian_model(self) -> None:
        factors = self.per_column.factors
        obstacles = {
            f"the loss is {self.loss!r}": self.loss != "squared",
            "y holds classes": not self.has_errors,
            f"the penalty is {self.penalty!r}": self.penalty != "ridge",
            "bounds cut the prior short": self.bounds is not None,
            "a penalty_factor of 0 gives its column no prior": not (
                factors is None or factors.all()
            ),
            'the solver is not "auto"': self.method is not None,
        }
        if reason := next((reason for reason, applies in obstacles.items() if applies), None):
            raise InputError(
                'alpha="evidence" is exact for Gaussian noise and a Gaussian prior, which is '
                f'regression with squared loss and ridge; but {reason}. Use alpha="cv".'
            )

    def _require_parts_that_combine(self) -> None:
        if self.feature_groups is not None and self.penalty != "group":
            refuse("With feature_groups, the penalty", "'group'", self.penalty)
        if self.threshold is not None and self.loss != "huber":
            refuse("With a threshold, the loss", "'huber'", self.loss)
        self._require_one_way_to_a_size()
        if self.relax and (self.penalty in ("ridge", "none", "l0") or self.method):
            raise InputError(
                "relax refits the columns that an exact solver's sparse penalty chose. Use "
                'penalty="lasso", "elasticnet" or "group", with solver="auto".'
            )
        if not isinstance(self.method, SGD):
            return
        if self.penalty == "group":
            raise InputError(
                "SGD touches only a row's own columns, and a group's norm needs all of the "
                'group\'s. Use solver="auto" or taut.GD().'
            )
        if self.method.step and not (self.penalty_factor is None and self.bounds is None):
            raise InputError(
                "SGD with a fixed step shrinks all columns by one number, so it takes no "
                "penalty_factor or bounds. Leave out step, or use taut.GD(step)."
            )

    def _require_one_way_to_a_size(self) -> None:
        ways = {"n_nonzero": self.n_nonzero, f"cv={self.criterion!r}": self.criterion}
        if self.penalty != "l0":
            for name, value in (ways | {"l2": self.l2}).items():
                if value is not None:
                    refuse(f"With {name}, the penalty", "'l0'", self.penalty)
            return
        if self.method:
            refuse("With penalty='l0', the solver", "'auto'", self.method, " It has no gradient.")
        if isinstance(self.alpha, tuple):
            refuse("With penalty='l0', alpha", "'cv' or one number", list(self.alpha))
        if self.alpha == 0:
            refuse("With penalty='l0', alpha", "above 0", 0, ' Or use penalty="none".')
        given = [
            name for name, value in (ways | {"alpha": self.alpha}).items() if value is not None
        ]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} each set an L0 model's size. Give one.")
        if self.criterion and self.loss not in ("squared", "logistic", "poisson"):
            needed = "a likelihood with no scale to guess: 'squared', 'logistic' or 'poisson'"
            refuse(f"With cv={self.criterion!r}, the loss", needed, self.loss)

    @property
    def mixings(self) -> tuple[float, ...]:
        """The shares of the L1 term to choose from."""
        if self.penalty != "elasticnet" or self.alpha == 0:
            return (float(self.penalty in ("lasso", "group", "l0") and self.alpha != 0),)
        return self.l1_ratio if isinstance(self.l1_ratio, tuple) else (self.l1_ratio,)

    @property
    def is_ridge(self) -> bool:
        return self.mixings == (0,) and self.alpha != 0

    @property
    def needs_choosing(self) -> bool:
        """Whether folds are needed."""
        if self.evidence or self.criterion or self.n_nonzero is not None:
            return False
        return not isinstance(self.alpha, float) or len(self.mixings) > 1

    @property
    def most_steps(self) -> int:
        """For each alpha: Newton steps, epochs or iterations, which differ widely in worth."""
        return self.max_iter or MOST_ROUNDS.get(type(self.method), 1000)


def _alpha(value: Any) -> float | tuple[float, ...] | None:
    if value is None:
        return None
    if is_number(value) and value >= 0:
        return float(value)
    if isinstance(value, str) or not np.iterable(value):
        refuse("alpha", "'cv', 'evidence', a finite number that is 0 or more, or a list", value)
    alphas = value.tolist() if isinstance(value, np.ndarray) else list(value)
    if not alphas:
        refuse("A list of alphas", "at least one number long", value)
    for position, alpha in enumerate(alphas):
        if not ((type(alpha) is float or is_number(alpha)) and 0.0 < alpha < math.inf):
            advice = " Fit penalty='none' on its own." if is_number(alpha) and alpha == 0 else ""
            refuse(f"The alpha at position {position}", "a positive, finite number", alpha, advice)
    return tuple(dict.fromkeys(sorted(map(float, alphas), reverse=True)))


def _size(value: Any) -> int | None:
    if not (value is None or (is_integer(value) and value >= 0)):
        refuse("n_nonzero", "a whole number that is 0 or more, or None", value)
    return None if value is None else int(value)


def _l2(value: Any) -> float | None:
    if not (value is None or (is_number(value) and value >= 0)):
        refuse("l2", "a finite number that is 0 or more, or None", value)
    return None if value is None else float(value)


def _threshold(value: Any) -> Any:
    each = value if isinstance(value, np.ndarray) else [value]
    if value is not None and not all(is_number(one) and one > 0 for one in each):
        refuse("threshold", "a positive number, or None to take it from the data", value)
    return value


def _l1_ratio(value: Any) -> float | tuple[float, ...]:
    if not isinstance(value, float | str) and np.iterable(value) and len(values := list(value)):
        return tuple(dict.fromkeys(map(_one_ratio, values)))
    return _one_ratio(value)


def _one_ratio(value: Any) -> float:
    if not (is_number(value) and 0 <= value <= 1):
        refuse("l1_ratio", "a number from 0 (ridge) to 1 (lasso), or a list of them", value)
    return float(value)


def _tol(value: Any) -> float:
    if not (is_number(value) and value >= 0):
        refuse("tol", "a finite number that is 0 or more, such as 1e-4", value)
    return float(value)


def _standardize(value: object) -> str | bool:
    if isinstance(value, str) and value == "auto":
        return "auto"
    return flag("standardize", value, "'auto', True or False")


def _n_jobs(value: object) -> int | None:
    if value is None or (is_integer(value) and value == -1):
        return None
    return positive_integer("n_jobs", value, "a number of threads, or None or -1 for all cores")
