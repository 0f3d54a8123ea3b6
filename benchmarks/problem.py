"""What every contender is asked, and the form of its answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

import workloads

type Loss = Literal["squared", "huber", "poisson", "gamma", "logistic", "softmax", "squared_hinge"]
# "positive" is a lasso whose coefficients may not be negative.
type Penalty = Literal["lasso", "positive", "elasticnet", "group", "ridge", "l0", "none"]

PATH_LENGTH = 100
FOLDS = 10
GROUP_SIZE = 5  # consecutive columns
L1_RATIOS = {"lasso": 1.0, "elasticnet": 0.5, "ridge": 0.0, "none": 0.0}
HUBER_THRESHOLD = 0.67  # 1.345 deviations of the noise in a standardised target


@dataclass(frozen=True)
class Task:
    """A workload and an objective: small enough to send to a worker, which loads the data."""

    workload: str
    loss: Loss
    penalty: Penalty
    # None is the smallest alpha that zeroes every coefficient. Under L0, it is the largest size.
    first_alpha: float | None = None
    last_over_first: float = 1.0  # 1 is a single fit


class Problem:
    """A task with its data in memory. Classes are numbered from 0."""

    def __init__(self, task: Task) -> None:
        self.loss = task.loss
        self.penalty = task.penalty
        self.l1_ratio = L1_RATIOS.get(task.penalty, 1.0)
        self.X, target = workloads.load(task.workload)
        is_binary = task.loss in ("logistic", "squared_hinge")
        self.y = (target > 0).astype(float) if is_binary else target
        # Then the model's columns are those of X and, after them, all their products.
        self.is_quadratic = task.workload == "quadratic"
        if task.penalty == "l0":  # then the grid holds the sizes of the subsets
            self.alphas = np.arange(1.0, (task.first_alpha or PATH_LENGTH) + 1)
            return
        first = task.first_alpha
        if first is None:
            residual = (self.targets - self.targets.mean(axis=0)) / len(self.y)
            pull = self.X.T @ residual
            if self.penalty == "group":
                pull = root_mean_squares(pull)
            first = (pull if self.penalty == "positive" else np.abs(pull)).max()
            if self.is_quadratic:
                first = max(first, np.abs(self.X.T * residual @ self.X).max())
            first /= self.l1_ratio
        count = 1 if task.last_over_first == 1 else PATH_LENGTH
        self.alphas = first * np.geomspace(1, task.last_over_first, count)

    def columns(self, used: np.ndarray) -> workloads.Matrix:
        """Some of the model's columns, in ascending order."""
        width = self.X.shape[1]
        if not self.is_quadratic:
            return self.X if len(used) == width else self.X[:, used]
        left, right = (side[used[used >= width] - width] for side in np.triu_indices(width))
        return np.hstack([self.X[:, used[used < width]], self.X[:, left] * self.X[:, right]])

    @cached_property
    def targets(self) -> np.ndarray:
        """y, or under softmax an indicator column for each class."""
        return np.eye(self.y.max() + 1)[self.y] if self.loss == "softmax" else self.y

    @cached_property
    def fold_of_row(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.y)) % FOLDS


def root_mean_squares(values: np.ndarray) -> np.ndarray:
    """Of each group, given a value for every column."""
    return np.sqrt(np.square(values).reshape(-1, GROUP_SIZE).mean(axis=1))


@dataclass(frozen=True)
class Fit:
    """Models of all the rows, one per alpha, and the alpha picked if the job was to pick one.

    Under softmax, a row of `coefs` or of `intercepts` holds one class after another.
    """

    alphas: np.ndarray
    coefs: workloads.Matrix
    intercepts: np.ndarray
    chosen_alpha: float | None = None

    @classmethod
    def single(
        cls, alpha: float, coef: np.ndarray, intercept: float | np.ndarray, chosen: bool = False
    ) -> "Fit":
        chosen_alpha = float(alpha) if chosen else None
        return cls(np.array([alpha]), coef.reshape(1, -1), np.ravel(intercept), chosen_alpha)
