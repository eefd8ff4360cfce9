"""The correlations that earlier components leave unexplained.

Regressing a score out of every gene turns S into the residual ``R = S - cc'``, where c holds the
genes' covariances with the standardised score. Genes are not rescaled, so explained ones fade.
Regression also creates correlations, between genes that merely share a score. So each entry of the
deflated matrix M only moves towards zero::

    M_0 = S,    M_k = median(0, M_(k-1), R_k)

and its diagonal is constant. An entry that has fallen below the penalty thus stays there, and one
graph of large entries serves many steps. Last, entries are shrunk by what one shared extreme sample
would explain, as rarely detected genes would otherwise hide weak programmes behind coincidences.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genesieve._core.fantope.noise import ORDINARY
from genesieve._core.jit import kernel
from genesieve._core.matrix.gram import Gram, R, TileVisitor
from genesieve._core.matrix.graph import Ends, Graph, threshold
from genesieve._core.types import Floats, Ints

_EDGES_PER_GENE, _FEWEST_EDGES, _MOST_EDGES = 128, 2**19, 2**22  # that are tracked
_BINS = 4096


class Deflated(Gram):
    """M, with a `graph` of its large entries. Its tiles are those of R, which are no smaller."""

    def __init__(self, gram: Gram) -> None:
        self.plain, self.size = gram, gram.size
        self.diagonal = np.full(gram.size, np.median(gram.diagonal))
        self.unexplained = gram.diagonal.copy()
        """The diagonal of R."""
        self.removed = np.empty((0, gram.size))
        """Each step's c, in rows."""
        beyond = np.maximum(gram.outlier_share - ORDINARY**2 / gram.n_samples, 0)
        self._extremes = np.sqrt(beyond * gram.diagonal)

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Return part of M."""
        block = np.ascontiguousarray(self.plain.block(rows, columns))
        _deflate_block(block, *(self.removed.take(genes, axis=1) for genes in (rows, columns)))
        _shrink(block, np.outer(self._extremes[rows], self._extremes[columns]))
        block[rows[:, None] == columns] = self.diagonal[0]
        return block

    def residual(self, genes: Ints, s: Floats) -> Floats:
        """Return R on some `genes`, whose part of S is `s`."""
        return s - self.removed[:, genes].T @ self.removed[:, genes]

    def times(self, vectors: Floats) -> Floats:
        """Multiply R by columns."""
        return self.plain.times(vectors) - self.removed.T @ (self.removed @ vectors)

    def expect(self, priority: Floats) -> None:
        """Pass it on."""
        self.plain.expect(priority)

    def rounding(self, acceptable: float) -> float:
        """Allow as much again for the deflation, whose sums are shorter than those of S."""
        return 2 * self.plain.rounding(acceptable / 2)

    def map_tiles(self, visit: TileVisitor[R], error: float) -> Iterator[R]:
        """Visit the tiles of R."""
        c: NDArray[Any] = self.removed.T.astype(np.float32 if error else np.float64, order="C")

        def deflate(tile: NDArray[Any], top: int, left: int) -> R:
            explained = c[top : top + tile.shape[0]] @ c[left : left + tile.shape[1]].T
            return visit(np.subtract(tile, explained, out=explained), top, left)

        return self.plain.map_tiles(deflate if c.size else visit, error)

    def gather(self, level: float) -> None:
        """Track the entries above `level`, or the largest of them. It takes a pass over S."""
        most = int(np.clip(_EDGES_PER_GENE * self.size, _FEWEST_EDGES, _MOST_EDGES))
        self.graph = graph = threshold(self, level, most)
        self._residuals = graph.values.copy()
        _replay(graph.rows, graph.columns, graph.values, self.removed.T.copy())
        _shrink(graph.values, self._extremes[graph.rows] * self._extremes[graph.columns])
        self._top = float(np.abs(graph.values).max(initial=1e-300))
        self._downdate(np.zeros(self.size))

    def regress_out(self, genes: Ints, weights: Floats, with_all: Floats | None = None) -> None:
        """Deflate by the score with `weights` on some `genes`, and the covariances `with_all`."""
        c = self.plain.covariances(genes, weights) if with_all is None else with_all
        c = c - (self.removed[:, genes] @ weights) @ self.removed
        c /= np.sqrt(max(c[genes] @ weights, 1e-12 * self.diagonal[0]))
        self.removed = np.vstack([self.removed, c])
        self.unexplained -= c * c
        self._downdate(c)

    def exceeded_by(self, count: float) -> float:
        """Return a level that about `count` tracked entries exceed; 0 if there are fewer."""
        reached = np.flatnonzero(self._counts[::-1].cumsum() >= count)
        return self._top * (1 - (reached[0] + 1) / _BINS) ** 2 if len(reached) else 0.0

    def _downdate(self, c: Floats) -> None:
        graph, self._counts = self.graph, np.zeros(_BINS, dtype=np.intp)
        arrays = graph.rows, graph.columns, graph.values, self._residuals
        left = _downdate_edges(
            *arrays, c, self._extremes, graph.level - graph.error, self._top, self._counts
        )
        edges = graph.rows[:left], graph.columns[:left], graph.values[:left]
        self.graph = Graph(*edges, graph.level, graph.error)
        self._residuals = self._residuals[:left]


def _shrink(values: Floats, by: Floats) -> None:
    values -= np.clip(values, -by, by)


@kernel
def _deflate_block(block: Floats, left: Floats, right: Floats) -> None:
    # Turns a block of S into that of M, in place.
    residuals = np.empty(block.shape[1])
    for i in range(len(block)):
        row = block[i]
        for j in range(len(row)):
            residuals[j] = row[j]
        for k in range(len(left)):
            own, others = left[k, i], right[k]
            for j in range(len(row)):
                residuals[j] -= own * others[j]
                row[j] = min(max(residuals[j], min(row[j], 0.0)), max(row[j], 0.0))


@kernel
def _replay(rows: Ends, columns: Ends, values: Floats, c: Floats) -> None:
    # Turns entries of R into those of M, in place. M is the smallest of all the residuals so far,
    # or zero if they differ in sign, so the steps can be undone one by one.
    for edge in range(len(values)):
        residual = low = high = values[edge]
        first, second = c[rows[edge]], c[columns[edge]]
        for k in range(len(first) - 1, -1, -1):
            residual += first[k] * second[k]
            low, high = min(low, residual), max(high, residual)
        values[edge] = max(low, 0.0) + min(high, 0.0)


@kernel
def _downdate_edges(
    rows: Ends,
    columns: Ends,
    values: Floats,
    residuals: Floats,
    c: Floats,
    extremes: Floats,
    level: float,
    top: float,
    counts: Ints,
) -> int:
    # Moves the edges that stay above `level` to the front, and counts them by size.
    left = 0
    for edge in range(len(values)):
        i, j, value = rows[edge], columns[edge], values[edge]
        residual = residuals[edge] - c[i] * c[j]
        size = min(abs(value), np.sign(value) * residual - extremes[i] * extremes[j])
        value = np.copysign(max(size, 0.0), value)
        if abs(value) > level:
            rows[left], columns[left], values[left], residuals[left] = i, j, value, residual
            counts[min(int(np.sqrt(abs(value) / top) * _BINS), _BINS - 1)] += 1
            left += 1
    return left
