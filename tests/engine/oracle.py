"""The objective written out in plain NumPy, and its minimum by a general-purpose optimiser."""

import numpy as np
from scipy import optimize, sparse, special
from threadpoolctl import ThreadpoolController

import taut

KINDS = ("squared", "targets", "logistic", "softmax")
# On products this small, BLAS threads only wait for one another.
_THREADS = ThreadpoolController()


def draw(kind, rows, columns, density=1.0, seed=0, noise=1.0):
    """Correlated columns in unequal units, and a target that depends on a few of them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1)) + 0.3
    X *= random.uniform(0.5, 2, columns) * (random.random(X.shape) < density)
    used = min(columns, round(5 / density))
    signal = X[:, :used] @ random.normal(size=(used, 3))
    signal = signal / signal.std(axis=0) * 1.5 + noise * random.normal(size=signal.shape)
    targets = {
        "squared": signal[:, 0] + 3,
        "targets": signal + np.array([3, 0, -50]),
        "logistic": (signal[:, 0] > np.quantile(signal[:, 0], 0.65)).astype(int),
        "softmax": (signal - signal.mean(axis=0)).argmax(axis=1),
    }
    return X, targets[kind]


def estimator(kind, **parameters):
    return (taut.Regressor if kind in KINDS[:2] else taut.Classifier)(**parameters)


def path_of(kind, X, y, **parameters):
    return taut.path(X, y, loss="squared" if kind in KINDS[:2] else "logistic", **parameters)


def dense(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array)


class Reference:
    """One problem. Coefficients go in and come out in the units of X, outputs by columns."""

    def __init__(
        self, kind, X, y, penalty, weights=None, standardize=True, fit_intercept=True, l1_ratio=0.5
    ):
        X = dense(X).astype(np.float64)
        self.kind, self.fit_intercept = kind, fit_intercept
        self.l1_ratio = {"lasso": 1.0, "elasticnet": l1_ratio}.get(penalty, 0.0)
        self.weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
        self.weights = self.weights / self.weights.sum()
        self.mean = self.weights @ X * fit_intercept
        spread = np.sqrt(self.weights @ (X - self.mean) ** 2)
        self.scale = np.where(spread > 0, spread, 1.0) if standardize else np.ones_like(spread)
        self.Z = (X - self.mean) / self.scale
        self.Y = self.outputs(y)
        constant = self.weights @ self.Y
        link = {"logistic": special.logit, "softmax": np.log}.get(kind, np.asarray)
        self.null = self.weights @ self.losses(self.Y, link(constant)[None] * fit_intercept)[0]

    def outputs(self, y):
        return np.eye(3)[y] if self.kind == "softmax" else np.reshape(y, (len(y), -1)) * 1.0

    def losses(self, Y, eta):
        """Each row's loss and gradient."""
        if self.kind == "logistic":
            return (np.logaddexp(0, eta) - Y * eta)[:, 0], special.expit(eta) - Y
        if self.kind == "softmax":
            total = special.logsumexp(eta, axis=1)
            return total - (Y * eta).sum(axis=1), special.softmax(eta, axis=1) - Y
        return ((eta - Y) ** 2).sum(axis=1) / 2, eta - Y

    def scaled(self, coef, intercept):
        coef = dense(coef).reshape(self.Y.shape[1], -1)
        return coef * self.scale, intercept + coef @ self.mean

    def smooth(self, alpha, w, b):
        """The loss and the ridge term, with their gradients in `w` and `b`."""
        losses, slopes = self.losses(self.Y, self.Z @ w.T + b)
        slopes, l2 = slopes.T * self.weights, alpha * (1 - self.l1_ratio)
        value = self.weights @ losses + l2 / 2 * (w**2).sum()
        return value, slopes @ self.Z + l2 * w, slopes.sum(axis=1) * self.fit_intercept

    def objective(self, alpha, coef, intercept):
        w, b = self.scaled(coef, intercept)
        return self.smooth(alpha, w, b)[0] + alpha * self.l1_ratio * np.abs(w).sum()

    def violation(self, alpha, coef, intercept):
        """The most by which an optimality condition is off."""
        w, b = self.scaled(coef, intercept)
        _, slope, free = self.smooth(alpha, w, b)
        l1 = alpha * self.l1_ratio
        off = np.where(w == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(w)))
        return max(off.max(), np.abs(free).max())

    def largest_slope(self):
        """The lasso's first alpha."""
        zero = {"logistic": 0.5, "softmax": 1 / 3}.get(self.kind, 0.0)
        constant = self.weights @ self.Y if self.fit_intercept else zero
        return np.abs(((self.Y - constant).T * self.weights) @ self.Z).max()

    def minimum(self, alpha, coef, intercept):
        """By L-BFGS-B on the positive and negative parts. The problem is convex: any start does."""
        w, b = self.scaled(coef, intercept)
        l1, size = alpha * self.l1_ratio, w.size

        def function(x):
            up, down = x[: 2 * size].reshape(2, *w.shape)
            value, slope, free = self.smooth(alpha, up - down, x[2 * size :])
            gradient = np.r_[(l1 + slope).ravel(), (l1 - slope).ravel(), free]
            return value + l1 * x[: 2 * size].sum(), gradient

        start = np.r_[np.maximum(w, 0).ravel(), np.maximum(-w, 0).ravel(), b]
        lower = np.r_[np.full(2 * size, 0 if l1 else -np.inf), np.full(len(b), -np.inf)]
        options = {"ftol": 0, "gtol": 1e-11, "maxiter": 500}
        bounds = optimize.Bounds(lower)
        with _THREADS.limit(limits=1):
            return optimize.minimize(function, start, jac=True, bounds=bounds, options=options).fun

    def excess(self, alpha, coef, intercept):
        best = self.minimum(alpha, coef, intercept)
        return (self.objective(alpha, coef, intercept) - best) / self.null

    def check(self, alpha, coef, intercept, gap):
        """What the default tolerance promises of every model."""
        excess = self.excess(alpha, coef, intercept)
        assert excess <= 1e-6
        assert excess <= gap + 1e-12 or alpha == 0
        assert gap <= (1e-4 if self.l1_ratio else 1e-6)
        if self.l1_ratio:
            assert self.violation(alpha, coef, intercept) <= 0.01 * alpha * self.l1_ratio

    def check_fit(self, model):
        fitted = model.alpha_, model.coef_, model.intercept_
        assert model.result_.converged
        assert abs(model.result_.objective - self.objective(*fitted)) <= 1e-9 * self.null
        self.check(*fitted, model.result_.gap)

    def check_path(self, path, positions):
        for i in positions:
            self.check(path.alphas[i], path.coefs[[i]], path.intercepts[i], path.gaps[i])
