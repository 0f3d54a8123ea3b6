"""What every contender is asked, and the form of its answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

import workloads

Loss: TypeAlias = Literal["squared", "logistic"]
Penalty: TypeAlias = Literal["lasso", "ridge", "none"]

PATH_LENGTH = 100
FOLDS = 10


@dataclass(frozen=True)
class Task:
    """A workload and an objective: small enough to send to a worker, which loads the data."""

    workload: str
    loss: Loss
    penalty: Penalty
    first_alpha: float | None = None  # None is the smallest alpha that zeroes a lasso
    last_over_first: float = 1.0  # 1 is a single fit


class Problem:
    """A task with its data in memory. Labels are 0 and 1."""

    def __init__(self, task: Task) -> None:
        self.loss = task.loss
        self.penalty = task.penalty
        self.X, target = workloads.load(task.workload)
        self.y = (target > 0).astype(float) if task.loss == "logistic" else target
        first = task.first_alpha
        if first is None:
            first = np.abs(self.X.T @ (self.y - self.y.mean())).max() / len(self.y)
        count = 1 if task.last_over_first == 1 else PATH_LENGTH
        self.alphas = first * np.geomspace(1, task.last_over_first, count)

    @cached_property
    def fold_of_row(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.y)) % FOLDS


@dataclass(frozen=True)
class Fit:
    """Models of all the rows, one per alpha, and the alpha picked if the job was to pick one."""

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
