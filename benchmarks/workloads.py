"""The benchmark data, built once and cached: `X, y = load("wide")`.

`X` is row-major or CSR. `y` is the regression target, and `y > 0` gives two classes,
except where `y` is itself counts, amounts or the numbers of several classes.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

import public_data
from folders import DATA

type Matrix = np.ndarray | sparse.csr_array
type Data = tuple[Matrix, np.ndarray]

TRUE_WEIGHTS = 50
SIGNAL_TO_NOISE = 3
LOG_ODDS_DEVIATION = 2
LOG_MEAN_COUNT, LOG_MEAN_DEVIATION = 1, 0.75


def synthetic(
    rows: int,
    columns: int,
    rho: float,
    dtype: str = "float64",
    true_weights: int = TRUE_WEIGHTS,
    seed: int = 0,
) -> Data:
    """Gaussian columns with correlation `rho**|i-j|` and a few true weights of +1 or -1."""
    random = np.random.default_rng(seed)
    by_column = random.standard_normal((columns, rows))
    for j in range(1, columns):
        by_column[j] = rho * by_column[j - 1] + np.sqrt(1 - rho**2) * by_column[j]
    support = random.choice(columns, true_weights, replace=False)
    signal = random.choice([-1.0, 1.0], true_weights) @ by_column[support]
    noise = random.standard_normal(rows) * np.sqrt(signal.var() / SIGNAL_TO_NOISE)
    return np.ascontiguousarray(by_column.T, dtype=dtype), signal + noise


def counts(rows: int, columns: int, rho: float) -> Data:
    """Synthetic columns, and Poisson counts whose log mean is linear in a few of them."""
    X, _ = synthetic(rows, columns, rho)
    random = np.random.default_rng(1)
    mean = np.exp(LOG_MEAN_COUNT + LOG_MEAN_DEVIATION * _unit_signal(X, random))
    return X, random.poisson(mean).astype(float)


def classes(rows: int, columns: int, rho: float, count: int) -> Data:
    """Synthetic columns, and classes drawn from a softmax model with a few true weights each."""
    X, _ = synthetic(rows, columns, rho)
    random = np.random.default_rng(1)
    scores = LOG_ODDS_DEVIATION * np.array([_unit_signal(X, random) for _ in range(count)])
    return X, random.gumbel(scores).argmax(axis=0)


def _unit_signal(X: Matrix, random: np.random.Generator) -> np.ndarray:
    support = random.choice(X.shape[1], TRUE_WEIGHTS, replace=False)
    signal = X[:, support] @ random.choice([-1.0, 1.0], TRUE_WEIGHTS)
    return signal / signal.std()


def quadratic(rows: int = 2_000, columns: int = 300, products: int = 20) -> Data:
    """Independent Gaussian columns, a few true products of weight +1 or -1, and unit noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    left, right = random.choice(columns, (2, products), replace=False)
    signal = (X[:, left] * X[:, right]) @ random.choice([-1.0, 1.0], products)
    return X, signal + random.standard_normal(rows)


def scattered(rows: int, columns: int, entries: int, true_weights: int) -> Data:
    """A few Gaussian entries in each row, at even chances for every column."""
    random = np.random.default_rng(0)
    X = sparse.random_array(
        (rows, columns), density=entries / columns, rng=random, data_sampler=random.standard_normal
    ).tocsr()
    weights = random.permutation(random.normal(size=columns) * (np.arange(columns) < true_weights))
    signal = X @ weights
    return X, signal + random.standard_normal(rows) * np.sqrt(signal.var() / SIGNAL_TO_NOISE)


