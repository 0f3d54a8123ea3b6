"""Sets of classes that are mistaken for each other, and seldom for the rest.

Raising such a family together curves far less than its members' own Hessians say.
"""

import numpy as np

from taut.arrays import Floats
from taut.objectives.rows import DataHessian, RowObjective
from taut.shards.values import summed

# A set is a family if it curves by less than this share of what its members do.
_APART = 0.3
_MOST_CLASSES = 300


def families_of(objective: RowObjective, hessian: DataHessian) -> Floats:
    """Their indicators. The two sets that are most often confused are joined, again and again."""
    outputs, width = objective.start.shape
    if not objective.loss.exclusive or outputs > min(width, _MOST_CLASSES):
        return np.empty((0, outputs))
    (confusion,) = summed(_confusion, *hessian.per_row)
    np.fill_diagonal(confusion, 0)
    members, found = np.eye(outputs), []
    # What the blocks so far make of each set's curvature.
    assumed = confusion.sum(axis=1)
    for _ in range(outputs - 2):
        roots = np.sqrt(confusion.sum(axis=1)) + 1e-150
        i, j = divmod(int((confusion / roots / roots[:, None]).argmax()), outputs)
        if i == j:
            break
        for values in (members, assumed, confusion, confusion.T):
            values[i] += values[j]
            values[j] = 0
        confusion[i, i] = 0
        if (true := confusion[i].sum()) < _APART * min(assumed[i], assumed.sum() - assumed[i]):
            assumed[i] = true
            found.append(members[i].copy())
    return np.reshape(found, (-1, outputs))


def _confusion(diagonal: Floats, coupling: Floats) -> tuple[Floats]:
    return (diagonal @ coupling.T,)


def family_curvature(diagonal: Floats, coupling: Floats, own: Floats, family: Floats) -> Floats:
    """With a floor: offsets can part a family wholly, and rounding would then set its step."""
    return np.asarray((family @ diagonal) * ((1 - family) @ coupling) + 1e-6 * (family @ own))
