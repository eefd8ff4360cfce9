"""Dual coordinate descent on the rows themselves: the solver for many samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from genesieve._core import parallel
from genesieve._core.jit import kernel
from genesieve._core.matrix import Block
from genesieve._core.svm.problem import (
    WORK_PER_CALL,
    GeneScaling,
    PairedSamples,
    count_nonzero,
    require_room,
)
from genesieve._core.types import Floats, Ints

_Rows = tuple[Floats, NDArray[np.uint32], NDArray[np.uint64], NDArray[np.uint64]]
"""Values, their genes, and where each row starts and stops. Full rows list no genes.

Unsigned indices need no test for negatives.
"""

_MAX_SWEEPS = 1000
_SPARSE_BELOW = 0.3  # of the values are not zero; above, vector instructions favour full rows


@dataclass(eq=False)
class RowSamples:
    """Scaled rows, from which genes can be removed in place. The solver centres them implicitly."""

    rows: _Rows
    mean: Floats
    along: Floats
    """Each row's product with `mean`."""
    norms: Floats
    """Each row's squared distance from `mean`."""

    @classmethod
    def of(cls, block: Block, scaling: GeneScaling) -> "RowSamples":
        """Scale `block`, into full or sparse rows by its values and not by how it was stored."""
        (n, p), stored = block.shape, count_nonzero(block)
        if stored < _SPARSE_BELOW * n * p:
            require_room(block, 40 * stored)
            csr = sparse.csr_array(block, dtype=np.float64, copy=True)
            csr.eliminate_zeros()
            # A gene without zeros is centred at no cost, and only its mean can dwarf its spread.
            shift = np.where(np.bincount(csr.indices, minlength=p) == n, scaling.centre, 0)
            values = (csr.data - shift[csr.indices]) / scaling.spread[csr.indices]
            genes, bounds = csr.indices.astype(np.uint32), csr.indptr.astype(np.uint64)
        else:
            require_room(block, 16 * n * p)
            full = block.toarray() if sparse.issparse(block) else block
            values = np.subtract(full, scaling.centre, order="C")
            values *= 1 / scaling.spread
            genes, bounds = np.zeros(0, np.uint32), np.arange(n + 1, dtype=np.uint64) * np.uint64(p)
        rows = (values.ravel(), genes, bounds[:-1], bounds[1:].copy())
        samples = cls(rows, np.zeros(p), np.empty(n), np.empty(n))
        _average(rows, samples.mean)
        _measure(rows, samples.mean, samples.along, samples.norms)
        return samples

    def solve(self, paired: PairedSamples, C: float, tol: float) -> tuple[Floats, float]:
        """Solve every SVM from a cold start. Give the dual solution and the worst violation."""
        dual, zeros = np.zeros(len(paired.samples)), np.zeros(len(paired))
        return dual, self.improve(paired, C, tol, dual, zeros.copy(), zeros)[1]

    def improve(
        self,
        paired: PairedSamples,
        C: float,
        tol: float,
        dual: Floats,
        intercepts: Floats,
        factors: Floats,
    ) -> tuple[Floats, float]:
        """Solve every SVM, starting from `dual` and `intercepts` and overwriting them.

        Give the SVMs' squared weights, summed with `factors`, and the worst violation.
        """
        total, progress = np.zeros(len(self.mean)), np.zeros(3)
        data = (self.rows, self.mean, self.along, self.norms)
        fixed = (*data, paired.samples, paired.limits, paired.starts, C, tol, factors)
        while not _descend(*fixed, WORK_PER_CALL, dual, intercepts, total, progress):
            parallel.checkpoint()
        return total, progress[2]

    def keep(self, columns: Ints) -> None:
        """Keep only the genes in `columns`, which is overwritten with their new places."""
        _keep_genes(self.rows, self.mean, columns)
        self.mean = self.mean[: len(columns)]
        _measure(self.rows, self.mean, self.along, self.norms)


