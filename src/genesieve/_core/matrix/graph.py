"""The large entries of S, as a graph on the genes."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genesieve._core.jit import kernel
from genesieve._core.matrix.gram import Gram
from genesieve._core.types import Floats

Ends: TypeAlias = NDArray[np.uint32]

_RUN = 128

BYTES_PER_EDGE = 64
"""Peak memory for each edge: 16 bytes, and the copies made while it is gathered and filtered."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Entries above the diagonal of S, each within `error` of the truth.

    No entry that is left out exceeds `level` in size.
    """

    rows: Ends
    columns: Ends
    values: Floats
    level: float
    error: float

    def above(self, level: float) -> "Graph":
        """Keep the entries that may exceed `level`."""
        if level <= self.level:
            return self
        kept = np.flatnonzero(np.abs(self.values) > level - self.error)
        return Graph(self.rows[kept], self.columns[kept], self.values[kept], level, self.error)

    def degrees(self, size: int, weights: Floats | None = None) -> NDArray[Any]:
        """Count each gene's edges, or add up their `weights`."""
        return np.bincount(self.rows, weights, size) + np.bincount(self.columns, weights, size)


def threshold(gram: Gram, level: float, max_edges: int | None = None) -> Graph:
    """Gather the entries of S above `level`, which is raised if need be to keep to `max_edges`."""
    error = gram.rounding(acceptable=min(level, abs(1 - level)) / 100)

    def edges_of(tile: NDArray[Any], top: int, left: int) -> Graph:
        cut = level  # it may rise meanwhile, which changes nothing in the end
        tile, least = np.ascontiguousarray(tile), tile.dtype.type((cut - error) * (1 - 1e-6))
        counts = _count_large(tile, least, top == left)
        rows, columns = np.empty((2, counts.sum()), np.uint32)
        values = np.empty(len(rows))
        _copy_large(tile, least, top == left, counts, rows, columns, values)
        return Graph(rows + top, columns + left, values, cut, error)

    def joined() -> Graph:
        arrays = zip(*((part.rows, part.columns, part.values) for part in parts), strict=True)
        rows, columns, values = map(np.concatenate, arrays)
        graph = Graph(rows, columns, values, level, error)
        if max_edges is None:
            return graph
        cut = level
        if len(values) > max_edges:
            cut = max(cut, np.partition(np.abs(values), -max_edges - 1)[-max_edges - 1] + error)
        return replace(graph, level=0.0).above(cut)

    parts: list[Graph] = []
    for part in gram.map_tiles(edges_of, error):
        parts.append(part)
        if max_edges is not None and sum(len(each.values) for each in parts) > 2 * max_edges:
            parts = [joined()]
            level = parts[0].level
    graph = joined()
    gram.expect(graph.degrees(gram.size, np.square(graph.values**2)))
    return graph


@kernel
def _count_large(tile: NDArray[Any], least: float, on_diagonal: bool) -> NDArray[np.int32]:
    # Counts for each run of a row. This loop is vectorised, and most runs need no second look.
    counts = np.zeros((len(tile), -(-tile.shape[1] // _RUN)), np.int32)
    for i in range(len(tile)):
        for run in range(counts.shape[1]):
            part, count = tile[i, max(run * _RUN, (i + 1) * on_diagonal) : (run + 1) * _RUN], 0
            for j in range(len(part)):
                count += abs(part[j]) > least
            counts[i, run] = count
    return counts


@kernel
def _copy_large(
    tile: NDArray[Any],
    least: float,
    on_diagonal: bool,
    counts: NDArray[np.int32],
    rows: Ends,
    columns: Ends,
    values: Floats,
) -> None:
    # Overwrites the last three arguments.
    at = 0
    for i in range(len(tile)):
        for run in range(counts.shape[1]):
            j, end = max(run * _RUN, (i + 1) * on_diagonal), at + counts[i, run]
            while at < end:
                rows[at], columns[at], values[at] = i, j, tile[i, j]
                at += abs(tile[i, j]) > least
                j += 1
