"""Sequential minimal optimisation on a Gram matrix: the solver for few samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from genesieve._core import parallel
from genesieve._core.jit import kernel
from genesieve._core.matrix import Block
from genesieve._core.svm.problem import WORK_PER_CALL, GeneScaling, PairedSamples, require_room
from genesieve._core.types import Floats, Ints

_Four = tuple[float, float, float, float]
_POSITION_BITS = 2**14 - 1  # room for more samples than a Gram matrix is ever formed of
_ALL_BUT_SIGN = 2**63 - 1
_TASK_GENES, _TILE_GENES = 1024, 256
_STEPS_PER_SAMPLE = 2000  # where to give up; well-scaled problems take a few dozen


@dataclass(frozen=True, eq=False)
class GramSamples:
    """The scaled values as genes x samples, and the samples' Gram matrix."""

    genes: Floats
    gram: Floats

    @classmethod
    def of(cls, block: Block, scaling: GeneScaling) -> "GramSamples":
        """Scale and transpose `block`, in tiles of genes on all threads."""
        n, p = block.shape
        require_room(block, 16 * n * p)
        values = block.toarray() if sparse.issparse(block) else np.ascontiguousarray(block).view()
        values.flags.writeable = False  # one compiled signature for every caller
        genes = np.empty((p, n))

        def fill(first: int) -> Floats:
            tile = genes[first : first + _TASK_GENES]
            _scale_transposed(values, scaling.centre, scaling.spread, first, tile)
            return tile.T @ tile

        return cls(genes, sum(parallel.imap(fill, range(0, p, _TASK_GENES)), np.zeros((n, n))))

    def solve(self, paired: PairedSamples, C: float, tol: float) -> tuple[Floats, float]:
        """Solve every SVM from a cold start. Give the dual solution and the worst violation."""
        dual = np.zeros(len(paired.samples))
        return dual, smo(self.gram, paired.samples, paired.limits, paired.starts, C, tol, dual)[0]


