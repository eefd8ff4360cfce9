"""Linear models of many scores on one trait, in which each donor counts once.

If the trait and the covariates are constant within donors, this is least squares on the donors'
means. Otherwise rows are weighted so that donors count equally, and within a donor so does each
value of the trait. The standard error is then the cluster-robust one of Bell and McCaffrey (2002),
with their degrees of freedom. For two conditions in each donor, that is the paired t-test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from genesieve._core import parallel
from genesieve._core.design import Design, group_means, grouped, orthonormalised, recoded
from genesieve._core.types import Bools, Floats, Ints

_ZERO = 1e-9
"""A share of a sum of squares that is only rounding."""


@dataclass(frozen=True, eq=False)
class Association:
    """One value for each score. All are NaN for a score that the covariates leave constant."""

    effect: Floats
    effect_low: Floats
    effect_high: Floats
    correlation: Floats
    p_value: Floats


def associate(scores: Floats, design: Design) -> list[Association | None]:
    """Test a numeric outcome, the second of two classes, or each of several against the rest.

    An entry is `None` if it cannot be told from the batches and covariates, or rests on one donor.
    """
    nuisance, donors = design.nuisance(), design.units
    if design.values is not None:
        return [_regress(scores, design.values, nuisance, donors)]
    found = []
    for code in parallel.steps(range(design.n_classes == 2, design.n_classes)):
        inside = design.classes == code
        replicated = all(np.ptp(donors[side]) > 0 for side in (inside, ~inside))
        found.append(_regress(scores, inside, nuisance, donors) if replicated else None)
    return found


def _regress(
    scores: Floats, trait: Floats | Bools, nuisance: Floats, donors: Ints
) -> Association | None:
    """Regress each column of `scores` on `trait`, an intercept and the columns of `nuisance`."""
    columns = np.column_stack([trait.astype(np.float64), nuisance])
    levels = recoded(columns[:, 0])
    _, first, cell, sizes = np.unique(donors * (levels.max() + 1) + levels, True, True, True)
    root = 1 / np.sqrt(sizes[cell] * np.bincount(donors[first])[donors])
    if np.array_equal(columns, columns[first][cell]):  # rows that the model cannot tell apart
        scores, columns = group_means(scores - scores[0], cell), columns[first]
        donors, root = donors[first], root[first] * np.sqrt(sizes)

    def weighted(values: Floats) -> Floats:
        values = values - values[0]  # a constant column becomes exactly zero
        return root[:, None] * (values - np.average(values, axis=0, weights=root**2))

    y, columns = weighted(scores), weighted(columns)
    columns /= np.maximum(lengths := np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    basis = orthonormalised(np.column_stack([root / np.linalg.norm(root), columns[:, 1:]]))
    x = columns[:, 0] - basis @ (basis.T @ columns[:, 0])
    if x @ x < _ZERO or len(x) < basis.shape[1] + 2:
        return None
    unit = lengths[0] * np.linalg.norm(x)
    x /= np.linalg.norm(x)
    total = np.sum(y**2, axis=0)
    y -= basis @ (basis.T @ y)
    left = np.sum(y**2, axis=0)
    slope = np.where(left > _ZERO * total, x @ y, np.nan)
    y -= np.outer(x, slope)

    if len(donors) > donors.max() + 1:
        robust = _cluster_robust(y, np.column_stack([x, basis]), donors)
        if robust is None:
            return None
        error, freedom = robust
    else:
        freedom = len(x) - basis.shape[1] - 1
        error = np.sqrt(np.sum(y**2, axis=0) / freedom)
    margin = special.stdtrit(freedom, 0.975) * error
    # An effect that is only rounding must not be divided by an error that is only rounding.
    t = np.abs(slope) / np.maximum(error, _ZERO * np.sqrt(left))
    return Association(
        slope / unit,
        (slope - margin) / unit,
        (slope + margin) / unit,
        np.clip(slope / np.sqrt(left), -1, 1),
        2 * special.stdtr(freedom, -t),
    )


def _cluster_robust(residuals: Floats, basis: Floats, donors: Ints) -> tuple[Floats, float] | None:
    """Return the standard errors of the coefficient of `basis[:, 0]`, and their freedom.

    With Q the orthonormal `basis` and x its first column, donor g contributes (u_g' e_g)^2 to the
    variance, for u_g = (I - Q_g Q_g')^(-1/2) x_g. Satterthwaite's degrees of freedom are
    tr(G)^2 / tr(G^2), for G = diag(|u_g|^2) - V V' and rows V_g = u_g' Q_g.
    """
    members = grouped(donors)
    variance, own = np.zeros(residuals.shape[1]), np.zeros(len(members))
    shared, unreplicated = np.zeros((len(members), basis.shape[1])), 0.0
    for g, rows in enumerate(members):
        left, singular, _ = np.linalg.svd(basis[rows], full_matrices=False)
        parts, free = basis[rows, 0] @ left, 1 - singular**2
        unreplicated += np.sum(parts[free <= _ZERO] ** 2)
        u = left @ (parts / np.sqrt(np.where(free > _ZERO, free, np.inf)))
        variance += (u @ residuals[rows]) ** 2
        own[g], shared[g] = u @ u, u @ basis[rows]
    if unreplicated > 0.5:  # the effect rests on one donor, whose error no residual shows
        return None
    overlap = np.sum(shared**2, axis=1)
    square = own @ own - 2 * own @ overlap + np.sum((shared.T @ shared) ** 2)
    return np.sqrt(variance / (1 - unreplicated)), float(np.sum(own - overlap) ** 2 / square)
