"""Learn S from batches of samples without keeping any of them."""

import numpy as np
from scipy.linalg.blas import dsyrk

from genesieve._core import memory
from genesieve._core.matrix import Matrix, Moments, dense_pieces
from genesieve._core.matrix.gram import Gram, ScatterGram, mirrored
from genesieve._core.types import Bools, Floats


class RunningScatter:
    """Running means and centred cross-products: all that sparse PCA needs of the samples."""

    def __init__(self, size: int) -> None:
        memory.require(
            16 * size**2,
            f"Learning from batches holds a {size:,} x {size:,} matrix, which",
            "Use fewer features, or fit, which holds no such matrix.",
        )
        self.n_samples = 0
        self._mean, self._detected, self.at_floor = np.zeros((3, size))
        self._low, self._high = np.full(size, np.inf), np.full(size, -np.inf)
        self._upper = np.zeros((size, size), order="F")

    def add(self, batch: Matrix) -> None:
        """Take in more samples."""
        for piece in dense_pieces(batch.load()):
            self._add(piece)

    def _add(self, x: Floats) -> None:
        low = np.minimum(self._low, x.min(axis=0))
        self.at_floor = self.at_floor * (low == self._low) + (x == low).sum(axis=0)
        self._low, self._high = low, np.maximum(self._high, x.max(axis=0))
        self._detected += np.count_nonzero(x, axis=0)

        # The pooled scatter is that within the batch, plus a term for the shift between the means.
        mean, total = x.mean(axis=0), self.n_samples + len(x)
        shift = mean - self._mean
        rows = np.vstack([x - mean, shift * np.sqrt(self.n_samples * len(x) / total)])
        self._upper = dsyrk(1.0, rows.T, beta=1.0, c=self._upper, overwrite_c=True)
        self._mean += shift * (len(x) / total)
        self.n_samples = total

    @property
    def moments(self) -> Moments:
        """Those of all samples so far."""
        by_group = self._mean[None], self._upper.diagonal()[None], self._detected[None]
        means, squares, detected = (part.copy() for part in by_group)
        counts = np.array([self.n_samples])
        return Moments(counts, means, squares, detected, self._low, self._high)

    def gram(self, genes: Bools, scale: bool) -> Gram:
        """Return S for some genes."""
        scatter = self._upper[np.ix_(genes, genes)]
        return ScatterGram(mirrored(scatter), self.moments.select(genes), scale)