@kernel(reorder_sums=True)
def _descend(
    rows: _Rows,
    mean: Floats,
    along: Floats,
    norms: Floats,
    samples: Ints,
    limits: Floats,
    bounds: Ints,
    C: float,
    tol: float,
    factors: Floats,
    most_work: int,
    dual: Floats,
    intercepts: Floats,
    squares: Floats,
    progress: Floats,
) -> bool:
    # Works until all SVMs are solved, and returns True, or until it is time to look for Ctrl-C.
    # Overwrites the last four arguments. `progress` carries the SVM at hand, its visits so far and
    # the worst violation.
    #
    # Along one a_i the dual is a parabola: step to its vertex, then clip (Hsieh et al., 2008).
    # Centring is implicit: w = v - total * mean, with v = sum_i a_i x_i and total = sum_i a_i.
    # The constraint total = 0 is met by the method of multipliers: the dual gains
    # stiffness * total^2 / 2, and the multiplier, which is the intercept, moves after each sweep.
    # Samples that press hard on a bound sit out until the others have settled, or for a while.
    values, genes, starts, stops = rows
    full = genes.size < values.size
    v, active = np.empty(mean.size), np.empty(along.size, np.uint64)
    length, per_visit, work = 0.0, 20.0, 0.0
    for j in range(mean.size):
        length += mean[j] * mean[j]
    for row in range(along.size):
        per_visit += (stops[row] - starts[row]) / along.size

    for k in range(int(progress[0]), bounds.size - 1):
        n = bounds[k + 1] - bounds[k]
        for j in range(v.size):
            v[j] = 0.0
        total, overlap, spread, capacity = 0.0, 0.0, 0.0, 0.0
        for place in range(n):
            t = active[place] = np.uint64(bounds[k] + place)
            i = np.uint64(samples[t])
            spread += norms[i]
            capacity += C * abs(limits[t])
            if dual[t] != 0:
                total += dual[t]
                overlap += dual[t] * along[i]
                if full:
                    _add_full(values, starts[i], dual[t], v)
                else:
                    _add_sparse(values, genes, starts[i], stops[i], dual[t], v)
        stiffness = 0.1 * spread / n + 1 / capacity

        n_active, violation, visits, recall, state = n, np.inf, int(progress[1]), 0, 1
        while visits < _MAX_SWEEPS * n:
            complete, pressure = n_active == n, violation
            if complete and work > most_work:
                progress[0], progress[1] = k, visits
                return False
            violation, kept = 0.0, 0
            for place in range(n_active):
                # Shuffle as we go: a fixed order converges slowly on correlated samples.
                state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
                pick = np.uint64(place + ((state * (n_active - place)) >> 32))
                t = active[pick]
                active[pick], active[place] = active[place], t

                i, limit = np.uint64(samples[t]), C * limits[t]
                label, low, high = (1.0, 0.0, limit) if limit > 0 else (-1.0, limit, 0.0)
                fitted = intercepts[k] + total * (stiffness + length - along[i]) - overlap
                if full:
                    fitted += _dot_full(values, starts[i], v)
                else:
                    fitted += _dot_sparse(values, genes, starts[i], stops[i], v)
                residual = label - fitted
                if dual[t] < high if residual > 0 else dual[t] > low:
                    violation = abs(residual) if abs(residual) > violation else violation
                    new = dual[t] + residual / (norms[i] + stiffness)
                    new = low if new < low else high if new > high else new
                    step, dual[t] = new - dual[t], new
                    total += step
                    overlap += step * along[i]
                    if full:
                        _add_full(values, starts[i], step, v)
                    else:
                        _add_sparse(values, genes, starts[i], stops[i], step, v)
                elif abs(residual) > pressure:
                    continue
                active[place], active[kept] = active[kept], t
                kept += 1
            visits += n_active + 1
            work += n_active * per_visit
            n_active = kept
            intercepts[k] += stiffness * total
            settled = violation <= tol
            violation += abs(stiffness * total)
            if complete and violation <= tol:
                break
            if complete:
                recall = visits + 5 * n
            elif settled or visits > recall:
                n_active, violation = n, violation + 2 * tol

        for j in range(v.size):
            squares[j] += factors[k] * (v[j] - total * mean[j]) ** 2
        progress[1], progress[2] = 0, max(progress[2], violation)
    return True


# Sparse and full rows have kernels of their own, each small enough for the compiler to inline.
@kernel(reorder_sums=True)
def _dot_sparse(values: Floats, genes: NDArray[Any], start: int, stop: int, v: Floats) -> float:
    total = 0.0
    for at in range(start, stop):
        total += values[at] * v[genes[at]]
    return total


@kernel(reorder_sums=True)
def _dot_full(values: Floats, start: int, v: Floats) -> float:
    total = 0.0
    for j in range(np.uint64(v.size)):
        total += values[start + j] * v[j]
    return total


@kernel(reorder_sums=True)
def _add_sparse(
    values: Floats, genes: NDArray[Any], start: int, stop: int, factor: float, out: Floats
) -> None:
    for at in range(start, stop):
        out[genes[at]] += factor * values[at]


@kernel(reorder_sums=True)
def _add_full(values: Floats, start: int, factor: float, out: Floats) -> None:
    for j in range(np.uint64(out.size)):
        out[j] += factor * values[start + j]


@kernel(reorder_sums=True)
def _average(rows: _Rows, mean: Floats) -> None:
    values, genes, starts, stops = rows
    full = genes.size < values.size
    for i in range(starts.size):
        if full:
            _add_full(values, starts[i], 1 / starts.size, mean)
        else:
            _add_sparse(values, genes, starts[i], stops[i], 1 / starts.size, mean)


@kernel(reorder_sums=True)
def _measure(rows: _Rows, mean: Floats, along: Floats, norms: Floats) -> None:
    values, genes, starts, stops = rows
    full = genes.size < values.size
    length = 0.0
    for j in range(mean.size):
        length += mean[j] * mean[j]
    for i in range(along.size):
        square = 0.0
        for at in range(starts[i], stops[i]):
            square += values[at] * values[at]
        if full:
            along[i] = _dot_full(values, starts[i], mean)
        else:
            along[i] = _dot_sparse(values, genes, starts[i], stops[i], mean)
        norms[i] = abs(square - 2 * along[i] + length)


@kernel
def _keep_genes(rows: _Rows, mean: Floats, columns: Ints) -> None:
    # The last genes move into the holes, so that most values of a full row stay where they are.
    values, genes, starts, stops = rows
    full = genes.size < values.size
    renamed = np.full(mean.size, -1)
    for column in columns:
        renamed[column] = column
    moves, n_moves, hole = np.empty((columns.size, 2), np.uint64), 0, 0
    for j in range(columns.size):
        if columns[j] >= columns.size:
            while renamed[hole] >= 0:
                hole += 1
            moves[n_moves, 0], moves[n_moves, 1] = columns[j], hole
            mean[hole], renamed[columns[j]] = mean[columns[j]], hole
            columns[j], hole, n_moves = hole, hole + 1, n_moves + 1
    for i in range(starts.size):
        start = stop = starts[i]
        if not full:
            for at in range(start, stops[i]):
                gene = renamed[genes[at]]
                values[stop], genes[stop] = values[at], gene
                stop += np.uint64(gene >= 0)
        else:
            for move in range(n_moves):
                values[start + moves[move, 1]] = values[start + moves[move, 0]]
            stop += np.uint64(columns.size)
        stops[i] = stop
