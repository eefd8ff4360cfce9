"""How each gene of a panel differs with the outcome, taken alone."""

from dataclasses import dataclass

import numpy as np

from genesieve._core.design import Design, grouped
from genesieve._core.matrix import Moments
from genesieve._core.types import Floats, Ints

_NEWTON_STEPS = 50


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


def outcome_effects(values: Floats, design: Design) -> GeneEffects:
    """Relate samples x genes, which have been adjusted, to a number or to survival."""
    assert design.values is not None
    if design.events is None:
        ranks = np.column_stack([ranks_of(column) for column in (*values.T, design.values)])
        left = design.residuals(ranks)
        left /= np.linalg.norm(left, axis=0) + 1e-300
        effect = left[:, -1] @ left[:, :-1]
    else:
        effect = _log_hazard_ratios((values - values.mean(axis=0)) / values.std(axis=0), design)
    return GeneEffects((effect >= 0).astype(np.intp), effect)


def _log_hazard_ratios(z: Floats, design: Design) -> Floats:
    """Fit Cox's model to each column alone, with Breslow's ties and a baseline for each batch."""
    assert design.values is not None
    assert design.events is not None
    strata = []
    for rows in [np.arange(len(z))] if design.batches is None else grouped(design.batches):
        latest_first = rows[np.argsort(-design.values[rows], kind="stable")]
        negated, events = -design.values[latest_first], design.events[latest_first]
        strata.append((z[latest_first], negated.searchsorted(negated[events], "right") - 1))
    beta = np.zeros(z.shape[1])
    for _ in range(_NEWTON_STEPS):
        score, information = z[design.events].sum(axis=0), np.full(len(beta), 1e-9)
        for x, last_at_risk in strata:
            risk = np.exp(np.clip(x * beta, -300, 300))
            s0, s1, s2 = (np.cumsum(risk * x**power, axis=0)[last_at_risk] for power in range(3))
            score -= (s1 / s0).sum(axis=0)
            information += (s2 / s0 - (s1 / s0) ** 2).sum(axis=0)
        # A skewed gene makes Newton overshoot, so no step may change a risk more than e^2-fold.
        longest = 2 / np.abs(z).max(axis=0)
        step = np.clip(score / information, -longest, longest)
        beta += step
        if np.abs(step).max() < 1e-6:
            break
    return beta


def ranks_of(values: Floats) -> Floats:
    """Rank from 1, with ties sharing their mean rank."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[at]
