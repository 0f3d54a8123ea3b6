from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

PUBLIC_TABLES = Path(__file__).resolve().parents[2] / "shared" / "data" / "tables"


@dataclass
class Example:
    X: np.ndarray
    y: np.ndarray
    labels: np.ndarray
    species: np.ndarray


@pytest.fixture
def example():
    """200 rows and 5 columns, with a numeric target, a boolean one and one of three words."""
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 5))
    y = X @ [3, -2, 0, 0, 1] + 0.1 * random.normal(size=200)
    noisy = y + random.normal(size=200)
    species = np.array(["ash", "birch", "cedar"])[np.digitize(noisy, [-1.5, 1.5])]
    return Example(X, y, noisy > 0, species)


@pytest.fixture
def public_tables():
    if not PUBLIC_TABLES.is_dir():
        pytest.skip("the public data in ../shared is absent")
    return PUBLIC_TABLES