def topics(rows: int = 10_000, words: int = 100_000, count: int = 20, length: int = 120) -> Data:
    """Tf-idf of Zipf words, whose frequencies each class tilts. A tenth of labels are shuffled."""
    random = np.random.default_rng(0)
    chances = np.exp(0.3 * random.standard_normal((count, words))) / np.arange(3, words + 3)
    y = np.arange(rows) % count
    drawn = [random.choice(words, (rows // count, length), p=own / own.sum()) for own in chances]
    places = (
        np.repeat(np.arange(rows, dtype=np.int32), length),
        np.stack(drawn, 1).astype(np.int32).ravel(),
    )
    X = sparse.csr_array((np.ones(rows * length), places), shape=(rows, words))
    X.data = np.log1p(X.data) * np.log(rows / np.bincount(X.indices)[X.indices] + 1)
    X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr))
    return X, np.where(random.random(rows) < 0.1, random.permutation(y), y)


def drawn_shapes(count: int = 4, seed: int = 9) -> Iterator[Callable[[], Data]]:
    """Log-uniform sizes of up to five million cells, with columns in whole groups of five."""
    random = np.random.default_rng(seed)

    def between(least: float, most: float) -> int:
        return round(least * (most / least) ** random.random())

    for _ in range(count):
        rows = between(300, 100_000)
        columns = 5 * between(4, 1_000_000 / rows)
        rho, true_weights = round(random.uniform(0, 0.9), 2), between(3, min(columns, 100))
        yield partial(synthetic, rows, columns, rho, true_weights=true_weights)


def retargeted(name: str, kind: str) -> Data:
    """Another workload, with its standardised target made into one that suits another loss."""
    X, y = load(name)
    random, y = np.random.default_rng(1), (y - y.mean()) / y.std()
    if kind == "outliers":
        return X, y + (random.random(len(y)) < 0.05) * random.normal(0, 10, len(y))
    mean = np.exp(LOG_MEAN_COUNT + LOG_MEAN_DEVIATION * y)
    return X, random.poisson(mean).astype(float) if kind == "counts" else random.gamma(2, mean / 2)


def fashion() -> Data:
    pixels, labels = public_data.fashion_mnist()
    return pixels / 255, labels.astype(int)


def shirts() -> Data:
    t_shirt, shirt = 0, 6
    X, labels = fashion()
    kept = np.isin(labels, [t_shirt, shirt])
    return X[kept], np.where(labels[kept] == shirt, 1.0, -1.0)


def text() -> Data:
    # Imported here so that loading cached data leaves scikit-learn out of the process.
    from sklearn.feature_extraction.text import TfidfVectorizer

    reviews, positive = public_data.imdb()
    X = sparse.csr_array(TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(reviews))
    X.sort_indices()
    return X, np.where(positive, 1.0, -1.0)


def clicks(rows: int = 2_000_000, columns: int = 2**22, ones: int = 40) -> Data:
    """Hashed indicators with Zipf frequencies, and labels drawn from a logistic model."""
    random = np.random.default_rng(0)
    column_of_rank = random.permutation(columns).astype(np.int32)

    def draw(count: int) -> np.ndarray:
        # Log-uniform, so that the chance of rank k is about proportional to 1 / k.
        return column_of_rank[((columns + 1) ** random.random(count)).astype(int) - 1]

    indices = draw(rows * ones).reshape(rows, ones)
    for block in np.array_split(indices, 1 + rows // 1000):
        block.sort()
        while (is_repeat := block[:, 1:] == block[:, :-1]).any():
            block[:, 1:][is_repeat] = draw(is_repeat.sum())
            block.sort()
    starts = np.arange(0, indices.size + 1, ones, dtype=np.int32)
    X = sparse.csr_array((np.ones(indices.size), indices.ravel(), starts), shape=(rows, columns))
    signal = X @ random.standard_normal(columns)
    log_odds = LOG_ODDS_DEVIATION * (signal - signal.mean()) / signal.std()
    return X, np.where(random.logistic(log_odds) > 0, 1.0, -1.0)


BUILDERS: dict[str, Callable[[], Data]] = {
    "wide": partial(synthetic, 1_000, 20_000, rho=0.5),
    "tall": partial(synthetic, 200_000, 200, rho=0.7),
    "small": partial(synthetic, 400, 60, rho=0.5),
    "counts": partial(counts, 1_000, 20_000, rho=0.5),
    "classes": partial(classes, 2_000, 2_000, rho=0.5, count=5),
    "quadratic": quadratic,
    "fashion": fashion,
    "topics": topics,
    "shirts": shirts,
    "text": text,
    "clicks": clicks,
    "tiny": partial(synthetic, 100, 10, rho=0.3, true_weights=3),
    "square": partial(synthetic, 1_500, 1_500, rho=0.3),
    "widest": partial(synthetic, 200, 100_000, rho=0.3, true_weights=10),
    "twins": partial(synthetic, 5_000, 300, rho=0.99, true_weights=20),
    "single": partial(synthetic, 60_000, 300, rho=0.4, dtype="float32"),
    "long": partial(scattered, 400_000, 3_000, entries=4, true_weights=500),
    "crowded": partial(scattered, 50_000, 40_000, entries=30, true_weights=20_000),
    "hundred": partial(classes, 10_000, 80, rho=0.4, count=100),
    **{f"drawn{k}": build for k, build in enumerate(drawn_shapes(), 1)},
    **{f"drawn{k}": build for k, build in enumerate(drawn_shapes(6, seed=10), 5)},
    **{f"drawn{k}": build for k, build in enumerate(drawn_shapes(6, seed=11), 11)},
    **{f"drawn{k}": build for k, build in enumerate(drawn_shapes(6, seed=12), 17)},
    "drawn1-outliers": partial(retargeted, "drawn1", "outliers"),
    "drawn3-counts": partial(retargeted, "drawn3", "counts"),
    "long-counts": partial(retargeted, "long", "counts"),
    "twins-amounts": partial(retargeted, "twins", "amounts"),
    # With "tall", these are the 320 MB matrices of the memory check.
    "tall32": partial(synthetic, 400_000, 200, rho=0.7, dtype="float32"),
    "wide64": partial(synthetic, 2_000, 20_000, rho=0.5),
    "wide32": partial(synthetic, 2_000, 40_000, rho=0.5, dtype="float32"),
}


def ensure_cached(name: str) -> None:
    folder = DATA / name
    if folder.exists():
        return
    X, y = BUILDERS[name]()
    # Renamed when complete, so that an interrupted build is never taken for a cache.
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    if isinstance(X, np.ndarray):
        np.save(unfinished / "X.npy", X)
    else:
        sparse.save_npz(unfinished / "X.npz", X, compressed=False)
    np.save(unfinished / "y.npy", y)
    unfinished.rename(folder)


def load(name: str) -> Data:
    ensure_cached(name)
    folder = DATA / name
    dense_file = folder / "X.npy"
    X = np.load(dense_file) if dense_file.exists() else sparse.load_npz(folder / "X.npz")
    return X, np.load(folder / "y.npy")
