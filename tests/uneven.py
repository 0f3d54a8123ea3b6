"""Rows in memory, cut into shards of given sizes."""

from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from taut.features.texts import Texts
from taut.shards.opened import Opened, Scanned
from taut.shards.runner import Threads

SIZES = (7, 0, 193, 1, 0, 99)


@dataclass
class Uneven(Scanned):
    X: object
    sizes: tuple = SIZES
    memory: float = 2e9

    @contextmanager
    def opened(self):
        edges = np.cumsum([0, *self.sizes])
        holds_text = isinstance(self.X, list | Texts)
        X = Texts(self.X) if isinstance(self.X, list) else self.X
        pieces = [X[a:b] if a < b else None for a, b in pairwise(edges)]
        with Threads(len(pieces), self.memory) as runner:
            yield Opened(runner.given(pieces, "X"), edges, X.shape[1], holds_text=holds_text)
