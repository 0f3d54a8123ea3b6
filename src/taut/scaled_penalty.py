"""The user's factors, bounds and groups, as a penalty on one training set's scaled columns."""

import numpy as np

from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet, GroupLasso
from taut.settings import VANISHING, PerColumn


def penalty_for(scaling: Scaling, l1_ratio: float | None, given: PerColumn) -> ElasticNet:
    """At an alpha of one. `l1_ratio` is None if there is no penalty."""
    factors, box = np.full(len(scaling.scale), float(l1_ratio is not None)), None
    factors[0] = 0
    if given.factors is not None:
        factors[1:] *= given.factors
    if given.bounds is not None:
        box, live = np.tile([[-np.inf], [np.inf]], len(factors)), scaling.scale[1:] > 0
        np.divide(given.bounds, scaling.scale[1:], out=box[:, 1:], where=live)
        if given.held is not None:
            np.copyto(box[:, 1:], given.held, where=~live & (given.held != 0))
    if given.groups is None or l1_ratio is None:
        return ElasticNet(1.0, l1_ratio or 0.0, factors, box)
    groups = np.append(0, given.groups + 1)
    factors *= np.sqrt(np.bincount(groups))[groups]
    if box is not None:
        # It would hold its group's norm just off the corner at zero.
        apart = np.flatnonzero(np.abs(box[0]) == VANISHING)
        groups[apart] = groups.max() + 1 + np.arange(len(apart))
    return GroupLasso(1.0, 1.0, factors, box, groups=groups)
