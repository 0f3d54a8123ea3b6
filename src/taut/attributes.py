"""The fitted attributes: views of one `Model`, so they cannot drift from what predicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from taut import records
from taut.arrays import Array2D, Floats
from taut.columns import Columns
from taut.model import Model


class ColumnAttributes:
    """What estimators and transformers alike say of their columns."""

    @property
    def _columns(self) -> Columns:
        raise NotImplementedError

    def _fitted(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return vars(self)[name]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The name of each coefficient, or of each column that a transformer makes."""
        return np.array(self._columns.names_out(input_features), dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns fitted on."""
        return self._columns.width

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns, if X was a table that had them."""
        if self._columns.names is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(self._columns.names, dtype=object)


class ModelAttributes(ColumnAttributes):
    model_: Model

    @property
    def _model(self) -> Model:
        model: Model = self._fitted("model_")
        return model

    @property
    def _columns(self) -> Columns:
        return self._model.columns

    @property
    def coef_(self) -> Array2D:
        """Outputs by columns, in the units of X; one-dimensional if a numeric y was.

        Past 2**24 columns it is a CSR array of outputs by columns.
        """
        coef, features = self._model.shown[0], self._model.columns.features
        if features and features.holds_rows:
            raise AttributeError("A kernel fit on over 2**24 features has no coef_ to write out.")
        coef = features.presented(coef) if features else coef
        return coef[0] if self._model.target.is_vector and isinstance(coef, np.ndarray) else coef

    @property
    def intercept_(self) -> Floats | float:
        """One for each output; a number if a numeric y was one-dimensional."""
        intercept = self._model.shown[1]
        return intercept[0] if self._model.target.is_vector else intercept

    @property
    def alpha_(self) -> float:
        """The penalty strength of the fitted model."""
        return self._model.fit.alpha

    @property
    def l1_ratio_(self) -> float:
        """The L1 term's share of the fitted model's penalty."""
        return self._model.fit.l1_ratio

    @property
    def n_nonzero_(self) -> int:
        """The number of columns that the model uses."""
        return int(self._model.fit.coef.any(axis=0).sum())

    @property
    def relax_(self) -> float:
        """The unpenalised refit's share of the fitted model: 0 without `relax`."""
        return self._model.fit.relaxation

    @property
    def threshold_(self) -> Floats | float:
        """Where Huber's loss turns linear; one for each target if there are several."""
        thresholds = self._model.fit.thresholds
        if thresholds is None:
            raise AttributeError('threshold_ exists only after a fit with loss="huber".')
        return float(thresholds[0]) if len(thresholds) == 1 else thresholds

    @property
    def n_iter_(self) -> int:
        """The solver's steps."""
        return self._model.fit.iterations

    @property
    def path_(self) -> records.Path | None:
        """The models that alpha was chosen from."""
        path, features = self._model.fit.path, self._model.columns.features
        return features.presented_path(path) if path and features else path

    @property
    def cv_(self) -> records.Curve | None:
        """The held-out loss at each alpha, or None if alpha was fixed."""
        return self._model.fit.curve

    @property
    def result_(self) -> records.Result:
        """Whether the fit converged, and how close to the optimum it got."""
        return self._model.fit.result

    @property
    def history_(self) -> records.History | None:
        """The objective, held-out loss and weight norm after each epoch or iteration."""
        return self._model.fit.history
