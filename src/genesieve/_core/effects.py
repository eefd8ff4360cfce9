"""How each gene of a panel differs with the outcome, taken alone."""

from dataclasses import dataclass

import numpy as np

from genesieve._core.matrix import Moments
from genesieve._core.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class GeneEffects:
    """One entry for each gene."""

    groups: Ints
    """The class in which it is highest; or else 1 if it rises with the value or risk, or 0."""
    effect: Floats
    """Cohen's d, Spearman's correlation, or the log hazard ratio for one standard deviation."""
    difference: Floats | None = None
    """For classes, the numerator of `effect`."""


def class_effects(moments: Moments, positive: int | None, n_adjusted: int = 0) -> GeneEffects:
    """Compare the `positive` class with the other or, without one, a gene's class with the rest.

    `moments` are by class. The adjustment has used up `n_adjusted` degrees of freedom.
    """
    means, groups = moments.means, moments.means.argmax(axis=0)
    own = means.max(axis=0) if positive is None else means[positive]
    difference = own - (means.sum(axis=0) - own) / (len(means) - 1)
    freedom = max(moments.counts.sum() - len(means) - n_adjusted, 1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a gene that is constant within classes
        effect = difference / np.sqrt(moments.squares.sum(axis=0) / freedom)
    return GeneEffects(groups, effect, difference)
