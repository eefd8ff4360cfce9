"""The covariance matrix S of the genes, read in parts and never held whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from genesieve._core import memory, parallel
from genesieve._core.matrix.blocks import Matrix
from genesieve._core.matrix.moments import Moments
from genesieve._core.types import Floats, Ints

R = TypeVar("R")
TileVisitor: TypeAlias = Callable[[NDArray[Any], int, int], R]
"""Takes a tile of S and the positions of its first row and column."""

TILE_ROWS = 256
_TILE_COLUMNS = 4096


def tiles(start: int, stop: int, size: int) -> list[tuple[slice, slice]]:
    """Cover rows `start` to `stop` of an upper triangle. The tiles depend on `size` alone."""
    return [
        (slice(top, min(top + TILE_ROWS, size)), slice(left, min(left + _TILE_COLUMNS, size)))
        for top in range(start, stop, TILE_ROWS)
        for left in range(top, size, _TILE_COLUMNS)
    ]


def mirrored(upper: Floats) -> Floats:
    """Fill what lies below the diagonal from what lies above it, in place."""
    for i in range(len(upper)):
        upper[i, :i] = upper[:i, i]
    return upper


def outlier_shares(moments: Moments) -> Floats:
    """Return the share of each gene's variance that is due to its most extreme sample."""
    reach = np.maximum(moments.high - moments.mean, moments.mean - moments.low)
    return reach**2 / np.where(moments.varies, moments.variance * (moments.counts.sum() - 1), 1)


class Gram(ABC):
    """The correlation matrix, or the covariance matrix divided by its largest entry, `unit`.

    Entries are thus at most 1 whatever the units of the data.
    """

    def __init__(self, moments: Moments, scale: bool) -> None:
        variance = moments.variance
        self.n_samples, self.size = int(moments.counts.sum()), len(variance)
        self.detected = moments.detected.sum(axis=0)
        self.outlier_share = outlier_shares(moments)
        self.unit = 1.0 if scale else float(variance.max())
        self.diagonal = np.ones(self.size) if scale else variance / self.unit
        self._weights = np.sqrt(self.diagonal / variance / (self.n_samples - 1))

    @abstractmethod
    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Return part of S, in float64."""

    @abstractmethod
    def times(self, vectors: Floats) -> Floats:
        """Multiply S by columns."""

    def covariances(self, genes: Ints, weights: Floats) -> Floats:
        """Return the covariance of every gene with the score that has `weights` on some `genes`."""
        return weights @ self.block(genes, np.arange(self.size))

    @abstractmethod
    def map_tiles(self, visit: TileVisitor[R], error: float) -> Iterator[R]:
        """Visit the `tiles` in order. On and above the diagonal they are within `error` of S."""

    def rounding(self, acceptable: float) -> float:
        """Return the `error` at which tiles are quickest, if that is `acceptable`, else 0."""
        return 0.0

    def expect(self, priority: Floats) -> None:  # noqa: B027
        """Take note of the genes that `block` is likely to be asked for."""

    def expect_rows(self) -> None:  # noqa: B027
        """Take note that `covariances` will be asked for many times."""


class HeldGram(Gram):
    """S as Z Z', with the standardised genes Z in memory. For dense data of moderate size."""

    def __init__(self, matrix: Matrix, moments: Moments, scale: bool) -> None:
        super().__init__(moments, scale)
        job = f"Standardising {self.n_samples:,} samples x {self.size:,} genes"
        memory.require(12 * self.n_samples * self.size, job, "Use fewer genes.")
        values = matrix.to_dense()
        values -= moments.mean
        values *= self._weights
        self.z = values.T

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Multiply the standardised genes."""
        right = self.z.T.take(columns, axis=1)
        return (right if rows is columns else self.z.T.take(rows, axis=1)).T @ right

    def times(self, vectors: Floats) -> Floats:
        """Multiply by Z', then by Z."""
        return self.z @ (self.z.T @ vectors)

    def covariances(self, genes: Ints, weights: Floats) -> Floats:
        """Form the score, and multiply by it."""
        return self.z @ (weights @ self.z[genes])

    def rounding(self, acceptable: float) -> float:
        """Bound the error of a float32 product of vectors of length at most 1, in any order."""
        error = 1.01 * (self.n_samples + 2) * 2.0**-24
        return error if error <= min(acceptable, 0.005) else 0.0

    def map_tiles(self, visit: TileVisitor[R], error: float) -> Iterator[R]:
        """Compute the tiles in parallel, in float32 if any `error` is allowed."""
        z = self.z.astype(np.float32) if error else self.z

        def compute(tile: tuple[slice, slice]) -> R:
            rows, columns = tile
            return visit(z[rows] @ z[columns].T, rows.start, columns.start)

        return parallel.imap(compute, tiles(0, self.size, self.size), "Correlating")


class ScatterGram(Gram):
    """S from a genes x genes matrix of centred cross-products, for learning from batches."""

    def __init__(self, scatter: Floats, moments: Moments, scale: bool) -> None:
        super().__init__(moments, scale)
        self._s = scatter  # scaled in place
        self._s *= self._weights
        self._s *= self._weights[:, None]

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Copy part of the matrix."""
        return self._s[np.ix_(rows, columns)]

    def times(self, vectors: Floats) -> Floats:
        """Multiply by the matrix."""
        return self._s @ vectors

    def map_tiles(self, visit: TileVisitor[R], error: float) -> Iterator[R]:
        """Visit views of the matrix."""
        for rows, columns in parallel.steps(tiles(0, self.size, self.size)):
            yield visit(self._s[rows, columns], rows.start, columns.start)