@kernel(reorder_sums=True)
def smo(
    triangle: Floats,
    samples: Ints,
    limits: Floats,
    starts: Ints,
    C: float,
    tol: float,
    dual: Floats,
) -> tuple[float, int]:
    """Improve the `dual` of every SVM in place. Return the worst violation and the work done.

    Reads the lower triangle of the Gram matrix.
    """
    # The dual's slope along a_t is -r_t, with r = y - Ga. Moving weight from j to i keeps
    # sum(a) = 0 and gains (r_i - r_j)^2 / (2 |x_i - x_j|^2). Each step takes the largest r_i that
    # may rise, and the j that may fall and gains most (Fan, Chen and Lin, 2005).
    most = 0
    for k in range(starts.size - 1):
        most = max(most, starts[k + 1] - starts[k])
    gram, a, residual = np.empty((most, most)), np.empty(most), np.empty(most)
    low, high, norm, gains = np.empty(most), np.empty(most), np.empty(most), np.empty(most)
    bits = gains.view(np.int64)
    worst, work = 0.0, 0

    for k in range(starts.size - 1):
        first, n = np.uint64(starts[k]), starts[k + 1] - starts[k]
        for t in range(n):
            at = first + np.uint64(t)
            for u in range(t + 1):
                value = triangle[np.uint64(samples[at]), np.uint64(samples[first + np.uint64(u)])]
                gram[t, u] = gram[u, t] = value
            a[t], limit = dual[at], C * limits[at]
            residual[t], low[t], high[t] = (1.0, 0.0, limit) if limit > 0 else (-1.0, limit, 0.0)
        for t in range(n):
            fitted = 0.0
            for u in range(n):
                fitted += gram[t, u] * a[u]
            residual[t] -= fitted
            norm[t] = gram[t, t]

        steps, max_steps = 0, min(_STEPS_PER_SAMPLE * n, WORK_PER_CALL // n)
        while True:
            for t in range(n):
                r = residual[t]
                gains[t] = r if a[t] < high[t] else -np.inf
            i = _argmax(bits, n)
            top, norm_i, violations = gains[i], norm[i], 0
            for t in range(n):
                rise = top - residual[t]
                violates = (a[t] > low[t]) & (rise > tol)
                distance = norm_i + norm[t] - 2 * gram[i, t]
                gain = rise * rise / (distance if distance > 1e-100 else 1e-100)
                gains[t] = gain if violates else -1.0
                violations += violates
            if violations == 0 or steps == max_steps:
                break
            j = _argmax(bits, n)
            rise_room, fall_room = high[i] - a[i], a[j] - low[j]
            step = gains[j] / (top - residual[j])
            step = rise_room if rise_room < step else step
            step = fall_room if fall_room < step else step
            a[i] = high[i] if step == rise_room else a[i] + step
            a[j] = low[j] if step == fall_room else a[j] - step
            for t in range(n):
                residual[t] -= step * (gram[i, t] - gram[j, t])
            steps += 1

        for t in range(n):
            dual[first + np.uint64(t)] = a[t]
            if a[t] > low[t] and top - residual[t] > worst:
                worst = top - residual[t]
        work += (steps + n) * n
    return worst, work


@kernel
def _argmax(bits: Ints, n: int) -> np.uint64:
    # Takes floats viewed as integers, because only an integer maximum is vectorised. Flipping the
    # negative ones makes the two orders agree; the position replaces the last digits.
    best = -_ALL_BUT_SIGN
    for t in range(n):
        key = ((bits[t] ^ ((bits[t] >> 63) & _ALL_BUT_SIGN)) & ~_POSITION_BITS) | t
        best = key if key > best else best
    return np.uint64(best & _POSITION_BITS)


@kernel(reorder_sums=True)
def add_squared_weights(
    genes: Floats,
    drawn: Ints,
    which: Ints,
    samples: Ints,
    starts: Ints,
    dual: Floats,
    factors: Floats,
    out: Floats,
) -> None:
    """Add to `out` each SVM's squared weights on the genes `which`, times its entry of `factors`.

    `samples` are positions in `drawn`, which are columns of `genes`.
    """
    if starts.size <= 4:  # a product with every sample is then cheaper than gathering those drawn
        by_sample = np.empty(genes.shape[1])
        for k in range(starts.size - 1):
            for i in range(by_sample.size):
                by_sample[i] = 0.0
            for t in range(starts[k], starts[k + 1]):
                by_sample[drawn[samples[t]]] = dual[t]
            for j in range(which.size):
                gene, weight = np.uint64(which[j]), 0.0
                for i in range(by_sample.size):
                    weight += genes[gene, i] * by_sample[i]
                out[j] += factors[k] * weight * weight
        return
    tile, w = np.empty((drawn.size + 3, _TILE_GENES + 8)), np.empty(_TILE_GENES)
    for first in range(0, which.size, _TILE_GENES):
        m = _gather(genes, drawn, which[first : first + _TILE_GENES], tile)
        total = out[first : first + m]
        for k in range(starts.size - 1):
            for j in range(m):
                w[j] = 0.0
            for t in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                a, row = dual[t], np.uint64(samples[t])
                if a != 0:
                    for j in range(m):
                        w[j] += a * tile[row, j]
            factor = factors[k]
            for j in range(m):
                total[j] += factor * w[j] * w[j]


@kernel(reorder_sums=True)
def add_genes(gram: Floats, sign: float, genes: Floats, drawn: Ints, which: Ints) -> None:
    """Add ``sign * Z.T @ Z`` to the lower triangle of `gram`; Z is ``genes[which][:, drawn]``.

    This is BLAS's syrk, fused with the gathering of its input. For a few dozen samples it is two
    to three times quicker than the library, which must copy its input once more.
    """
    # Blocks of 4 x 4 products keep their sums in registers. The tile has spare rows to complete
    # the last block, and spare columns so that its rows do not compete for the same cache lines.
    n = drawn.size
    tile = np.empty((n + 3, _TILE_GENES + 8))
    for first in range(0, which.size, _TILE_GENES):
        m = _gather(genes, drawn, which[first : first + _TILE_GENES], tile)
        for t in range(0, n, 4):
            for u in range(0, t + 1, 4):
                a = b = c = d = (0.0, 0.0, 0.0, 0.0)
                for j in range(m):
                    y = (tile[u, j], tile[u + 1, j], tile[u + 2, j], tile[u + 3, j])
                    a, b = _add(a, tile[t, j], y), _add(b, tile[t + 1, j], y)
                    c, d = _add(c, tile[t + 2, j], y), _add(d, tile[t + 3, j], y)
                sums = (a, b, c, d)
                for r in range(4):
                    for s in range(4):
                        if u + s <= t + r < n:
                            gram[t + r, u + s] += sign * sums[r][s]


@kernel
def _gather(genes: Floats, drawn: Ints, which: Ints, tile: Floats) -> int:
    # Fills `tile` with samples x genes, its spare rows with the first sample. Returns the genes.
    for t in range(len(tile)):
        sample = np.uint64(drawn[t if t < drawn.size else 0])
        for j in range(which.size):
            tile[t, j] = genes[np.uint64(which[j]), sample]
    return which.size


@kernel(reorder_sums=True)
def _add(sums: _Four, x: float, y: _Four) -> _Four:
    return sums[0] + x * y[0], sums[1] + x * y[1], sums[2] + x * y[2], sums[3] + x * y[3]


@kernel
def _scale_transposed(
    x: NDArray[Any], centre: Floats, spread: Floats, first: int, out: Floats
) -> None:
    for j in range(out.shape[0]):
        gene = np.uint64(first + j)
        shift, factor = centre[gene], 1 / spread[gene]
        for i in range(out.shape[1]):
            out[j, i] = (x[i, gene] - shift) * factor
