"""From the convex solution to components that people can read.

The optimum fixes only a subspace, shrinks every loading and has many tiny entries. So rotate it
towards one module for each component, drop the tiny entries and fit the rest anew without penalty.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, qr

from genesieve._core.types import Bools, Floats

_CUT = 0.05  # of a component's largest loading: smaller ones become zero
_SECOND_CUT = 0.15  # the same, for a gene that loads more on another component
_FINE_CUT = 0.02  # when a number of genes is asked for
_MAX_SWEEPS = 50


@dataclass(frozen=True, eq=False)
class Components:
    """Unit-length loadings in columns, ordered by the variance that each adds to those before."""

    loadings: Floats
    variance: Floats
    order: list[int]
    """The place that each had before."""


def components_of(
    s: Floats, factor: Floats, d: int, chance: float, n_genes: int | None, exactly: bool = True
) -> Components:
    """Derive `d` components from the solution ``factor @ factor.T`` for the matrix `s`.

    Without `n_genes`, minor genes must correlate with their component beyond `chance`. With it,
    either that many genes are kept, or (not `exactly`) all that could be.
    """
    start = _prototypes(factor, d)
    if n_genes is None:
        return _refit(s, start, _memberships(start, _CUT) * ~_by_chance(s, start, chance))
    return _refit(s, start, _memberships(start, _cut_for(start, n_genes) if exactly else _FINE_CUT))


def principal_axes(s: Floats, factor: Floats, d: int, tol: float) -> Components | None:
    """Return ordinary PCA's components, if the penalty has cost no gene and next to no variance."""
    lengths = np.linalg.norm(factor, axis=1)
    if lengths.min() < 1e-3 * lengths.max():
        return None
    values, vectors = eigh(s, subset_by_index=(len(s) - d, len(s) - 1))
    if np.vdot(factor, s @ factor) < (1 - tol) * values.sum():
        return None
    return arrange(vectors, np.diag(values))


def _prototypes(factor: Floats, d: int) -> Floats:
    """Rotate `factor` to be as sparse as it can (quartimax), and keep its `d` heaviest columns.

    Each is scaled so that its largest entry is 1 in size.
    """
    weights = (factor**2).sum(axis=0)
    factor = factor[:, weights >= 0.1 * weights[d - 1]]
    # Start from one column for each of the genes that are most unlike each other.
    rotated = factor @ qr(factor.T, mode="economic", pivoting=True)[0]
    for _ in range(_MAX_SWEEPS):
        before, rotated = rotated, factor @ _polar(factor.T @ (rotated * rotated * rotated))
        if np.abs(rotated - before).max() < 1e-6:
            break
    heavy = rotated[:, np.argsort(-(rotated**2).sum(axis=0).round(9), kind="stable")[:d]]
    return heavy / np.abs(heavy).max(axis=0)


def _memberships(start: Floats, cut: float) -> Floats:
    """Say how fully each gene belongs to each prototype: not at all up to `cut`, then rising to 1.

    With a ramp in place of a step, a slight change in the solution changes the loadings slightly.
    """
    sizes = np.abs(start)
    first_choice = sizes == sizes.max(axis=1, keepdims=True)
    cuts = np.where(first_choice, cut, max(cut, _SECOND_CUT))
    return np.clip((sizes - cuts) / np.minimum(cuts, 1 - cuts), 0, 1)


def _cut_for(start: Floats, n_genes: int) -> float:
    """Find the cut that leaves `n_genes` genes, or as near to that as ties and zeros allow."""
    best = np.sort(np.abs(start).max(axis=1))[::-1]
    return float(np.clip(best[n_genes] if n_genes < len(best) else 0, 1e-6, 1 - 1e-6))


def _by_chance(s: Floats, start: Floats, chance: float) -> Bools:
    """Mark minor genes that correlate with the rest of their prototype by at most `chance`."""
    own = s.diagonal()[:, None]
    with_rest = s @ start - own * start
    rest = (start * (s @ start)).sum(axis=0) - 2 * start * with_rest - own * start**2
    return (np.abs(start) < 0.5) & (with_rest**2 <= chance**2 * own * rest)


def _refit(s: Floats, start: Floats, membership: Floats) -> Components:
    """Fit loadings in proportion to `membership`, by subspace iteration from `start`.

    Components with no genes in common each become the first principal component of their own
    genes. Those that share genes are kept nearly orthogonal.
    """
    genes = np.flatnonzero(membership.any(axis=1))
    s, membership = s[np.ix_(genes, genes)], membership[genes]
    current = _unit(start[genes] * membership)
    for _ in range(_MAX_SWEEPS):
        pulled = _unit(s @ current * (membership > 0))
        before, current = current, _unit(_polar(pulled) * membership)
        if np.abs(current - before).max() < 1e-7:
            break
    loadings = np.zeros_like(start)
    loadings[genes] = current
    return arrange(loadings, current.T @ s @ current)


def arrange(loadings: Floats, covariance: Floats) -> Components:
    """Fix the order and the signs, given the `covariance` of the components' scores.

    Each component is credited only with the variance that earlier ones leave unexplained.
    """
    order: list[int] = []
    variance, left = np.zeros(len(covariance)), covariance.copy()
    for place in range(len(covariance)):
        offers = left.diagonal().round(12)
        offers[order] = -np.inf
        order.append(best := int(np.argmax(offers)))
        if offers[best] > 0:
            variance[place] = left[best, best]
            left -= np.outer(left[best], left[best]) / variance[place]
    loadings = loadings[:, order]
    largest = loadings[np.abs(loadings).round(9).argmax(axis=0), range(len(order))]
    return Components(loadings * np.sign(largest) + 0.0, variance, order)


def _polar(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def _unit(columns: Floats) -> Floats:
    return columns / np.linalg.norm(columns, axis=0)
