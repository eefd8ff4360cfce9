"""Statistics that judge each gene alone: the rivals that a panel has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from genesieve._core.design import Design
from genesieve._core.matrix import Matrix, Moments
from genesieve._core.matrix.products import cross
from genesieve._core.types import Floats


@dataclass(frozen=True, eq=False)
class Effects:
    """Each gene's regression on the outcome. Statistics are NaN for genes that do not vary."""

    sizes: Floats
    """Classes x genes: the difference from all other rows. Otherwise one row of slopes."""
    variance: Floats
    """Of the residuals."""
    freedom: int
    errors: Floats
    """The variances of `sizes`, if each class has a variance of its own."""

    @classmethod
    def of(cls, matrix: Matrix, moments: Moments, design: Design) -> "Effects":
        """Estimate them from an adjusted matrix and its moments."""
        n, total = len(design), moments.variance * (len(design) - 1)
        lost = max(design.n_classes, 2) + (design.basis.shape[1] if design.has_nuisance else 0)
        freedom = max(n - lost, 1)
        if design.values is None:
            own, shift = moments.counts[:, None], moments.means - moments.mean
            rest = n - own
            sizes, variance = shift * (n / rest), moments.squares.sum(axis=0) / freedom
            rest_squares = np.maximum(total - moments.squares - own * shift * sizes, 0)
            errors = moments.squares / (own * np.maximum(own - 1, 1))
            errors += rest_squares / (rest * np.maximum(rest - 1, 1))
        else:
            length = design.response @ design.response or 1.0
            sizes = cross(matrix, design.response[:, None]) / length
            variance = np.maximum(total - sizes[0] ** 2 * length, 0) / freedom
            errors = variance[None] / length
        varies = np.where(moments.varies, 1, np.nan)
        return cls(sizes * varies, variance * varies, freedom, errors)

    @np.errstate(divide="ignore", invalid="ignore")
    def welch_t(self) -> Floats:
        """Return Welch's t, or for a number or a risk the t of the slope."""
        return self.sizes / np.sqrt(self.errors)

    @np.errstate(divide="ignore", invalid="ignore")
    def pam_score(self) -> Floats:
        """Return the effect over the gene's sd plus the median sd (Tibshirani et al., 2002)."""
        spread = np.sqrt(self.variance)
        return self.sizes / (spread + np.nanmedian(spread))

    def moderated_t(self) -> Floats:
        """Return the moderated t of Smyth (2004), up to a factor that all genes share.

        Each variance is pulled towards a prior s0^2 with d0 degrees of freedom. If it has d of its
        own, its log has the variance trigamma(d/2) + trigamma(d0/2) among genes, which gives d0;
        the mean of the logs then gives s0^2.
        """
        known, half = self.variance[~np.isnan(self.variance)], self.freedom / 2
        logs = np.log(np.maximum(known, 1e-5 * (np.median(known) or 1)))
        excess = logs.var(ddof=1) - special.polygamma(1, half) if len(logs) > 1 else 0
        if excess <= 1e-12:  # the genes differ no more than by chance: one variance serves all
            return self.sizes
        prior = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-6, 1e13)
        bias = special.digamma(half) - special.digamma(prior) - np.log(half / prior)
        return self.sizes / np.sqrt(prior * np.exp(logs.mean() - bias) + half * self.variance)
