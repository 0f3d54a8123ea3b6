"""The scikit-learn estimators."""

import warnings
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.metaestimators import available_if

from taut.applying.routes import predict
from taut.applying.scoring import score
from taut.arrays import Floats
from taut.attributes import ModelAttributes
from taut.checks import is_number
from taut.inference import Inference, inference
from taut.inputs.matrix import as_finite_csr
from taut.losses import FOR_NUMBERS
from taut.methods import SGD
from taut.model import Model
from taut.model_file import load_model, save_model
from taut.parameters import Keywords, Parameters, Task
from taut.summary import summary
from taut.summary.effects import terms


class _Estimator(Keywords, ModelAttributes, BaseEstimator):
    _task: ClassVar[Task]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        *,
        robust_errors: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Choose alpha, unless it is a number, and fit on all rows.

        X is an array, a sparse array, a table, `taut.scan(files)` or a Dask collection. For a
        table, y and the next three may each be a column's name, and rows without a target are left
        out. A scan of libsvm files brings its own y. A weight counts as that many copies of its
        row. `offset` is added to the linear predictor. Rows with the same label in `groups` are
        held out together. `robust_errors` computes sandwich errors even for a fit so large that
        they would double its time.

        A killed fit goes on from its `checkpoint`, a file that a finished fit removes.
        """
        # Here, so that loading a model and predicting need not import the engine.
        from taut.empty_columns import fit_filled_columns, is_very_wide
        from taut.fitting import fit

        if self._task == "classification" and getattr(y, "shape", ())[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
                DataConversionWarning,
                stacklevel=2,
            )
        parameters = Parameters.of(self)

        def fitted(parameters: Parameters, X: Any, _width: int = 0) -> Model:
            given = y, sample_weight, groups, offset
            return fit(self._task, parameters, X, *given, robust_errors, checkpoint)

        if is_very_wide(X):
            self.model_ = fit_filled_columns(fitted, parameters, as_finite_csr(X), X.shape[1])
        else:
            self.model_ = fitted(parameters, X)
        return self

    def _can_go_on(self) -> bool:
        has_alpha = is_number(self.alpha) or self.penalty == "none" or "model_" in vars(self)
        if not (isinstance(self.solver, SGD) and has_alpha):
            raise AttributeError(
                "partial_fit needs solver=taut.SGD(), and a number for alpha or an earlier fit."
            )
        return True

    @available_if(_can_go_on)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Run one epoch of SGD on these rows, from the model so far.

        The first call fixes the columns, their encoding and scales, and the classes: name them all
        in `classes` if its rows may lack one. A call that fails leaves the model as it was.
        """
        from taut.online import partial_fit

        parameters, earlier = Parameters.of(self), vars(self).get("model_")
        self.model_ = partial_fit(
            self._task, parameters, earlier, X, y, classes, sample_weight, offset
        )
        return self

    def predict(self, X: Any, offset: Any = None) -> Any:
        """A prediction for each row, lazily for a Dask collection. Columns are matched by name."""
        return predict(self._model, X, offset, Model.predictions)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """R² for a regressor, accuracy for a classifier.

        For a table, y may be a column's name. A scan of libsvm files brings its own.
        """
        return score(self._model, X, y, sample_weight, offset)

    def summary(self, robust: bool = False) -> str:
        """How alpha was chosen, the errors, the gap and the coefficients, as plain text.

        Without a penalty it has standard errors too, which `robust` makes sandwich errors.
        """
        return summary(self._model, robust)

    def inference(self, robust: bool = False) -> Inference:
        """An unpenalised fit's standard errors, 95% intervals and p-values, as arrays."""
        return inference(self._model, robust)

    def save(self, file: str | PathLike[str], include_rows: bool = False) -> None:
        """Write a file for `taut.load` and the command line; a failure leaves the old one.

        A kernel fit on over 2**24 features holds its training rows, and needs `include_rows`.
        """
        save_model(self._model, Path(file), include_rows)

    def terms(self) -> dict[str, Any]:
        """Each non-zero coefficient by name, from the largest effect down; one for each output."""
        return terms(self._model)

    def report(self, file: str | PathLike[str]) -> None:
        """Write one self-contained HTML page about the fit. It needs the extra `plot`."""
        from taut.report import write_report

        write_report(self._model, Path(file))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if "model_" not in vars(self):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Any:
        """A notebook shows a fitted model as a short table, and an unfitted one as usual."""
        if "model_" not in vars(self):
            return super()._repr_html_
        from taut.summary.notebook import short_table

        return partial(short_table, self.model_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = _refuses_negatives(self.loss)
        tags.target_tags.multi_output = self._task == "regression"
        return tags


def _refuses_negatives(loss: object) -> bool:
    """Tags are read before any fit, so the loss may be no loss at all."""
    kind = FOR_NUMBERS.get(str(loss))
    valid = kind().is_valid(np.array([-1.0])) if kind else None
    return valid is not None and not valid.all()


class Regressor(RegressorMixin, _Estimator):
    """A linear model with a penalty that tunes itself, for one target or several.

    With row weights `s`, it minimises

        sum(s * loss) / sum(s) + alpha * sum(l1_ratio * |w| + (1 - l1_ratio) / 2 * w**2)

    where `loss` is half a deviance, such as `(y - intercept - x @ w)**2 / 2`.

    Parameters
    ----------
    loss : "squared", "huber", or with a log link "poisson" or "gamma"
    penalty : "ridge", "lasso", "elasticnet", "group", "l0" or "none"
    alpha : "cv" to choose from a grid derived from the data, a number, a list to choose from, or
        "evidence" to maximise the marginal likelihood (squared loss with ridge)
    l1_ratio : the lasso's share of the penalty, or a list to choose from; read by "elasticnet"
    cv : a number of shuffled folds, a fold number per row, a scikit-learn splitter,
        (train, test) pairs, "time" to test on later rows only, or "loo" (squared loss with ridge)
    rule : "min" for the least held-out loss, or "1se" for the largest alpha within a standard
        error of it
    scoring : what the folds compare: the loss, or "mse", "rmse" or "mae"; for a classifier,
        "accuracy", "auc" or "brier"
    features : None, an embedding such as `taut.Polynomial(2)`, a list of them side by side, or a
        dict from a column, or a tuple of columns, to its embedding
    solver : "auto", an exact method chosen by the shape of the problem, `taut.GD()` or `taut.SGD()`
    standardize : whether the penalty applies to columns of unit standard deviation; "auto" does
        so unless X is over 95% zeros. Coefficients are always in the units of X.
    fit_intercept : whether to fit an intercept, which is never penalised
    penalty_factor : a multiple of the penalty for each column, or a dict by name; 0 leaves one free
    bounds : (lower, upper) on the coefficients, each None, a number, one for each column or a dict
    feature_groups : a label for each column, for "group"; a category's levels are one by default
    n_nonzero : for "l0", the number of columns, forced-in ones included; by default `cv` chooses
        it, and may then be "bic" or "ebic"
    l2 : for "l0", a ridge term `l2 / 2 * sum(w**2)`; by default 0, or 1e-6 where classes could
        separate
    relax : whether to blend in an unpenalised refit on the chosen columns, as the folds favour
    threshold : where Huber's loss turns linear; by default 1.345 robust deviations of the noise
    tol : the duality gap to reach, relative to the intercept-only objective
    max_iter : the limit for each alpha; by default 1,000 Newton steps, 10,000 epochs of SGD or
        100,000 iterations of GD
    n_jobs : the number of threads; None uses all cores
    random_state : the seed that shuffles the folds, and the rows for SGD
    verbose : whether long work shows a progress bar in a terminal or notebook
    """

    _task = "regression"
    score = _Estimator.score

    def predict(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """A prediction for each row, lazily for a Dask collection. Columns are matched by name.

        `return_std` adds the standard deviation of a new y, noise included, after a fit with
        `alpha="evidence"` or by least squares.
        """
        return predict(self._model, X, offset, Model.predictions, return_std)

    @property
    def prior_variance_(self) -> Floats | float:
        """Of a coefficient as the penalty sees it; one for each target if there are several."""
        return self._variance("prior")

    @property
    def noise_variance_(self) -> Floats | float:
        """Of y around the linear model; one for each target if there are several."""
        return self._variance("noise")

    def _variance(self, name: str) -> Floats | float:
        evidence = self._model.fit.evidence
        if evidence is None:
            raise AttributeError(f'{name}_variance_ exists only after a fit with alpha="evidence".')
        values: Floats = getattr(evidence, name)
        return float(values[0]) if len(values) == 1 else values


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, _Estimator):
    """Logistic regression, or softmax beyond two classes, with a penalty that tunes itself.

    `loss="squared_hinge"` and `"squared"` fit each class against the rest, with no probabilities.
    Folds are stratified by class. The other parameters are those of `taut.Regressor`.
    """

    _task = "classification"
    score = _Estimator.score

    loss: str = "logistic"

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted labels, leaving out any whose rows all had weight zero."""
        return np.asarray(self._model.target.classes)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """Rows by classes; for two classes, one score per row that is positive for the second."""
        return predict(self._model, X, offset, Model.decisions)

    def _has_probabilities(self) -> bool:
        return self.model_.has_probabilities if "model_" in vars(self) else self.loss == "logistic"

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """Rows by classes, in the order of `classes_`. Only with logistic loss."""
        return predict(self._model, X, offset, Model.probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`, accurate for tiny probabilities too."""
        return predict(self._model, X, offset, Model.log_probabilities)


def load(file: str | PathLike[str]) -> Regressor | Classifier:
    """Read a model that `save` or `taut fit` wrote. Loading runs no code from the file."""
    model = load_model(Path(file))
    kind = Regressor if model.task == "regression" else Classifier
    estimator = kind(**vars(model.parameters))
    if estimator.features is not None:
        from taut.transformers import as_transformers

        estimator.features = as_transformers(estimator.features)
    estimator.model_ = model
    return estimator
